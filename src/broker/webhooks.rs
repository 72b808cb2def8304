//! Creating webhooks. They are driven as CORBA's push consumers are, through links of the HTTP front end.

use std::sync::Arc;

use super::administering::Administration;
use super::routing::Subscriptions;
use super::{Broker, Channel, Error, Link, NewProxy, Result};
use crate::model::{Peer, ProxyKind, QosName, Setting, Uid, Webhook};

/// Makes the link for all the posts to one webhook.
pub(crate) type WebhookLinks = Box<dyn Fn(&Channel, Arc<Webhook>) -> Box<dyn Link> + Send + Sync>;

#[derive(Clone, Debug)]
pub(crate) struct NewWebhook {
    pub name: String,
    pub webhook: Webhook,
    /// What operators see of its URL.
    pub origin: String,
    pub qos: Vec<Setting>,
}

impl Broker {
    /// Until this is called, webhooks only queue.
    pub fn set_webhook_links(&self, links: WebhookLinks) {
        self.0.webhook_links.set(links).ok();
    }
}

impl Administration<'_> {
    /// A failed post is tried again, even on a channel whose other clients get no second chance.
    pub async fn put_webhook(self, NewWebhook { name, webhook, origin, qos }: NewWebhook) -> Result<Uid> {
        let is_retried = Setting::new(QosName::ConnectionReliability, 1);
        let qos = [is_retried]
            .into_iter()
            .filter(|one| qos.iter().all(|own| own.name != one.name))
            .chain(qos.clone());
        let request = NewProxy { name: Some(name), qos: qos.collect(), ..NewProxy::of(ProxyKind::Webhook) };
        let subscriptions = Subscriptions::compile(&webhook.subscriptions)?;
        let peer = Peer { reference: Default::default(), address: origin.into() };
        let changed = self.0.change(|state, now| match webhook.is_declared || state.is_stored() {
            true => state.put_webhook(request, (webhook, subscriptions), peer, now),
            false => Err(Error::CannotStoreClient),
        });
        changed.await
    }
}
