//! The operations by which clients push events in and pull them out.

use std::pin::pin;
use std::task::Poll;

use super::dispatch::{Caller, Outcome, Target};
use super::events::{MAX_BATCH_BYTES, read_events, write_events, write_no_event};
use super::faults::transfer_fault;
use super::interface::Axes;
use super::logs::push_fault;
use crate::access::{Right, Scope};
use crate::broker::{Batch, Demand, Session};
use crate::model::Style;
use crate::orb::Call;

impl Caller<'_> {
    pub async fn push(&self, proxy: &Target, axes: Axes, call: &mut Call<'_>) -> Outcome {
        self.require_control(proxy, axes.side)?;
        let events = read_events(&mut call.args, axes)?;
        proxy
            .channel
            .push(proxy.uid, events)
            .await
            .map(drop)
            .map_err(|error| push_fault(&proxy.channel, error))
    }

    /// An event counts as delivered once its reply is written. Until then, dropping the session returns it.
    pub async fn pull(&self, proxy: &Target, axes: Axes, call: &mut Call<'_>) -> Outcome {
        self.require_control(proxy, axes.side)?;
        let blocks = call.operation == axes.pull_operation();
        let wanted = if axes.style == Style::Sequence { call.args.i32()? } else { 1 };
        let events = usize::try_from(wanted).ok().filter(|&count| count > 0);
        let demand = Demand { events, bytes: MAX_BATCH_BYTES, paced: blocks };
        let session = proxy.channel.begin_pull(proxy.uid).map_err(transfer_fault)?;
        let (mut batch, start) = (Batch::default(), call.out.position());
        // Every event of a batch may prove unencodable.
        while call.out.position() == start {
            if !take_now(&session, demand, &mut batch, call).await? {
                if !blocks {
                    write_no_event(&mut call.out, axes);
                    call.out.bool(false);
                    return Ok(());
                }
                call.wait(self.wait_for_events(&session, demand, &mut batch)).await??;
            }
            let left_out =
                write_events(&mut call.out, axes, self.corba.settings.compatibility.wrapping, &batch.events);
            session.return_left_out(&batch, &left_out)?;
            if call.out.position() == start {
                tokio::task::coop::consume_budget().await;
            }
        }
        if !blocks {
            call.out.bool(true);
        }
        acknowledge_when_written(session, &batch, call);
        Ok(())
    }

    async fn wait_for_events(&self, session: &Session, demand: Demand, batch: &mut Batch) -> Outcome {
        let channel = session.channel().label();
        tokio::select! {
            biased;
            denied = self.principal.revoked(Right::Subscribe, Scope::channel(&channel)) => Err(denied.into()),
            taken = session.take(demand, batch) => Ok(taken?),
        }
    }
}

pub(super) fn acknowledge_when_written(session: Session, batch: &Batch, call: &mut Call<'_>) {
    let mut charge = session.charge(batch);
    charge.resize(call.out.position());
    charge.cuts(call.connection());
    call.on_written(move || drop((session.acknowledge_all(), charge)));
}

/// Takes what is queued. Waiting for the store, or for memory, is a wait like that for an event.
async fn take_now(
    session: &Session,
    demand: Demand,
    batch: &mut Batch,
    call: &mut Call<'_>,
) -> Outcome<bool> {
    let mut taking = pin!(session.try_take(demand, batch));
    Ok(match std::future::poll_fn(|context| Poll::Ready(taking.as_mut().poll(context))).await {
        Poll::Ready(taken) => taken?,
        Poll::Pending => call.wait(taking).await??,
    })
}
