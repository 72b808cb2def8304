//! Webhooks: consumers that the service posts events to. The broker decides when; this knows how.

mod link;
mod settings;

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tracing::warn;

use self::link::WebhookLink;
pub(crate) use self::settings::WebhookSettings;
use crate::broker::{self, Broker, Channel, Error, NewChannel, NewWebhook};
use crate::model::{Reason, Uid};
use crate::net::Dialer;
use crate::net::tls::ClientTls;

/// How often a node looks whether a declared webhook's channel has come to it.
const CHANNEL_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Starts posting. Receivers' certificates may be from the system's authorities, or from those in `ca_file`.
pub(crate) fn start(broker: &Broker, dialer: Dialer, ca_file: Option<PathBuf>) {
    let load: Box<dyn FnOnce() -> _ + Send> =
        Box::new(move || ClientTls::for_the_web(ca_file.as_deref()).map_err(|cause| cause.to_string()));
    let tls = Arc::new(LazyLock::new(load));
    broker.set_webhook_links(Box::new(move |channel, webhook| {
        Box::new(WebhookLink::new(channel.clone(), webhook, dialer.clone(), tls.clone()))
    }));
}

/// Makes the configuration's webhooks, each with its channel's name, and destroys those that have left it.
pub(crate) async fn declare(broker: &Broker, declared: Vec<(String, NewWebhook)>) -> Result<(), String> {
    for (name, webhook) in &declared {
        match put(broker, name, webhook).await {
            Ok(_) | Err(Error::Elsewhere(_) | Error::Moving) => {}
            Err(cause) => return Err(format!("cannot declare the webhook {}: {cause}", webhook.name)),
        }
    }
    // Only now, so that a start that fails has destroyed nothing.
    for channel in broker.channels() {
        remove_retired(&channel, &declared).await;
    }
    if broker.cluster_view().is_some() {
        declared.into_iter().for_each(|one| drop(broker.spawn(follow_channel(broker.clone(), one))));
    }
    Ok(())
}

async fn remove_retired(channel: &Channel, declared: &[(String, NewWebhook)]) {
    let retired: Vec<Uid> = channel.inspect(|view| {
        let records = view.all_proxies().into_iter().filter_map(|uid| view.proxy(uid).ok());
        let is_named =
            |name| declared.iter().any(|one| one.0 == channel.label() && Some(&one.1.name) == name);
        let were_declared = records.filter(|record| record.webhook.as_ref().is_some_and(|it| it.is_declared));
        were_declared.filter(|record| !is_named(record.name.as_ref())).map(|record| record.uid).collect()
    });
    for uid in retired {
        warn!(channel = channel.id(), "a webhook has left the configuration");
        channel.administer().destroy_proxy(uid, Reason::Operator).await.ok();
    }
}

async fn put(broker: &Broker, name: &str, webhook: &NewWebhook) -> broker::Result<Uid> {
    let channel = match broker.locate_named(name).await {
        Err(Error::NoSuchChannel(_)) if name.parse::<u64>().is_err() => {
            broker.declare_channel(NewChannel::lasting(name, broker)).await?
        }
        found => found?,
    };
    channel.administer().put_webhook(webhook.clone()).await
}

/// Declares a webhook again whenever its channel comes to this node.
async fn follow_channel(broker: Broker, (name, webhook): (String, NewWebhook)) {
    let mut was_here = false;
    while !broker.is_draining() {
        let channel = broker.find_channel(&name).ok();
        if let (false, Some(channel)) = (std::mem::replace(&mut was_here, channel.is_some()), channel)
            && let Err(cause) = channel.administer().put_webhook(webhook.clone()).await
        {
            warn!(webhook = webhook.name, %cause, "cannot declare a webhook");
        }
        tokio::time::sleep(CHANNEL_CHECK_INTERVAL).await;
    }
}
