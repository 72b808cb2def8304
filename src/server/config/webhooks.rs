//! The `[webhooks.NAME]` tables.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::Config;
use super::declarations::Properties;
use super::problem::Problem;
use crate::broker::{self, NewWebhook};
use crate::data::read_text;
use crate::http::Format;
use crate::http::webhook::WebhookSettings;
use crate::model::{Level, Qos, QosContext};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WebhookTable {
    channel: String,
    url: String,
    #[serde(default)]
    types: Vec<String>,
    filter: Option<String>,
    format: Option<Format>,
    batch: Option<u16>,
    headers_file: Option<PathBuf>,
    secret_file: Option<PathBuf>,
    #[serde(default)]
    qos: Properties,
}

/// Its URL may be secret.
impl std::fmt::Debug for WebhookTable {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("WebhookTable").field("channel", &self.channel).finish_non_exhaustive()
    }
}

impl WebhookTable {
    fn read(&self, name: &str, qos: Vec<crate::model::Setting>) -> Result<NewWebhook, String> {
        let Self { url, types, filter, format, batch, headers_file, secret_file, .. } = self.clone();
        broker::Error::check_name(Some(name)).map_err(|cause| cause.to_string())?;
        Qos::default().merged(&qos, QosContext::at(Level::Proxy)).map_err(|cause| cause.to_string())?;
        let text_of = |file: Option<&Path>| file.map(read_text).transpose();
        let (headers, secret) = (text_of(headers_file.as_deref())?, text_of(secret_file.as_deref())?);
        WebhookSettings { url, types, filter, format, batch, headers, secret }.check(name, qos, true)
    }
}

impl Config {
    /// Each with the name of its channel. It reads their files.
    pub(super) fn read_webhooks(&self) -> Result<Vec<(String, NewWebhook)>, Problem> {
        let read = self.webhooks.iter().map(|(name, table)| {
            let settings = table.qos.settings()?;
            let webhook = table.read(name.get_ref(), [settings.qos, settings.admin_properties].concat());
            Ok((table.channel.clone(), webhook.map_err(|cause| Problem::at(name, cause))?))
        });
        read.collect()
    }

    pub fn webhooks(&self) -> Result<Vec<(String, NewWebhook)>, String> {
        self.read_webhooks().map_err(|problem| problem.message)
    }
}
