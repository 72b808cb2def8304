//! Sends the channel's events to the other service. One leaves the queue only when that has taken it.

use std::convert::Infallible;

use tokio::time::sleep;
use tracing::{info, warn};

use super::proxies::Proxies;
use super::role::Role;
use super::state::Foreign;
use crate::broker::{Batch, Delivery, Demand, Session, Settlement};
use crate::cdr;
use crate::corba::Corba;
use crate::corba::bridge::calls::{CALL_TIMEOUT, REOFFER_PAUSE, is_gone};
use crate::corba::peers::call_within;
use crate::model::{Event, EventType, Position, Shape};
use crate::orb::{CallError, ExceptionKind};

const ONE_EVENT: Demand = Demand { events: Some(1), bytes: usize::MAX, paced: false };

/// Returns an event to the head of the queue, unless it has been answered for.
struct Taken<'a>(&'a Session, Position);

impl Drop for Taken<'_> {
    fn drop(&mut self) {
        self.0.settle([Settlement::GiveBack(self.1)]).ok();
    }
}

impl Foreign {
    /// Returns why it cannot go on.
    pub(in crate::corba::bridge) async fn relay(
        &self,
        corba: &Corba,
        session: Option<&Session>,
        far: &Proxies,
    ) -> String {
        let Some(session) = session else { return far.watch().await };
        tokio::select! {
            cause = far.watch() => cause,
            Err(cause) = self.send_all(corba, session, far) => cause,
        }
    }

    async fn send_all(&self, corba: &Corba, session: &Session, far: &Proxies) -> Result<Infallible, String> {
        let (mut batch, mut is_full) = (Batch::default(), false);
        loop {
            tokio::task::coop::consume_budget().await;
            session.take(ONE_EVENT, &mut batch).await.map_err(|cause| cause.to_string())?;
            let Some(Delivery { position, event, source, .. }) = batch.events.pop() else { continue };
            let (taken, role) = (Taken(session, position), role_for(&event));
            let came_from_there = source.name.strip_prefix("bridge:") == Some(&self.name);
            let outcome = if came_from_there { Ok(()) } else { self.push(far, role, &event).await };
            let answered = match &outcome {
                Ok(()) => session.settle([Settlement::Acknowledge(position)]),
                Err(CallError::Unencodable(cause)) => session.drop_unencodable(position, &cause.to_string()),
                Err(cause) if blames_the_event(cause) => session.settle([Settlement::Reject(position)]),
                Err(_) => Ok(()),
            };
            drop(taken);
            answered.map_err(|cause| cause.to_string())?;
            match outcome {
                Ok(()) if !came_from_there && std::mem::take(&mut is_full) => {
                    info!(bridge = self.name, "the other service takes events again");
                }
                Ok(()) | Err(CallError::Unencodable(_)) => {}
                Err(cause) if cause.kind() == ExceptionKind::ImpLimit => {
                    if !std::mem::replace(&mut is_full, true) {
                        warn!(bridge = self.name, "the other service is full; events wait here");
                    }
                    sleep(REOFFER_PAUSE).await;
                }
                Err(cause @ CallError::System(_)) if blames_the_event(&cause) => sleep(REOFFER_PAUSE).await,
                Err(cause) => {
                    if is_gone(&cause) {
                        self.discard(corba, role).await?;
                    }
                    return Err(cause.to_string());
                }
            }
        }
    }

    async fn push(&self, far: &Proxies, role: Role, event: &Event) -> Result<(), CallError> {
        // The echo may arrive before the reply does.
        let echo = self.settings.receives().then(|| self.echoes.expect(event));
        let axes = role.axes();
        let argument = |out: &mut _| cdr::write_event(out, event, axes.shape()).map_err(|cause| cause.0);
        call_within(CALL_TIMEOUT, far.proxy(role), axes.push_operation(), argument).await?;
        echo.into_iter().for_each(|echo| echo.confirm());
        Ok(())
    }
}

fn role_for(event: &Event) -> Role {
    let is_plain = event.form().shape == Shape::Any && cdr::event_names(event).type_name == EventType::ANY;
    if is_plain { Role::SendingAnys } else { Role::SendingStructured }
}

/// A broken connection counts, since that is how ORBs refuse a message that is too large. An outage costs an
/// event one try at most: nothing is sent again until the other service has answered.
fn blames_the_event(error: &CallError) -> bool {
    use ExceptionKind::{BadParam, BadTypecode, DataConversion, Marshal};
    matches!(error, CallError::Lost(_))
        || matches!(error, CallError::System(refusal) if matches!(refusal.kind, Marshal | BadParam | BadTypecode | DataConversion))
}
