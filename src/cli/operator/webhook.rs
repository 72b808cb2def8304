//! `cosnotify webhook`.

use std::path::PathBuf;

use hyper::Method;
use serde_json::{Value, json};

use super::api::Route;
use super::client::{LIST, holdings};
use super::context::{Consent, Context, Limit};
use super::qos::{Assignment, properties};
use crate::cli::Failure;
use crate::cli::failure::Exit;
use crate::cli::output::field;
use crate::data::read_text;

#[derive(clap::Subcommand)]
pub(in crate::cli) enum Verb {
    /// List webhooks; `cosnotify client` shows and controls each as it does any consumer
    List {
        /// A channel's name or id [default: all]
        channel: Option<String>,
        #[command(flatten)]
        limit: Limit,
    },
    /// Have the service post a channel's events to a URL
    Create(Box<NewWebhook>),
    /// Destroy a webhook; what it has queued becomes dead letters
    #[command(alias = "remove")]
    Destroy {
        /// A channel's name or id
        channel: String,
        /// The webhook's name
        name: String,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(clap::Args)]
pub(in crate::cli) struct NewWebhook {
    /// A channel's name or id
    channel: String,
    /// The name under which it is listed
    name: String,
    /// Where to post
    url: String,
    /// QoS
    #[arg(value_name = "PROPERTY=VALUE")]
    qos: Vec<Assignment>,
    /// Only events of this type; may be repeated [default: all]
    #[arg(long = "type", short = 't', value_name = "DOMAIN/TYPE")]
    types: Vec<String>,
    /// A constraint that events must also meet
    #[arg(long, short, value_name = "EXPR")]
    filter: Option<String>,
    /// How events are written [default: json]
    #[arg(long, value_parser = ["json", "cloudevents"])]
    format: Option<String>,
    /// Post lists of up to this many events
    #[arg(long, value_name = "N")]
    batch: Option<u16>,
    /// A file of lines such as `Authorization: Bearer TOKEN`
    #[arg(long, value_name = "FILE")]
    headers_file: Option<PathBuf>,
    /// A file with the key that signs each body, which starts with whsec_
    #[arg(long, value_name = "FILE")]
    secret_file: Option<PathBuf>,
}

impl NewWebhook {
    async fn create(self, context: &Context) -> Result<(), Failure> {
        let Self { channel, name, url, qos, types, filter, format, batch, headers_file, secret_file } = self;
        let text_of = |file: Option<PathBuf>| {
            file.as_deref().map(read_text).transpose().map_err(|cause| Exit::Usage.because(cause))
        };
        let webhook = json!({
            "url": url, "types": types, "filter": filter, "format": format, "batch": batch,
            "headers": text_of(headers_file)?, "secret": text_of(secret_file)?,
        });
        let request = json!({ "name": name, "webhook": webhook, "qos": properties(qos) });
        let made =
            context.api.call(Method::POST, &Route::channel(&channel).then("webhooks"), request).await?;
        context.done(&made, &format!("created the webhook {name:?}, with the id {}", field(&made, "/id")))
    }
}

impl Verb {
    pub(super) async fn run(self, context: &Context) -> Result<(), Failure> {
        match self {
            Self::List { channel, limit } => {
                context
                    .list_across("clients", channel, |route| route.with("kind", Some("webhook")), limit, LIST)
                    .await
            }
            Self::Create(new) => new.create(context).await,
            Self::Destroy { channel, name, consent } => {
                let clients = Route::channel(&channel).then("clients");
                let found = context.api.get(&clients.then(&name)).await?;
                if found["kind"] != "webhook" {
                    return Err(Exit::Usage.because(format!("the client {name:?} is not a webhook")));
                }
                consent.obtain(&format!("destroy the webhook {name:?} ({})", holdings(&found)))?;
                let answer = context
                    .api
                    .call(Method::DELETE, &clients.then(field(&found, "/id")), Value::Null)
                    .await?;
                context.done(&answer, &format!("destroyed the webhook {name:?}"))
            }
        }
    }
}
