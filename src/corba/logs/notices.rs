//! The factories' own events. One task publishes them in order, on the channel that the factory's consumers use.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tracing::warn;

use super::{LogFamily, LogId, declared, integer, structure};
use crate::broker::{Channel, Error, LogNews, NewProxy};
use crate::cdr::{self, Writer};
use crate::corba::Corba;
use crate::corba::dispatch::{Caller, Outcome};
use crate::corba::interface::Interface;
use crate::corba::key::Object;
use crate::corba::peers::call_within;
use crate::model::{Any, Event, Flow, ProxyKind, Shape, Side, Style, Uid, Utc, Value};
use crate::orb::{Call, Fault};

const MAX_WAITING_NOTICES: usize = 4096;
const RELAY_TIMEOUT: Duration = Duration::from_secs(10);
/// The OMG's `StateType`.
const OPERATIONAL_STATE: u16 = 1;
const SUPPLIER_NAME: &str = "log factory";

#[derive(Clone)]
pub(in crate::corba) struct Notices(mpsc::Sender<Notice>);

pub(in crate::corba) struct Notice {
    family: LogFamily,
    id: LogId,
    log: Object,
    time: Utc,
    /// The name of its struct.
    kind: &'static str,
    /// The members that follow those about the log and the time.
    details: Vec<Value>,
}

fn nested(any: Any) -> Value {
    Value::Any(Box::new(any))
}

impl Notices {
    pub fn new() -> (Self, mpsc::Receiver<Notice>) {
        let (sender, receiver) = mpsc::channel(MAX_WAITING_NOTICES);
        (Self(sender), receiver)
    }

    pub(super) fn created(&self, log: &Channel) {
        self.note(log, "ObjectCreation", Vec::new());
    }

    pub(super) fn attribute_changed(&self, log: &Channel, kind: u16, old: Any, new: Any) {
        self.note(log, "AttributeValueChange", vec![integer(kind), nested(old), nested(new)]);
    }

    pub(super) fn state_changed(&self, log: &Channel, kind: u16, new: Any) {
        self.note(log, "StateChange", vec![integer(kind), nested(new)]);
    }

    pub fn announce(&self, log: &Channel, news: LogNews) {
        match news {
            LogNews::Destroyed => self.note(log, "ObjectDeletion", Vec::new()),
            LogNews::Enabled(is_enabled) => {
                let state = declared("DsLogAdmin::OperationalState", integer(is_enabled));
                self.state_changed(log, OPERATIONAL_STATE, state);
            }
            LogNews::Threshold { crossed, observed } => {
                let is_minor = observed < 100;
                self.note(
                    log,
                    "ThresholdAlarm",
                    vec![integer(crossed), integer(observed), integer(is_minor)],
                );
            }
            LogNews::Skipping(cause) => {
                let text = format!("{} forwards events without logging them: {cause}", log.label());
                self.note(log, "ProcessingErrorAlarm", vec![integer(1 + cause as u8), Value::Text(text)]);
            }
        }
    }

    /// The basic factory has no consumers.
    fn note(&self, log: &Channel, kind: &'static str, details: Vec<Value>) {
        let named = log.name().and_then(LogFamily::of_channel_name);
        if let Some((family, id)) = named.filter(|(family, _)| *family != LogFamily::Basic) {
            self.queue(Notice {
                family,
                id,
                log: family.log(log),
                time: log.broker().now().utc,
                kind,
                details,
            });
        }
    }

    fn queue(&self, notice: Notice) {
        if let Err(mpsc::error::TrySendError::Full(Notice { family, id, kind, .. })) = self.0.try_send(notice)
        {
            warn!(log = family.channel_name(id), kind, "a log factory's event is lost, as too many wait");
        }
    }
}

impl Corba {
    pub(in crate::corba) async fn spread_notices(self: Arc<Self>, mut notices: mpsc::Receiver<Notice>) {
        while let Some(notice) = notices.recv().await {
            let (family, id, kind) = (notice.family, notice.id, notice.kind);
            if let Err(cause) = self.spread_notice(notice).await {
                warn!(log = family.channel_name(id), kind, cause, "a log factory's event is lost");
            }
        }
    }

    async fn spread_notice(
        &self,
        Notice { family, id, log, time, kind, details }: Notice,
    ) -> Result<(), String> {
        let about = [Value::Object(Box::new(self.reference(log))), integer(id), integer(time.0)];
        let left_out = match kind {
            "ProcessingErrorAlarm" => 3,
            "ObjectCreation" | "ObjectDeletion" => 1,
            _ => 0,
        };
        let any = declared(
            &format!("DsLogNotification::{kind}"),
            structure(about.into_iter().skip(left_out).chain(details)),
        );
        let event = cdr::any_event(&any).map_err(|cause| cause.to_string())?;
        let Err(error) = self.publish_notice(family, event).await else { return Ok(()) };
        // In a cluster, the factory's channel may be on another node. Only nodes can make this key.
        let relay = Object { interface: Interface::LogRelay(family), channel: 0, uid: Uid(0) };
        let Fault::Forward(node) = self.redirect(&self.references.key(relay), error.clone()) else {
            return Err(error.to_string());
        };
        let node = self.client.remote(node);
        let relayed =
            call_within(RELAY_TIMEOUT, &node, "push", |out: &mut Writer| cdr::write_any(out, &any)).await;
        relayed
            .map(drop)
            .map_err(|cause| format!("cannot reach the node that has the factory's channel: {cause}"))
    }

    /// The channel exists only once somebody has asked the factory for a proxy.
    async fn publish_notice(&self, family: LogFamily, event: Event) -> Result<(), Error> {
        let channel = match self.broker.locate_named(&family.notice_channel()).await {
            Err(Error::NoSuchChannel(_)) => return Ok(()),
            found => found?,
        };
        let supplier = match channel.find_client(Side::Supplier, SUPPLIER_NAME) {
            Some(supplier) => supplier,
            None => {
                let admin = channel.inspect(|view| view.find_admin(Side::Supplier, 0)).ok_or(Error::Gone)?;
                let kind = ProxyKind::Corba { side: Side::Supplier, flow: Flow::Push, style: Style::Plain };
                let request = NewProxy { name: Some(SUPPLIER_NAME.into()), ..NewProxy::of(kind) };
                channel.administer().create_proxy(admin, request).await?.0
            }
        };
        if !channel.inspect(|view| view.proxy(supplier).map(|proxy| proxy.connected))? {
            channel.administer().connect(supplier, None, "this service").await?;
        }
        channel.push(supplier, vec![event]).await.map(drop)
    }
}

impl Caller<'_> {
    pub async fn log_relay(&self, family: LogFamily, call: &mut Call<'_>) -> Outcome {
        let event = cdr::read_event(&mut call.args, Shape::Any)?;
        self.corba.publish_notice(family, event).await.map_err(|error| self.corba.redirect(call.key, error))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_so_many_notices_wait() {
        let (notices, waiting) = Notices::new();
        let (family, log) = (LogFamily::Event, Object::FACTORY);
        for id in 0..=MAX_WAITING_NOTICES as LogId {
            notices.queue(Notice {
                family,
                id,
                log,
                time: Utc(0),
                kind: "ObjectCreation",
                details: Vec::new(),
            });
        }
        assert_eq!(waiting.len(), MAX_WAITING_NOTICES);
    }
}
