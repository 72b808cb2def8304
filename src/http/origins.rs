//! Which pages a browser may use the APIs for.

use axum::http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, ACCESS_CONTROL_REQUEST_HEADERS,
    ACCESS_CONTROL_REQUEST_METHOD, ORIGIN, VARY,
};
use axum::http::{HeaderMap, HeaderValue, Method, Request, StatusCode, Uri, Version};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;

/// A site whose pages may use the NORMAL services, as a browser names it.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct AllowedOrigin(String);

impl TryFrom<String> for AllowedOrigin {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let url = text.trim().to_ascii_lowercase().parse::<Uri>().ok();
        let bare = url
            .as_ref()
            .filter(|url| url.path() == "/" && url.query().is_none() && !text.contains(['*', '@']));
        let (scheme, authority) = bare
            .and_then(|url| url.scheme_str().zip(url.authority()))
            .ok_or_else(|| format!("{text:?} is not an origin such as https://screens.example.org"))?;
        let usual_port = if scheme == "https" { ":443" } else { ":80" };
        Ok(Self(format!("{scheme}://{}", authority.as_str().trim_end_matches(usual_port))))
    }
}

/// The request's origin, if that is among these.
pub(super) fn allowed<B>(origins: &[AllowedOrigin], request: &Request<B>) -> Option<HeaderValue> {
    request.headers().get(ORIGIN).filter(|origin| origins.iter().any(|one| one.0 == **origin)).cloned()
}

/// The answer to a browser that asks whether it may make a request.
pub(super) fn preflight<B>(request: &Request<B>) -> Option<Response> {
    let asked = request.headers();
    (request.method() == Method::OPTIONS && asked.contains_key(ACCESS_CONTROL_REQUEST_METHOD)).then(|| {
        let terms = [(ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, DELETE"), (ACCESS_CONTROL_MAX_AGE, "600")];
        let headers = asked
            .get(ACCESS_CONTROL_REQUEST_HEADERS)
            .map(|names| [(ACCESS_CONTROL_ALLOW_HEADERS, names.clone())]);
        (StatusCode::NO_CONTENT, terms, headers, ()).into_response()
    })
}

pub(super) fn open_to(origin: HeaderValue, answer: &mut HeaderMap) {
    answer.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    answer.insert(ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("lost-events, retry-after"));
    answer.append(VARY, HeaderValue::from_static("origin"));
}

/// Whether a browser sent this on behalf of another site's page. Following a link to a page is allowed.
pub(super) fn is_cross_site<B>(request: &Request<B>) -> bool {
    let header = |name: &str| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let origin = match (header("sec-fetch-site"), header("origin")) {
        (Some("same-origin" | "none"), _) | (None, None) => return false,
        (Some(_), _) => {
            return request.method() != Method::GET
                || request.uri().path().starts_with("/v1/")
                || header("upgrade").is_some();
        }
        (None, Some(origin)) => origin.split_once("://").map(|(_, host)| host),
    };
    // By default nginx speaks HTTP/1.0, asks to close, and replaces Host. But another site's page cannot
    // send such a request as this without a preflight, which is refused.
    let needs_preflight = [Method::PUT, Method::PATCH, Method::DELETE].contains(request.method())
        || header("authorization").is_some_and(|value| value.starts_with("Bearer "))
        || header("content-type").is_some_and(|value| value.starts_with("application/json"));
    let is_own = origin.is_some() && [header("host"), header("x-forwarded-host")].contains(&origin);
    let is_proxied = request.version() == Version::HTTP_10 && header("connection") == Some("close");
    !(is_own || is_proxied && needs_preflight)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_origin_is_taken_as_a_browser_writes_it() {
        let read = |text: &str| AllowedOrigin::try_from(text.to_owned()).map(|origin| origin.0).ok();
        assert_eq!(read(" HTTPS://Screens.example:443/").as_deref(), Some("https://screens.example"));
        assert_eq!(read("http://hub:8080").as_deref(), Some("http://hub:8080"));
        assert!(
            ["*", "null", "hub", "https://*.example", "https://hub/page"]
                .into_iter()
                .all(|text| read(text).is_none())
        );
    }

    #[test]
    fn behind_a_proxy_only_what_another_site_cannot_send_is_taken() {
        let is_refused = |version, name, value| {
            let request = Request::post("/v1/x")
                .version(version)
                .header("host", "127.0.0.1:7680")
                .header("connection", "close");
            is_cross_site(&request.header("origin", "http://hub").header(name, value).body(()).unwrap())
        };
        assert!(!is_refused(Version::HTTP_10, "content-type", "application/json"));
        assert!(!is_refused(Version::HTTP_11, "x-forwarded-host", "hub"));
        assert!(is_refused(Version::HTTP_10, "content-type", "text/plain; application/json"));
        assert!(is_refused(Version::HTTP_10, "authorization", "Basic YTpi"));
        assert!(is_refused(Version::HTTP_11, "content-type", "application/json"));
    }
}
