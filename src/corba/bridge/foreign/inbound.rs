//! The object that the other service calls: above all, the structured push consumer that it delivers to.

use std::sync::atomic::Ordering;

use tokio::time::sleep;

use crate::access::Right;
use crate::broker::Error;
use crate::cdr::{self, StructuredEvent};
use crate::corba::bridge::calls::REOFFER_PAUSE;
use crate::corba::dispatch::{Caller, Outcome};
use crate::corba::faults::{no_such_object, no_such_operation};
use crate::model::{Event, EventType, Shape, Uid, Value};
use crate::orb::{Call, ExceptionKind};

impl Caller<'_> {
    pub async fn bridge_client(&self, uid: Uid, call: &mut Call<'_>) -> Outcome {
        match call.operation {
            "push_structured_event" => self.take_over_bridge(uid, call).await,
            "offer_change" | "subscription_change" => Ok(()),
            // The bridge finds out by itself that a proxy is gone.
            "disconnect_structured_push_consumer"
            | "disconnect_structured_push_supplier"
            | "disconnect_push_supplier" => Ok(()),
            _ => Err(no_such_operation()),
        }
    }

    /// The call returns once the event is safe. A full channel holds it up, as an exception would make the
    /// other service drop the bridge with its whole queue.
    async fn take_over_bridge(&self, uid: Uid, call: &mut Call<'_>) -> Outcome {
        let bridge = self.corba.bridge(uid).ok_or_else(no_such_object)?;
        let closed = || ExceptionKind::Transient.because("the bridge's channel is not available");
        if let Err(elsewhere @ Error::Elsewhere(_)) = self.corba.broker.find_channel(&bridge.settings.channel)
        {
            return Err(self.corba.redirect(call.key, elsewhere));
        }
        let (client, publisher) = bridge.publisher.lock().clone().ok_or_else(closed)?;
        let channel = client.channel;
        self.require(Right::Publish, &channel)?;
        let mut event = cdr::read_event(&mut call.args, Shape::Structured)?;
        if bridge.is_tao.load(Ordering::Relaxed) {
            event = unnested(&event).unwrap_or(event);
        }
        if bridge.settings.sends() && bridge.echoes.absorb(&event, self.peer) {
            return Ok(());
        }
        loop {
            match channel.push(publisher, vec![event.clone()]).await {
                Ok(_) => return Ok(()),
                Err(Error::ShuttingDown | Error::Gone | Error::Ended(_)) => return Err(closed().into()),
                Err(cause) if cause.is_temporary() => call.wait(sleep(REOFFER_PAUSE)).await?,
                // It is counted as refused. Raising would only have it sent again, ahead of all the others.
                Err(cause) => {
                    bridge.report_gap(Some(1), &cause.to_string()).await;
                    return Ok(());
                }
            }
        }
    }
}

/// TAO puts a plain any into one more any when it wraps it for a structured consumer.
fn unnested(event: &Event) -> Option<Event> {
    if cdr::event_names(event).type_name != EventType::ANY {
        return None;
    }
    match StructuredEvent::decode(event).ok()? {
        StructuredEvent { header, data, body, .. } if header.is_empty() && data.is_empty() => {
            match body.value {
                Value::Any(inner) => cdr::any_event(&inner).ok(),
                _ => None,
            }
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Any, TypeCode};

    #[test]
    fn an_any_is_freed_of_taos_wrapping() {
        let body = Any { ty: TypeCode::ANY, value: Value::Any(Box::new(Any::from(7))) };
        let of_type = |name| {
            let event_type = EventType::new("", name);
            StructuredEvent { event_type, body: body.clone(), ..Default::default() }.encode().unwrap()
        };
        assert_eq!(unnested(&of_type("%ANY")), cdr::any_event(&Any::from(7)).ok());
        assert_eq!(unnested(&of_type("Alarm")), None);
    }
}
