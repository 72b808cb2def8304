//! QoS on a live channel, admin or client.

use std::collections::BTreeMap;
use std::fmt;

use axum::Json;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::operator::{Result, Target};
use crate::broker::{ChannelState, Error};
use crate::http::error::ApiError;
use crate::http::request::JsonBody;
use crate::model::{Domain, Level, Qos, QosContext, QosName, QosValue, Setting, Uid};

/// Values by property name: text such as `500ms`, `Persistent` or `2GiB`, or a number in the property's unit.
#[derive(Default, Deserialize, ToSchema)]
#[schema(value_type = Object, example = json!({"ReconnectInterval": "500ms", "MaxReconnectAttempts": 3}))]
pub(super) struct Properties(BTreeMap<String, Value>);

impl Properties {
    fn texts(&self) -> impl Iterator<Item = (&str, String)> {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        self.0.iter().map(move |(name, value)| (name.as_str(), text(value)))
    }

    pub fn settings(&self) -> Result<Vec<Setting>> {
        let refused = |cause| ApiError::new(axum::http::StatusCode::BAD_REQUEST, "bad_qos", cause);
        self.texts().map(|(name, text)| Setting::parse(name, &text).map_err(refused)).collect()
    }

    /// The QoS, and then a channel's admin properties.
    pub fn by_level(&self) -> Result<(Vec<Setting>, Vec<Setting>)> {
        let is_limit = |name| QosName::named(name).is_some_and(|known| known.allowed_at(Level::Limits));
        let settings = self.settings()?;
        let (limits, qos) = settings.iter().partition::<Vec<_>, _>(|setting| is_limit(&setting.name));
        Ok((qos.into_iter().cloned().collect(), limits.into_iter().cloned().collect()))
    }
}

impl fmt::Display for Properties {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(
            &self.texts().map(|(name, text)| format!("{name}={text}")).collect::<Vec<_>>().join(","),
        )
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct PropertyView {
    name: &'static str,
    /// As people write it.
    #[schema(example = "500ms")]
    text: String,
    /// As CORBA clients see it. A duration counts 100 ns.
    #[schema(example = 5_000_000)]
    value: Value,
    /// `duration`, `size`, `number` or `choice`.
    kind: &'static str,
    choices: &'static [&'static str],
    /// Where the value in force was set: `default`, `channel`, `admin` or `client`.
    set_on: &'static str,
    /// Whether this object takes a value of its own.
    settable: bool,
}

impl PropertyView {
    fn of(qos: &Qos, level: Level, (property, value): (QosName, QosValue)) -> Self {
        let (kind, choices) = match property.spec().domain {
            Domain::Choice(labels) => ("choice", labels),
            Domain::Flag => ("choice", &["false", "true"][..]),
            Domain::Time | Domain::Interval => ("duration", &[][..]),
            Domain::Bytes => ("size", &[][..]),
            _ => ("number", &[][..]),
        };
        Self {
            name: property.name(),
            text: property.show(value),
            value: match value {
                QosValue::Flag(flag) => flag.into(),
                _ => serde_json::Number::from_i128(value.number()).into(),
            },
            kind,
            choices,
            set_on: match qos.set_at(property) {
                None => "default",
                Some(Level::Channel | Level::Limits) => "channel",
                Some(Level::Admin) => "admin",
                Some(Level::Proxy | Level::Event) => "client",
            },
            settable: property.allowed_at(level) || property.allowed_at(Level::Limits),
        }
    }
}

fn describe(state: &ChannelState, object: Uid) -> std::result::Result<Vec<PropertyView>, Error> {
    let (qos, level) = (state.qos(object)?, state.level_of(object)?);
    let limits = qos.list(Level::Limits).filter(|_| level == Level::Channel);
    Ok(qos.list(level).chain(limits).map(|property| PropertyView::of(qos, level, property)).collect())
}

/// The values in force. A channel's include its admin properties.
#[utoipa::path(get, path = "/v1/channels/{channel}/qos", operation_id = "show_qos",
    responses((status = 200, body = [PropertyView])))]
pub(super) async fn show(target: Target) -> Result<Json<Vec<PropertyView>>> {
    Ok(Json(target.channel.read(|state, _| describe(state, target.object.uid))?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct QosChange {
    qos: Properties,
    /// Also sets them on the admins and clients that exist below the object.
    #[serde(default)]
    recursive: bool,
}

/// Sets properties, all or none. They take effect at once.
#[utoipa::path(patch, path = "/v1/channels/{channel}/qos", operation_id = "set_qos", request_body = QosChange,
    responses((status = 200, body = [PropertyView])))]
pub(super) async fn set(
    target: Target,
    JsonBody(QosChange { qos, recursive }): JsonBody<QosChange>,
) -> Result<Json<Vec<PropertyView>>> {
    let uid = target.object.uid;
    let change = async {
        let is_channel = uid == target.channel.uid();
        let (qos, limits) = if is_channel { qos.by_level()? } else { (qos.settings()?, Vec::new()) };
        let stored = target.channel.change(|state, now| {
            // Checked first, so that a refusal of these does not come after the others are set.
            state.qos(uid)?.merged(&limits, QosContext::at(Level::Limits)).map_err(Error::AdminProperties)?;
            match recursive {
                true => state.set_qos_recursively(uid, &qos, now)?,
                false => state.set_qos(uid, &qos, now)?,
            }
            if !limits.is_empty() {
                state.set_admin_properties(&limits)?;
            }
            // Now, since the new values may be the end of the client.
            describe(state, uid)
        });
        Ok(stored.await?)
    };
    target.change(if recursive { "set_qos_recursively" } else { "set_qos" }, &qos, change).await.map(Json)
}
