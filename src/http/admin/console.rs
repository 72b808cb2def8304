//! The console's files. They hold nothing about the service, and must load before anybody can log in.

use axum::Router;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY};
use axum::routing::get;

/// Nothing is loaded from elsewhere or sent there, no text can become markup, and no other page can frame it.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'";

macro_rules! embedded {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../../../console/", $name)))),*] };
}

const FILES: &[(&str, &str)] = embedded![
    "index.html",
    "icon.svg",
    "styles/diagram.css",
    "styles/layout.css",
    "styles/parts.css",
    "styles/theme.css",
    "api.js",
    "dom.js",
    "format.js",
    "main.js",
    "memory.js",
    "routes.js",
    "parts/basics.js",
    "parts/clients.js",
    "parts/dead-letters.js",
    "parts/diagram.js",
    "parts/dialogs.js",
    "parts/events.js",
    "parts/explain.js",
    "parts/histogram.js",
    "parts/history.js",
    "parts/lists.js",
    "parts/live.js",
    "parts/new-clients.js",
    "parts/past.js",
    "parts/qos.js",
    "parts/recipient.js",
    "parts/state.js",
    "parts/table.js",
    "parts/traffic.js",
    "parts/watch.js",
    "pages/channel.js",
    "pages/channels.js",
    "pages/client.js",
    "pages/clients.js",
    "pages/cluster.js",
    "pages/login.js",
    "pages/overview.js",
    "pages/service.js",
    "pages/teardowns.js",
    "pages/test-client.js",
    "pages/types.js",
];

pub(super) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.iter().fold(Router::new(), |router, &(name, text)| {
        let (path, media_type) = match name.rsplit('.').next() {
            Some("html") => ("/".to_owned(), "text/html; charset=utf-8"),
            Some("css") => (format!("/console/{name}"), "text/css; charset=utf-8"),
            Some("svg") => (format!("/console/{name}"), "image/svg+xml"),
            _ => (format!("/console/{name}"), "text/javascript; charset=utf-8"),
        };
        let headers =
            [(CONTENT_TYPE, media_type), (CONTENT_SECURITY_POLICY, POLICY), (REFERRER_POLICY, "no-referrer")];
        router.route(&path, get(async move || (headers, text)))
    })
}
