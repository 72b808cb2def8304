//! One HTTP connection, from its first request to its end or its upgrade.

use std::convert::Infallible;
use std::io::Cursor;
use std::pin::pin;
use std::sync::Arc;

use async_trait::async_trait;
use axum::Router;
use axum::http::header::{
    CACHE_CONTROL, CONNECTION, HOST, LOCATION, ORIGIN, UPGRADE, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderValue, Method, Request, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper::upgrade::{OnUpgrade, Parts};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio_util::sync::CancellationToken;

use super::error::{ApiError, Code};
use super::stall::Impatient;
use crate::model::Node;
use crate::net::{Connection, FrontEnd, Stream, upgrade};

/// The limit of a request's line and headers together. Hyper also buffers up to this much of an answer.
const MAX_HEAD_BYTES: usize = 64 * 1024;

/// Cancelling it closes the connection, whatever is still unwritten.
#[derive(Clone, Default)]
pub(super) struct Cut(pub CancellationToken);

/// Serves a router. Handlers find the [`Connection`] and its [`Cut`] among a request's extensions.
pub(crate) struct Http {
    router: TowerToHyperService<Router>,
    /// Takes over the connections that ask for the native protocol.
    tunnel: Option<Arc<dyn FrontEnd>>,
}

impl Http {
    pub fn new(router: Router, tunnel: Option<Arc<dyn FrontEnd>>) -> Self {
        let router = router.fallback(async || ApiError::no_route()).method_not_allowed_fallback(
            async |method: Method| ApiError::new(Code::WrongMethod, format!("this route takes no {method}")),
        );
        Self { router: TowerToHyperService::new(router), tunnel }
    }

    async fn answer(
        &self,
        mut request: Request<Incoming>,
        connection: &Connection,
        cut: &Cut,
        upgrade: &Mutex<Option<OnUpgrade>>,
    ) -> Result<Response, Infallible> {
        let mut response = if is_cross_site(&request) {
            tracing::warn!(service = %connection.service, peer = %connection.peer, "request from another site refused");
            ApiError::new(Code::CrossSite, "pages of other sites may not use this API").into_response()
        } else if self.tunnel.is_some() && request.uri().path() == upgrade::PATH {
            upgrade_to_native(&mut request, upgrade)
        } else {
            request.extensions_mut().insert(connection.clone());
            request.extensions_mut().insert(cut.clone());
            let target = request.uri().clone();
            redirect(self.router.call(request).await?, connection, &target)
        };
        let headers = response.headers_mut();
        headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
        Ok(response)
    }

    /// Returns the stream if it was upgraded.
    async fn exchange(
        &self,
        stream: Stream,
        connection: &Connection,
        cut: &Cut,
    ) -> hyper::Result<Option<Stream>> {
        let upgrade = Mutex::new(None);
        let requests = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(connection.request_timeout)
            .max_buf_size(MAX_HEAD_BYTES)
            .max_header_size(MAX_HEAD_BYTES)
            // Otherwise hyper copies answers into a buffer that keeps the size of the largest.
            .writev(true)
            .serve_connection(
                TokioIo::new(Impatient::new(stream, connection.request_timeout)),
                service_fn(|request| self.answer(request, connection, cut, &upgrade)),
            )
            .with_upgrades();
        let mut requests = pin!(requests);
        if let Some(outcome) = connection.shutdown.run_until_cancelled(&mut requests).await {
            outcome?;
        } else {
            requests.as_mut().graceful_shutdown();
            requests.await?;
        }
        let Some(upgrade) = upgrade.lock().take() else { return Ok(None) };
        Ok(upgrade.await?.downcast().ok().map(unwrap_upgraded))
    }
}

#[async_trait]
impl FrontEnd for Http {
    async fn serve(&self, stream: Stream, connection: Connection) {
        let cut = Cut::default();
        let exchange = Box::pin(self.exchange(stream, &connection, &cut));
        match (cut.0.run_until_cancelled(exchange).await.unwrap_or(Ok(None)), &self.tunnel) {
            (Ok(Some(stream)), Some(tunnel)) => tunnel.serve(stream, connection).await,
            (Err(error), _) => tracing::debug!(peer = %connection.peer, %error, "HTTP connection failed"),
            _ => {}
        }
    }
}

/// With `Upgrade: cosnotify`, turns the connection into one of the native protocol.
#[utoipa::path(get, path = "/v1/native", security(()), responses((status = 101), (status = 426)))]
pub(super) fn upgrade_to_native(
    request: &mut Request<Incoming>,
    upgrade: &Mutex<Option<OnUpgrade>>,
) -> Response {
    let wanted = request.headers().get(UPGRADE).map(HeaderValue::as_bytes);
    let agreed = wanted.is_some_and(|name| name.eq_ignore_ascii_case(upgrade::PROTOCOL.as_bytes()));
    *upgrade.lock() = agreed.then(|| hyper::upgrade::on(request));
    let status = if agreed { StatusCode::SWITCHING_PROTOCOLS } else { StatusCode::UPGRADE_REQUIRED };
    (status, [(CONNECTION, "Upgrade"), (UPGRADE, upgrade::PROTOCOL)]).into_response()
}

/// Sends a request for another node's channel to the same service there, if that node runs it.
fn redirect(mut response: Response, connection: &Connection, target: &Uri) -> Response {
    let Some(owner) = response.extensions_mut().remove::<Arc<Node>>() else { return response };
    if connection.service.is_admin() {
        return super::admin::elsewhere(&owner).into_response();
    }
    let scheme = if connection.service.uses_tls() { "https" } else { "http" };
    let path = target.path_and_query().map_or("/", |path| path.as_str());
    let url = owner.address(connection.service.name()).map(|address| format!("{scheme}://{address}{path}"));
    if let Some(url) = url.and_then(|url| HeaderValue::try_from(url).ok()) {
        *response.status_mut() = StatusCode::TEMPORARY_REDIRECT;
        response.headers_mut().insert(LOCATION, url);
    }
    response
}

/// The bare stream, unless the client sent more before it had the answer.
fn unwrap_upgraded(Parts { io, read_buf, .. }: Parts<TokioIo<Impatient>>) -> Stream {
    if read_buf.is_empty() {
        return io.into_inner().stream;
    }
    let (read, write) = io.into_inner().stream.into_split();
    Stream::layered(tokio::io::join(Cursor::new(read_buf).chain(read), write))
}

/// Whether a browser sent this on behalf of another site's page. Following a link to a page is allowed.
fn is_cross_site(request: &Request<Incoming>) -> bool {
    let header = |name: &str| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    match header("sec-fetch-site") {
        Some("same-origin" | "none") => false,
        Some(_) => request.method() != Method::GET || request.uri().path().starts_with("/v1/"),
        None => header(ORIGIN.as_str())
            .is_some_and(|origin| origin.split_once("://").map(|(_, host)| host) != header(HOST.as_str())),
    }
}
