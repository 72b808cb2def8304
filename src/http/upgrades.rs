//! Connections that turn from HTTP to another protocol.

use std::io::Cursor;
use std::sync::Arc;

use axum::http::header::{
    CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL, SEC_WEBSOCKET_VERSION,
    UPGRADE,
};
use axum::http::{Request, StatusCode};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::upgrade::{OnUpgrade, Parts};
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use tokio::io::AsyncReadExt;

use super::stall::Impatient;
use crate::net::{Connection, FrontEnd, Stream, upgrade, websocket};

/// The front ends that take over such connections.
pub(crate) struct Tunnels {
    pub native: Arc<dyn FrontEnd>,
    pub mqtt: Arc<dyn FrontEnd>,
}

pub(super) enum Protocol {
    Native,
    /// With the channel that the path names.
    Mqtt(Option<Arc<str>>),
}

/// An upgrade that has been agreed to.
pub(super) struct Upgrade(Protocol, OnUpgrade);

/// `None` for a path that is no upgrade's.
pub(super) fn answer(request: &mut Request<Incoming>) -> Option<(Response, Option<Upgrade>)> {
    let path = request.uri().path();
    let (response, protocol) =
        match path.strip_prefix("/v1/channels/").and_then(|rest| rest.strip_suffix("/mqtt")) {
            Some(channel) if !channel.contains('/') => (
                to_mqtt(request),
                Protocol::Mqtt(Some(percent_decode_str(channel).decode_utf8_lossy().into())),
            ),
            _ if path == "/mqtt" => (to_mqtt(request), Protocol::Mqtt(None)),
            _ if path == upgrade::PATH => (to_native(request), Protocol::Native),
            _ => return None,
        };
    let is_agreed = response.status() == StatusCode::SWITCHING_PROTOCOLS;
    Some((response, is_agreed.then(|| Upgrade(protocol, hyper::upgrade::on(request)))))
}

fn asks_for(request: &Request<Incoming>, protocol: &str) -> bool {
    request
        .headers()
        .get(UPGRADE)
        .is_some_and(|name| name.as_bytes().eq_ignore_ascii_case(protocol.as_bytes()))
}

/// With `Upgrade: cosnotify`, turns the connection into one of the native protocol.
#[utoipa::path(get, path = "/v1/native", operation_id = "upgrade_to_native", security(()),
    responses((status = 101), (status = 426)))]
pub(super) fn to_native(request: &Request<Incoming>) -> Response {
    let agreed = asks_for(request, upgrade::PROTOCOL);
    let status = if agreed { StatusCode::SWITCHING_PROTOCOLS } else { StatusCode::UPGRADE_REQUIRED };
    (status, [(CONNECTION, "Upgrade"), (UPGRADE, upgrade::PROTOCOL)]).into_response()
}

/// Turns the connection into a WebSocket that carries MQTT. At `/mqtt`, the user name chooses the channel.
#[utoipa::path(get, path = "/v1/channels/{channel}/mqtt", operation_id = "upgrade_to_mqtt", security(()),
    params(("channel" = String, Path)), responses((status = 101), (status = 426)))]
pub(super) fn to_mqtt(request: &Request<Incoming>) -> Response {
    let (headers, terms) = (request.headers(), [(CONNECTION, "Upgrade"), (UPGRADE, "websocket")]);
    let offered = headers
        .get_all(SEC_WEBSOCKET_PROTOCOL)
        .iter()
        .flat_map(|list| list.to_str().unwrap_or_default().split(','));
    let name = offered.map(str::trim).find(|name| ["mqtt", "mqttv3.1"].contains(name));
    let is_websocket =
        asks_for(request, "websocket") && headers.get(SEC_WEBSOCKET_VERSION).is_some_and(|it| it == "13");
    match headers.get(SEC_WEBSOCKET_KEY).zip(name).filter(|_| is_websocket) {
        Some((key, name)) => {
            let agreed = [
                (SEC_WEBSOCKET_ACCEPT, websocket::accept_key(key.as_bytes())),
                (SEC_WEBSOCKET_PROTOCOL, name.into()),
            ];
            (StatusCode::SWITCHING_PROTOCOLS, terms, agreed).into_response()
        }
        None => {
            let advice = "open a WebSocket with the subprotocol mqtt\n";
            (StatusCode::UPGRADE_REQUIRED, terms, [(SEC_WEBSOCKET_VERSION, "13")], advice).into_response()
        }
    }
}

impl Upgrade {
    pub async fn complete(self) -> hyper::Result<Option<(Protocol, Stream)>> {
        Ok(self.1.await?.downcast().ok().map(|parts| (self.0, unwrap_upgraded(parts))))
    }
}

impl Tunnels {
    pub(super) async fn serve(&self, protocol: Protocol, stream: Stream, connection: Connection) {
        match protocol {
            Protocol::Native => self.native.serve(stream, connection).await,
            Protocol::Mqtt(channel) => {
                let stream = websocket::unframed(stream, connection.max_message_bytes);
                self.mqtt
                    .serve(stream, Connection { channel: channel.or(connection.channel), ..connection })
                    .await;
            }
        }
    }
}

/// The bare stream, unless the client sent more before it had the answer.
fn unwrap_upgraded(Parts { io, read_buf, .. }: Parts<TokioIo<Impatient>>) -> Stream {
    if read_buf.is_empty() {
        return io.into_inner().stream;
    }
    let (read, write) = io.into_inner().stream.into_split();
    Stream::layered(tokio::io::join(Cursor::new(read_buf).chain(read), write))
}
