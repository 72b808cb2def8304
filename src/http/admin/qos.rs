//! QoS on a live channel, admin or client.

use axum::Json;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::operator::{Resource, Result};
use crate::broker::Reach;
use crate::http::request::JsonBody;
use crate::http::settings::Properties;
use crate::model::written::ChannelSettings;
use crate::model::{Domain, Level, Qos, QosName, QosValue};

#[derive(Serialize, ToSchema)]
pub(super) struct PropertyView {
    name: &'static str,
    /// As people write it.
    #[schema(example = "500ms")]
    text: String,
    /// As CORBA clients see it. A duration counts 100 ns.
    #[schema(example = 5_000_000)]
    value: Value,
    /// `duration`, `size`, `number`, `text` or `choice`.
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
            Domain::Text(_) => ("text", &[][..]),
            _ => ("number", &[][..]),
        };
        Self {
            name: property.name(),
            text: property.show(&value),
            value: match value {
                QosValue::Flag(flag) => flag.into(),
                QosValue::Text(text) => (&*text).into(),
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

fn describe(qos: &Qos, level: Level) -> Json<Vec<PropertyView>> {
    let limits = qos.list(Level::Limits).filter(|_| level == Level::Channel);
    Json(qos.list(level).chain(limits).map(|property| PropertyView::of(qos, level, property)).collect())
}

/// The values in force. A channel's include its admin properties.
#[utoipa::path(get, path = "/v1/channels/{channel}/qos", operation_id = "get_qos",
    responses((status = 200, body = [PropertyView])))]
pub(super) async fn show(resource: Resource) -> Result<Json<Vec<PropertyView>>> {
    let uid = resource.object.uid;
    resource.channel.inspect(|view| Ok(describe(view.qos(uid)?, view.level_of(uid)?)))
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
    resource: Resource,
    JsonBody(QosChange { qos, recursive }): JsonBody<QosChange>,
) -> Result<Json<Vec<PropertyView>>> {
    let uid = resource.object.uid;
    let change = async {
        let level = resource.channel.inspect(|view| view.level_of(uid))?;
        let settings = match qos.settings()? {
            settings if level == Level::Channel => ChannelSettings::of(settings),
            qos => ChannelSettings { qos, admin_properties: Vec::new() },
        };
        let reach = if recursive { Reach::AllBelow } else { Reach::None };
        Ok(describe(&resource.channel.administer().configure(uid, &settings, reach).await?, level))
    };
    resource.change(if recursive { "set_qos_recursively" } else { "set_qos" }, &qos, change).await
}
