//! A webhook as people describe it. No message here repeats a URL, a header's value or a secret.

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::Uri;
use hyper::header::{HeaderName, HeaderValue};
use serde::Deserialize;
use utoipa::ToSchema;

use crate::broker::NewWebhook;
use crate::filter::Constraint;
use crate::http::render::Format;
use crate::http::settings::SubscriptionRequest;
use crate::model::{QosName, Setting, Subscription, Webhook};

const MAX_WEBHOOK_BYTES: usize = 64 << 10;
/// The service writes these itself.
const OWN_HEADERS: [&str; 7] = [
    "connection",
    "content-length",
    "host",
    "transfer-encoding",
    "webhook-id",
    "webhook-signature",
    "webhook-timestamp",
];

#[derive(Clone, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct WebhookSettings {
    pub url: String,
    /// Patterns such as `Plant/*`. Every type unless some are given.
    #[serde(default)]
    pub types: Vec<String>,
    /// A constraint such as `$severity > 2`.
    pub filter: Option<String>,
    pub format: Option<Format>,
    /// Makes each body a list of up to this many events.
    pub batch: Option<u16>,
    /// Lines such as `Authorization: Bearer …`.
    pub headers: Option<String>,
    /// Signs each body: `whsec_` and a key in base64.
    pub secret: Option<String>,
}

/// The host and the port to call, and whether with TLS.
pub(super) fn destination(url: &Uri) -> Option<(&str, u16, bool)> {
    let uses_tls = match url.scheme_str()? {
        "https" => true,
        "http" => false,
        _ => return None,
    };
    let (host, authority) = (url.host().filter(|host| !host.is_empty())?, url.authority()?);
    let port = url.port_u16().or((authority.as_str() == host).then_some(if uses_tls { 443 } else { 80 }))?;
    Some((host.trim_matches(['[', ']']), port, uses_tls))
}

fn read_headers(text: &str) -> Result<Vec<(String, String)>, String> {
    let lines = (1..).zip(text.lines().map(str::trim));
    let read = |(number, line): (usize, &str)| {
        let parts =
            line.split_once(':').map(|(name, value)| (name.trim().to_ascii_lowercase(), value.trim()));
        match parts.filter(|(name, value)| {
            HeaderName::try_from(name).is_ok() && HeaderValue::try_from(*value).is_ok()
        }) {
            Some((name, _)) if OWN_HEADERS.contains(&&*name) => {
                Err(format!("the service sets the header {name} itself"))
            }
            Some((name, value)) => Ok((name, value.to_owned())),
            None => Err(format!("line {number} of the headers is not of the form `Name: value`")),
        }
    };
    lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')).map(read).collect()
}

fn read_secret(text: &str) -> Result<bytes::Bytes, String> {
    let key =
        BASE64_STANDARD.decode(text.trim().trim_start_matches("whsec_")).ok().filter(|key| !key.is_empty());
    key.map(Into::into).ok_or_else(|| "the secret is not `whsec_` and a key in base64".into())
}

impl WebhookSettings {
    pub fn check(self, name: &str, mut qos: Vec<Setting>, is_declared: bool) -> Result<NewWebhook, String> {
        let Self { url, mut types, filter, format, batch, headers, secret } = self;
        if [Some(&url), headers.as_ref(), secret.as_ref()]
            .into_iter()
            .flatten()
            .map(String::len)
            .sum::<usize>()
            > MAX_WEBHOOK_BYTES
        {
            return Err(format!(
                "the URL, the headers and the secret may have {MAX_WEBHOOK_BYTES} bytes together"
            ));
        }
        if batch == Some(0) {
            return Err("a batch has at least 1 event".into());
        }
        let parsed = url.trim().parse::<Uri>().ok();
        let origin =
            match parsed.as_ref().and_then(|url| Some((url.scheme()?, url.authority()?, destination(url)))) {
                Some((_, authority, _)) if authority.as_str().contains('@') => {
                    return Err("a URL cannot hold a user or a password; give an Authorization header".into());
                }
                Some((scheme, authority, Some(_))) => format!("{scheme}://{authority}"),
                _ => return Err("the URL must be http:// or https://, a host, perhaps a port up to 65535, and a path without spaces".into()),
            };
        Constraint::compile(Vec::new(), filter.clone().unwrap_or_default())
            .map_err(|cause| format!("filter: {cause}"))?;
        types.resize(types.len().max(1), String::new());
        let to_type = |pattern| {
            Subscription::from(&SubscriptionRequest { r#type: Some(pattern), filter: filter.clone() })
        };
        if qos.iter().all(|setting| setting.name != QosName::MaximumBatchSize.name()) {
            qos.push(Setting::new(QosName::MaximumBatchSize, batch.unwrap_or(1)));
        }
        let webhook = Webhook {
            url: url.trim().into(),
            headers: read_headers(headers.as_deref().unwrap_or_default())?,
            secret: secret.as_deref().map(read_secret).transpose()?,
            as_cloud_events: format == Some(Format::CloudEvents),
            is_batched: batch.is_some(),
            subscriptions: types.into_iter().map(to_type).collect(),
            is_declared,
        };
        Ok(NewWebhook { name: name.into(), webhook, origin, qos })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stated_limits::stated;

    fn check(url: &str, headers: &str) -> Result<NewWebhook, String> {
        let settings =
            WebhookSettings { url: url.into(), headers: Some(headers.into()), ..Default::default() };
        settings.check("pager", Vec::new(), false)
    }

    #[test]
    fn a_refusal_names_the_cause_and_no_secret() {
        for (url, headers, cause) in [
            ("ftp://hub/hunter2", "", "http:// or https://"),
            ("https://hub:99999/hunter2", "", "port up to 65535"),
            ("https://alice:hunter2@hub/", "", "Authorization header"),
            ("https://hub/", "a: b\nhunter2", "line 2"),
            ("https://hub/", "Host: hunter2", "host itself"),
        ] {
            let refusal = check(url, headers).err().unwrap();
            assert!(refusal.contains(cause) && !refusal.contains("hunter2"), "{refusal}");
        }
    }

    #[test]
    fn a_webhook_has_a_largest_size() {
        let fitting = stated("A webhook's URL") - "http://hub/a: ".len();
        let of_size = |bytes| check("http://hub/", &format!("a: {}", "x".repeat(bytes))).is_ok();
        assert_eq!([fitting, fitting + 1].map(of_size), [true, false]);
    }
}
