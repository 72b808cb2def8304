//! Logins of the console, so that no lasting credential ends up in a link or in a browser's storage.

mod saved;
mod shared;

use std::collections::VecDeque;
use std::time::Duration;

use axum::Json;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use axum::middleware::Next;
use axum::response::Response;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::Instant;
use utoipa::ToSchema;

use super::operator::{Operator, Result};
use super::{Admin, Control};
use crate::access::secret::{TokenHash, new_token};
use crate::access::{Origin, Principal};
use crate::broker::long_work_if;
use crate::http::caller::Caller;
use crate::http::error::{ApiError, Code};
use crate::net::{Connection, Service};

const TICKET_LIFE: Duration = Duration::from_secs(10 * 60);
const SESSION_LIFE: Duration = Duration::from_secs(12 * 3600);
/// Beyond this many tickets and sessions, a user's oldest ends.
const MAX_PER_USER: usize = 64;
const SESSION_PATH: &str = "/v1/console/session";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// Travels in a link, and is good for opening one session.
    Ticket,
    Session,
}

impl Kind {
    fn life(self) -> Duration {
        if self == Self::Ticket { TICKET_LIFE } else { SESSION_LIFE }
    }
}

/// It has the rights that its user has at the moment, and none once the credential behind it is withdrawn.
#[derive(Clone)]
pub(super) struct Pass {
    hash: TokenHash,
    kind: Kind,
    holder: Holder,
    service: Service,
    ends: Instant,
}

#[derive(Clone)]
enum Holder {
    Present(Principal),
    /// From before a restart. The fingerprint tells which of the user's credentials it stands on.
    Saved {
        user: String,
        fingerprint: String,
    },
}

impl Holder {
    fn user(&self) -> Option<&str> {
        match self {
            Self::Present(principal) => principal.user(),
            Self::Saved { user, .. } => Some(user),
        }
    }

    /// `None` if the credential has been withdrawn or replaced since it was saved.
    fn principal(&self, Connection { service, peer, access, .. }: &Connection) -> Result<Option<Principal>> {
        match self {
            Self::Present(principal) => Ok(Some(principal.clone())),
            Self::Saved { user, fingerprint } => {
                let principal =
                    access.resume(Origin { service: *service, peer: *peer }, user, fingerprint)?;
                Ok(Some(principal).filter(|principal| principal.fingerprint() == *fingerprint))
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Passes(Mutex<VecDeque<Pass>>);

impl Passes {
    pub fn restore(control: &dyn Control) -> Self {
        Self(saved::read(&control.saved_logins()).into())
    }

    /// Under the lock, so that an older list cannot replace a newer one.
    fn save(&self, control: &dyn Control) {
        long_work_if(true, || control.save_logins(&saved::write(&self.0.lock())));
    }

    fn issue(&self, kind: Kind, caller: Caller) -> Result<Issued> {
        let token = new_token().map_err(ApiError::internal)?;
        let life = kind.life();
        let Caller { principal, connection: Connection { service, .. } } = caller;
        let mut passes = self.0.lock();
        let own: Vec<_> =
            (0..passes.len()).filter(|&at| passes[at].holder.user() == principal.user()).collect();
        if own.len() >= MAX_PER_USER {
            passes.remove(own[0]);
        }
        passes.push_back(Pass {
            hash: TokenHash::of(&token),
            kind,
            holder: Holder::Present(principal),
            service,
            ends: Instant::now() + life,
        });
        Ok(Issued { token, life_seconds: life.as_secs() })
    }

    /// A ticket is found only for opening a session, and only once.
    fn present(&self, token: &str, service: Service, opens_session: bool) -> Option<Pass> {
        let (hash, now, mut passes) = (TokenHash::of(token), Instant::now(), self.0.lock());
        passes.retain(|pass| pass.ends > now);
        let at = passes.iter().position(|pass| pass.hash == hash && pass.service == service)?;
        match passes[at].kind {
            Kind::Session => Some(passes[at].clone()),
            Kind::Ticket if opens_session => passes.remove(at),
            Kind::Ticket => None,
        }
    }
}

/// Lets a request through if it has a pass of the console's, or else an ordinary credential.
pub(super) async fn authenticate(
    State(admin): State<Admin>,
    request: Request,
    next: Next,
) -> Result<Response> {
    let (mut head, body) = request.into_parts();
    let token =
        head.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    let opens_session = head.method == axum::http::Method::POST && head.uri.path() == SESSION_PATH;
    let mut presented = None;
    if let Some((token, connection)) = token.zip(head.extensions.get::<Connection>()) {
        let pass = match admin.passes.present(token, connection.service, opens_session) {
            None => shared::present(&admin.broker, token, connection, opens_session).await?,
            own => own,
        };
        presented = pass.map(|pass| (pass, connection.clone()));
    }
    if let Some((pass, connection)) = presented
        && let Some(principal) = pass.holder.principal(&connection)?
    {
        head.extensions.insert(Caller { principal, connection });
        head.extensions.insert(pass);
    }
    Caller::from_request_parts(&mut head, &admin).await?;
    Ok(next.run(Request::from_parts(head, body)).await)
}

#[derive(Serialize, ToSchema)]
pub(super) struct Issued {
    token: String,
    life_seconds: u64,
}

async fn issue(admin: &Admin, operator: Operator, request: Request, kind: Kind) -> Result<Json<Issued>> {
    operator.channels(None)?;
    if request.extensions().get::<Pass>().is_some_and(|pass| pass.kind == Kind::Session) {
        return Err(ApiError::new(Code::Forbidden, "a console session cannot make another"));
    }
    let shared = shared::issue(&admin.broker, kind, &operator.caller).await;
    shared.map_or_else(|| admin.passes.issue(kind, operator.caller), Ok).map(Json)
}

/// Makes a ticket for the link `/#login=TOKEN`, which logs one browser in as the caller.
#[utoipa::path(post, path = "/v1/console/ticket", operation_id = "issue_console_ticket",
    responses((status = 200, body = Issued)))]
pub(super) async fn ticket(
    State(admin): State<Admin>,
    operator: Operator,
    request: Request,
) -> Result<Json<Issued>> {
    issue(&admin, operator, request, Kind::Ticket).await
}

/// Exchanges a ticket or an ordinary credential for a bearer token that lasts 12 hours.
#[utoipa::path(post, path = "/v1/console/session", operation_id = "open_console_session",
    responses((status = 200, body = Issued)))]
pub(super) async fn open(
    State(admin): State<Admin>,
    operator: Operator,
    request: Request,
) -> Result<Json<Issued>> {
    let caller = operator.caller.clone();
    issue(&admin, operator, request, Kind::Session).await.inspect(|_| {
        admin.passes.save(&*admin.control);
        tracing::info!(user = caller.principal.user(), from = %caller.connection.peer, "console login");
    })
}

/// Ends the console session whose token this request bears.
#[utoipa::path(delete, path = "/v1/console/session", operation_id = "close_console_session",
    responses((status = 204)))]
pub(super) async fn close(
    State(admin): State<Admin>,
    operator: Operator,
    request: Request,
) -> Result<StatusCode> {
    match request.extensions().get::<Pass>().cloned() {
        Some(own) => {
            admin.passes.0.lock().retain(|pass| pass.hash != own.hash);
            admin.passes.save(&*admin.control);
            shared::end(&admin.broker, &own.hash).await?;
        }
        None => drop(operator.channels(None)?),
    }
    Ok(StatusCode::NO_CONTENT)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::access::Credential;

    async fn issue(passes: &Passes, kind: Kind) -> String {
        let connection = Connection::for_test(Service::Http);
        let principal = connection.login(Credential::None).await.unwrap();
        passes.issue(kind, Caller { principal, connection }).unwrap().token
    }

    #[tokio::test(start_paused = true)]
    async fn passes_end_with_their_time_and_tickets_with_their_use() {
        let passes = Passes::default();
        let opens = |token: &str| passes.present(token, Service::Http, true).is_some();
        let (used, late) = (issue(&passes, Kind::Ticket).await, issue(&passes, Kind::Ticket).await);
        let session = issue(&passes, Kind::Session).await;
        assert!(passes.present(&used, Service::Http, false).is_none());
        assert!(passes.present(&session, Service::Https, false).is_none());
        assert_eq!([opens(&used), opens(&used)], [true, false]);
        tokio::time::advance(TICKET_LIFE).await;
        assert_eq!([opens(&late), opens(&session)], [false, true]);
        tokio::time::advance(SESSION_LIFE).await;
        assert!(!opens(&session));
    }

    #[tokio::test]
    async fn one_user_has_only_so_many() {
        let passes = Passes::default();
        let first = issue(&passes, Kind::Session).await;
        for _ in 0..MAX_PER_USER {
            issue(&passes, Kind::Session).await;
        }
        assert_eq!(passes.0.lock().len(), MAX_PER_USER);
        assert!(passes.present(&first, Service::Http, false).is_none());
    }
}
