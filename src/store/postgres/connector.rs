//! Finds the right server among the hosts of a URL, and logs in there.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::SystemTime;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;
use tokio_postgres::config::SslMode;
use tokio_postgres::types::Type;
use tokio_postgres::{AsyncMessage, Client};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;
use tracing::warn;

use super::error::{login_failure, no_answer};
use super::random_id;
use super::url::{Host, PostgresUrl, Target};
use crate::store::{Result, StoreError};

/// The tables are made with syntax that came with this version.
const OLDEST_VERSION: i32 = 11;
const MAX_ABANDONED: usize = 64;

/// Makes connections to one database.
pub(super) struct Connector {
    url: PostgresUrl,
    tls: MakeRustlsConnect,
    targets: &'static [Target],
    /// The host that served last, which is tried first.
    preferred: AtomicUsize,
    /// When the server that served last was started. That tells servers apart even behind one address.
    server: watch::Sender<SystemTime>,
    /// The sessions whose backends are yet to be terminated.
    abandoned: Mutex<VecDeque<i64>>,
}

pub(super) struct Connection {
    pub client: Client,
    /// Set when the server stops waiting for a synchronous standby. It then reports success all the same.
    pub unreplicated: Arc<AtomicBool>,
    server: SystemTime,
    /// The key of an advisory lock that marks its backend. A pid would not do, since a pooler reuses backends.
    session: i64,
    _driver: AbortOnDropHandle<()>,
}

impl Connector {
    pub fn for_writing(url: &PostgresUrl) -> Result<Arc<Self>> {
        if matches!(url.0.targets, [Target::ReadOnly | Target::Standby]) {
            let cause = "this needs to write, and target_session_attrs rules that out; make it read-write";
            return Err(StoreError::Unusable(cause.into()));
        }
        Self::new(url, &[Target::ReadWrite])
    }

    pub fn for_reading(url: &PostgresUrl) -> Result<Arc<Self>> {
        Self::new(url, url.0.targets)
    }

    fn new(url: &PostgresUrl, targets: &'static [Target]) -> Result<Arc<Self>> {
        let tls = url.0.tls.load().map_err(|error| StoreError::Unusable(error.to_string()))?;
        let server = watch::Sender::new(SystemTime::UNIX_EPOCH);
        Ok(Arc::new(Self {
            url: url.clone(),
            tls,
            targets,
            preferred: 0.into(),
            server,
            abandoned: Mutex::default(),
        }))
    }

    /// `changes` is woken whenever the directory or the catalog changes.
    pub async fn connect(&self, changes: Option<&Arc<Notify>>) -> Result<Connection> {
        let (hosts, first) = (&self.url.0.hosts, self.preferred.load(Ordering::Relaxed));
        let mut failures = Vec::new();
        for &target in self.targets {
            failures.clear();
            for place in (first..hosts.len()).chain(0..first) {
                match self.try_host(&hosts[place], target, changes).await {
                    Ok(connection) => {
                        self.preferred.store(place, Ordering::Relaxed);
                        self.server.send_replace(connection.server);
                        return Ok(connection);
                    }
                    Err(error) if hosts.len() > 1 => failures.push(error.at(&hosts[place])),
                    Err(error) => failures.push(error),
                }
            }
        }
        Err(combine(&failures))
    }

    /// Whether another server has taken the place of this connection's.
    pub fn is_superseded(&self, connection: &Connection) -> bool {
        *self.server.borrow() != connection.server
    }

    /// Resolves once [`Self::is_superseded`], so that nothing goes on waiting for a frozen primary.
    pub async fn superseded(&self, connection: &Connection) {
        self.server.subscribe().wait_for(|&server| server != connection.server).await.ok();
    }

    /// Closes a connection whose statement may still run. A backend that waits for a lock or a standby does
    /// not notice that its client has gone, so the next connection terminates it. A cancel request would not
    /// do: the driver hangs up on it before PgBouncer has passed it on.
    pub fn abandon(self: &Arc<Self>, connection: Connection) {
        let mut abandoned = self.abandoned.lock();
        abandoned.truncate(MAX_ABANDONED - 1);
        abandoned.push_front(connection.session);
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let connector = self.clone();
            runtime.spawn(async move { drop(connector.connect(None).await) });
        }
    }

    async fn terminate_abandoned(&self, client: &Client) {
        let sessions = Vec::from(self.abandoned.lock().clone());
        if sessions.is_empty() {
            return;
        }
        let sql = "SELECT pg_terminate_backend(pid) FROM pg_locks
            WHERE locktype = 'advisory' AND objsubid = 1 AND (classid::bigint << 32) | objid::bigint = ANY ($1)";
        match client.query_typed(sql, &[(&sessions, Type::INT8_ARRAY)]).await {
            Ok(_) => self.abandoned.lock().retain(|session| !sessions.contains(session)),
            Err(error) => {
                warn!(error = %StoreError::from(error), "abandoned backends could not be terminated")
            }
        }
    }

    /// As in libpq, each of a host's addresses has the whole timeout.
    async fn try_host(
        &self,
        host: &Host,
        target: Target,
        changes: Option<&Arc<Notify>>,
    ) -> Result<Connection> {
        let patience = self.url.0.timeout;
        let addresses = if host.is_socket() || host.address.is_some() {
            vec![host.address]
        } else {
            let found = timeout(patience, tokio::net::lookup_host((host.name.as_str(), host.port))).await;
            let found = found.unwrap_or_else(|late| Err(late.into()));
            let found =
                found.map_err(|cause| StoreError::Unavailable(format!("cannot find the host: {cause}")))?;
            found.map(|address| Some(address.ip())).collect()
        };
        let mut failures = Vec::new();
        for address in addresses {
            let attempt = async {
                let mut connection = self.log_in(host, address, changes).await?;
                connection.set_up(target, changes.is_some()).await?;
                self.terminate_abandoned(&connection.client).await;
                Ok(connection)
            };
            match timeout(patience, attempt).await.unwrap_or_else(|_| Err(no_answer())) {
                Ok(connection) => return Ok(connection),
                // The server has spoken, whatever the host's other addresses say.
                Err(error @ StoreError::Unusable(_)) => return Err(error),
                Err(error) => failures.push(error),
            }
        }
        Err(combine(&failures))
    }

    async fn log_in(
        &self,
        host: &Host,
        address: Option<IpAddr>,
        changes: Option<&Arc<Notify>>,
    ) -> Result<Connection> {
        let mut config = self.url.0.config.clone();
        config.host(&host.name).port(host.port);
        address.map(|address| config.hostaddr(address));
        host.password.as_ref().map(|password| config.password(password));
        let mut failures = Vec::new();
        for &mode in if host.is_socket() { &[SslMode::Disable] } else { self.url.0.encryption } {
            let (client, mut socket) = match config.ssl_mode(mode).connect(self.tls.clone()).await {
                Ok(opened) => opened,
                Err(error) => match login_failure(error) {
                    error @ StoreError::Unavailable(_) => return Err(error),
                    error => {
                        failures.push(error);
                        continue;
                    }
                },
            };
            let (unreplicated, changes) = (Arc::<AtomicBool>::default(), changes.cloned());
            let flag = unreplicated.clone();
            let driver = tokio::spawn(async move {
                while let Some(Ok(message)) = poll_fn(|context| socket.poll_message(context)).await {
                    match (message, &changes) {
                        (AsyncMessage::Notification(_), Some(changes)) => changes.notify_one(),
                        // The warning has no code of its own, and its text may be translated.
                        (AsyncMessage::Notice(notice), _)
                            if notice.routine() == Some("SyncRepWaitForLSN") =>
                        {
                            flag.store(true, Ordering::SeqCst);
                        }
                        _ => {}
                    }
                }
            });
            let (server, _driver) = (SystemTime::UNIX_EPOCH, AbortOnDropHandle::new(driver));
            return Ok(Connection { client, unreplicated, server, session: random_id(), _driver });
        }
        Err(combine(&failures))
    }
}

impl Connection {
    async fn set_up(&mut self, target: Target, listens: bool) -> Result<()> {
        let sql = "SELECT current_setting('server_version_num')::integer / 10000, pg_postmaster_start_time(),
            pg_is_in_recovery(), current_setting('transaction_read_only') = 'on'";
        let row = self.client.query_typed_one(sql, &[]).await?;
        let (version, is_standby, is_read_only): (i32, bool, bool) =
            (row.try_get(0)?, row.try_get(2)?, row.try_get(3)?);
        if version < OLDEST_VERSION {
            let cause =
                format!("the server is PostgreSQL {version}; upgrade it to {OLDEST_VERSION} or later");
            return Err(StoreError::Unusable(cause));
        }
        let unfit = match target {
            Target::ReadWrite | Target::Primary if is_standby => Some("the server is a standby"),
            Target::ReadWrite if is_read_only => Some("the session is read-only"),
            Target::ReadOnly if !is_read_only => Some("the session is not read-only"),
            Target::Standby if !is_standby => Some("the server is not a standby"),
            _ => None,
        };
        if let Some(cause) = unfit {
            return Err(StoreError::Unavailable(cause.into()));
        }
        self.server = row.try_get(1)?;
        // The functions rely on seeing others' commits at once, and `unreplicated` on getting warnings.
        let listen = if listens { "LISTEN cosnotify" } else { "" };
        let settings = format!(
            "SET default_transaction_isolation = 'read committed'; SET client_min_messages = warning;
            SELECT pg_advisory_lock({}); {listen}",
            self.session
        );
        Ok(self.client.batch_execute(&settings).await?)
    }
}

/// All the causes in one error. Waiting may help if it may help with any of them.
fn combine(failures: &[StoreError]) -> StoreError {
    let mut causes: Vec<_> = failures.iter().map(StoreError::cause).collect();
    causes.dedup();
    match failures.iter().any(|failure| matches!(failure, StoreError::Unavailable(_))) {
        true => StoreError::Unavailable(causes.join("; ")),
        false => StoreError::Unusable(causes.join("; ")),
    }
}
