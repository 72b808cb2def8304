//! The operations by which clients push events in and pull them out.

use super::dispatch::{Outcome, Target, Visitor};
use super::events::{MAX_BATCH_BYTES, read_events, write_events, write_no_event};
use super::faults::transfer_fault;
use super::interface::Axes;
use crate::access::{Right, Scope};
use crate::broker::{Batch, ChannelState, Demand, Session, Submission};
use crate::model::Style;
use crate::orb::Call;

impl Visitor<'_> {
    pub async fn push(&self, proxy: &Target, axes: Axes, call: &mut Call<'_>) -> Outcome {
        self.require_control(proxy, axes.side)?;
        let events = read_events(&mut call.args, axes)?;
        proxy.channel.publish(Submission::by(proxy.uid), events).await.map(drop).map_err(transfer_fault)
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
            if !session.try_take(demand, &mut batch).await? {
                if !blocks {
                    write_no_event(&mut call.out, axes);
                    call.out.bool(false);
                    return Ok(());
                }
                call.wait(self.wait_for_events(&session, demand, &mut batch)).await??;
            }
            let left_out = write_events(&mut call.out, axes, &batch.events);
            if left_out.unsent > 0 || !left_out.unencodable.is_empty() {
                session.with(|state, key, now| left_out.return_left_out(&batch, state, key, now))?;
            }
            tokio::task::coop::consume_budget().await;
        }
        if !blocks {
            call.out.bool(true);
        }
        call.on_written(move || drop(session.with(ChannelState::acknowledge_all)));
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
