//! One HTTP connection, from its first request to its end or its upgrade.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;

use async_trait::async_trait;
use axum::Router;
use axum::http::header::{CACHE_CONTROL, LOCATION, ORIGIN, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderValue, Method, Request, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::error::{ApiError, Code};
use super::origins::{self, AllowedOrigin};
use super::stall::Impatient;
use super::upgrades::{self, Protocol, Tunnels, Upgrade};
use crate::model::Node;
use crate::net::{Connection, FrontEnd, Stream};

/// The limit of a request's line and headers together. Hyper also buffers up to this much of an answer.
const MAX_HEAD_BYTES: usize = 64 * 1024;

/// Cancelling it closes the connection, whatever is still unwritten.
#[derive(Clone, Default)]
pub(super) struct Cut(pub CancellationToken);

/// Serves a router. Handlers find the [`Connection`] and its [`Cut`] among a request's extensions.
pub(crate) struct Http {
    router: TowerToHyperService<Router>,
    tunnels: Option<Tunnels>,
    allowed_origins: Vec<AllowedOrigin>,
}

impl Http {
    pub fn new(router: Router, tunnels: Option<Tunnels>) -> Self {
        let router = router.fallback(async || ApiError::no_route()).method_not_allowed_fallback(
            async |method: Method| ApiError::new(Code::WrongMethod, format!("this route takes no {method}")),
        );
        Self { router: TowerToHyperService::new(router), tunnels, allowed_origins: Vec::new() }
    }

    pub fn open_to(self, allowed_origins: Vec<AllowedOrigin>) -> Self {
        Self { allowed_origins, ..self }
    }

    async fn answer(
        &self,
        mut request: Request<Incoming>,
        connection: &Connection,
        cut: &Cut,
        upgrade: &Mutex<Option<Upgrade>>,
    ) -> Result<Response, Infallible> {
        let origin = origins::allowed(&self.allowed_origins, &request);
        let mut response = if origin.is_none() && origins::is_cross_site(&request) {
            let Connection { service, peer, .. } = connection;
            tracing::warn!(%service, %peer, origin = ?request.headers().get(ORIGIN), "request from another site refused");
            let advice = if service.is_admin() { "" } else { ", unless their origin is in allowed_origins" };
            ApiError::new(Code::CrossSite, format!("pages of other sites may not use this API{advice}"))
                .into_response()
        } else if let Some(terms) = origin.as_ref().and_then(|_| origins::preflight(&request)) {
            terms
        } else if let Some((response, agreed)) =
            self.tunnels.as_ref().and_then(|_| upgrades::answer(&mut request))
        {
            *upgrade.lock() = agreed;
            response
        } else {
            request.extensions_mut().insert(connection.clone());
            request.extensions_mut().insert(cut.clone());
            let target = request.uri().clone();
            redirect(self.router.call(request).await?, connection, &target)
        };
        let headers = response.headers_mut();
        origin.into_iter().for_each(|origin| origins::open_to(origin, headers));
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
    ) -> hyper::Result<Option<(Protocol, Stream)>> {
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
        upgrade.complete().await
    }
}

#[async_trait]
impl FrontEnd for Http {
    async fn serve(&self, stream: Stream, connection: Connection) {
        let cut = Cut::default();
        let exchange = Box::pin(self.exchange(stream, &connection, &cut));
        match (cut.0.run_until_cancelled(exchange).await.unwrap_or(Ok(None)), &self.tunnels) {
            (Ok(Some((protocol, stream))), Some(tunnels)) => {
                tunnels.serve(protocol, stream, connection).await
            }
            (Err(error), _) => tracing::debug!(peer = %connection.peer, %error, "HTTP connection failed"),
            _ => {}
        }
    }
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
