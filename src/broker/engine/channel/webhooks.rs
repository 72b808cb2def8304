//! Webhooks: push consumers that select events by subscriptions.

use super::ChannelState;
use crate::broker::routing::Subscriptions;
use crate::broker::types::{Error, Named, NewProxy, Result};
use crate::model::{Now, Peer, ProxyKind, Side, Uid, Webhook};

impl ChannelState {
    /// Creates a webhook. A declared one replaces the webhook of its name instead, and takes over its queue.
    pub fn put_webhook(
        &mut self,
        request: NewProxy,
        (webhook, subscriptions): (Webhook, Subscriptions),
        peer: Peer,
        now: Now,
    ) -> Result<Uid> {
        let known =
            request.name.as_ref().and_then(|name| self.find_named(Named::Proxy, Side::Consumer, name));
        let is_replaced = |&uid: &Uid| {
            webhook.is_declared && self.proxy_record(uid).is_ok_and(|old| old.kind == ProxyKind::Webhook)
        };
        let uid = match known.filter(is_replaced) {
            Some(uid) => self.set_qos(uid, &request.qos, now).map(|()| uid)?,
            None => {
                self.create_proxy(self.find_admin(Side::Consumer, 0).ok_or(Error::Gone)?, request, now)?.0
            }
        };
        let proxy = self.proxies.get_mut(&uid).ok_or(Error::Gone)?;
        if proxy.record.webhook.as_deref() != Some(&webhook) {
            proxy.record.webhook = Some(webhook.into());
            proxy.consumer.subscriptions = Some(subscriptions);
            self.connect(uid, Some(peer), now)?;
            self.rules_changed(uid);
        }
        Ok(uid)
    }
}
