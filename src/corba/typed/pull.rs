//! A typed consumer pulls each operation's events apart. They share one queue, so a pull looks past the others.

use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use tokio::sync::Mutex;

use super::call_fault;
use super::signature::{Operation, Signature};
use crate::broker::{Batch, Demand, Pushed, Session, Settlement};
use crate::cdr;
use crate::corba::dispatch::{Caller, Outcome, Target};
use crate::corba::events::MAX_BATCH_BYTES;
use crate::data;
use crate::model::{Position, Side, Uid};
use crate::orb::{Call, ExceptionKind};

/// How many events of other operations one pull looks past.
const MAX_LOOK_AHEAD: usize = 1024;
/// A blocked pull cannot wait in the queue, where it would take the events of other pulls. It looks again when
/// the channel accepts an event, and this often for those that reach the queue later.
const LOOK_AGAIN: Duration = Duration::from_millis(50);

/// One pull of a proxy looks at a time. Otherwise it could overtake an event that another is looking past.
#[derive(Default)]
pub(in crate::corba) struct Turns(DashMap<Uid, Arc<Mutex<()>>>);

impl Turns {
    async fn run<T>(&self, proxy: Uid, work: impl Future<Output = T>) -> T {
        let turn = Turn(self, proxy, self.0.entry(proxy).or_default().clone());
        let _held = turn.2.lock().await;
        work.await
    }
}

struct Turn<'a>(&'a Turns, Uid, Arc<Mutex<()>>);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.0.remove_if(&self.1, |_, lock| Arc::strong_count(lock) <= 2);
    }
}

impl Caller<'_> {
    pub(super) async fn typed_pull(
        &self,
        proxy: &Target,
        (signature, operation): (&Signature, &Operation),
        blocks: bool,
        call: &mut Call<'_>,
    ) -> Outcome {
        let session = proxy.channel.begin_pull(proxy.uid).map_err(call_fault)?;
        let (start, mut batch) = (call.out.position(), Batch::default());
        loop {
            let mut accepted = blocks.then(|| proxy.channel.tap());
            if !blocks {
                call.out.bool(true);
            }
            let mut passed = Vec::new();
            let look = async {
                let found =
                    self.look(&session, (signature, operation), &mut batch, &mut passed, &mut call.out).await;
                session.settle(passed.iter().rev().copied().map(Settlement::GiveBack)).map_err(call_fault)?;
                found
            };
            if self.corba.typed_pulls.run(proxy.uid, look).await? {
                break;
            } else if !blocks && passed.len() > MAX_LOOK_AHEAD {
                let cause =
                    format!("more than {MAX_LOOK_AHEAD} events of other operations must be pulled first");
                return Err(ExceptionKind::ImpLimit.because(cause).into());
            }
            let Some(accepted) = &mut accepted else {
                call.out.truncate(start);
                call.out.bool(false);
                let mut blanks = operation.parameters.iter().map(|one| data::blank(&one.ty));
                return Ok(blanks.try_for_each(|blank| cdr::write_value(&mut call.out, &blank))?);
            };
            let pause = async {
                match passed.is_empty() {
                    true => drop(tokio::time::timeout(LOOK_AGAIN, accepted.recv()).await),
                    false => tokio::time::sleep(LOOK_AGAIN).await,
                }
            };
            call.wait(pause).await?;
            self.require_control(proxy, Side::Consumer)?;
        }
        crate::corba::transfer::acknowledge_when_written(session, &batch, call);
        Ok(())
    }

    /// Writes the arguments of the operation's next event, if there is one. Those in `passed` are left in flight.
    async fn look(
        &self,
        session: &Session,
        (signature, operation): (&Signature, &Operation),
        batch: &mut Batch,
        passed: &mut Vec<Position>,
        out: &mut cdr::Writer,
    ) -> Outcome<bool> {
        let demand = Demand { events: Some(1), bytes: MAX_BATCH_BYTES, paced: false };
        while passed.len() <= MAX_LOOK_AHEAD && session.try_take(demand, batch).await.map_err(call_fault)? {
            let (Some(next), mut left_out) = (batch.events.first(), Pushed::default()) else { continue };
            match signature.operation_in(&next.event) {
                None => left_out.unwanted.push(0),
                Some(other) if other.name != operation.name => passed.push(next.position),
                Some(_) => match self.corba.signatures.write_arguments(out, &next.event, operation) {
                    Ok(()) => return Ok(true),
                    Err(cause) => left_out.unencodable.push((0, cause)),
                },
            }
            session.return_left_out(batch, &left_out).map_err(call_fault)?;
            tokio::task::coop::consume_budget().await;
        }
        Ok(false)
    }
}
