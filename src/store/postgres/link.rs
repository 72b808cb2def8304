//! One connection to the database, which is made again whenever it has failed.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::{Mutex, Notify};
use tokio::time::timeout;
use tokio_postgres::types::ToSql;
use tokio_postgres::{AsyncMessage, Client, Row, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;

use super::error::was_rolled_back;
use super::url::PostgresUrl;
use crate::store::{Result, StoreError};

/// How long reaching a host and logging in may take, over all the hosts of the URL.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(15);

/// An acknowledgement must mean a flush, and the functions rely on seeing others' commits at once.
const SESSION_SETTINGS: &str = "
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
    SET default_transaction_isolation = 'read committed'";

pub(super) type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

/// Makes connections to one database.
#[derive(Clone)]
pub(super) struct Connector {
    url: PostgresUrl,
    tls: MakeRustlsConnect,
}

pub(super) struct Connection {
    pub client: Client,
    statements: HashMap<&'static str, Statement>,
    _driver: AbortOnDropHandle<()>,
}

impl Connector {
    pub fn new(url: &PostgresUrl) -> Result<Self> {
        Ok(Self { url: url.clone(), tls: MakeRustlsConnect::new(url.tls()?.config()) })
    }

    /// `changes` is woken whenever the directory or the catalog changes.
    pub async fn connect(&self, changes: Option<Arc<Notify>>) -> Result<Connection> {
        let login = async {
            let (client, mut socket) = self.url.config.connect(self.tls.clone()).await?;
            let listen = if changes.is_some() { "LISTEN cosnotify" } else { "" };
            let driver = AbortOnDropHandle::new(tokio::spawn(async move {
                while let Some(Ok(message)) = poll_fn(|context| socket.poll_message(context)).await {
                    if let (AsyncMessage::Notification(_), Some(changes)) = (message, &changes) {
                        changes.notify_one();
                    }
                }
            }));
            client.batch_execute(&format!("{SESSION_SETTINGS}; {listen}")).await?;
            Ok(Connection { client, statements: HashMap::default(), _driver: driver })
        };
        timeout(LOGIN_TIMEOUT, login).await.unwrap_or_else(|_| Err(no_answer()))
    }
}

/// Why a statement gave no rows.
pub(super) struct Failed {
    pub error: StoreError,
    /// It was sent, and may have taken effect.
    pub in_doubt: bool,
}

impl From<Failed> for StoreError {
    fn from(failed: Failed) -> Self {
        failed.error
    }
}

/// Runs one statement at a time.
pub(super) struct Link {
    connector: Connector,
    patience: Duration,
    changes: Option<Arc<Notify>>,
    idle: Mutex<Option<Connection>>,
}

impl Link {
    pub fn new(connector: &Connector, patience: Duration, changes: Option<Arc<Notify>>) -> Self {
        Self { connector: connector.clone(), patience, changes, idle: Mutex::new(None) }
    }

    pub async fn query(&self, sql: &'static str, parameters: Parameters<'_>) -> Result<Vec<Row>, Failed> {
        let mut idle = self.idle.lock().await;
        // Taken out, so that a connection whose statement is abandoned is not used again.
        let ready = self.prepare(idle.take(), sql).await;
        let (connection, statement) = ready.map_err(|error| Failed { error, in_doubt: false })?;
        match timeout(self.patience, connection.client.query(&statement, parameters)).await {
            Ok(Ok(rows)) => {
                *idle = Some(connection);
                Ok(rows)
            }
            Ok(Err(error)) => Err(Failed { in_doubt: !was_rolled_back(&error), error: error.into() }),
            Err(_) => Err(Failed { error: no_answer(), in_doubt: true }),
        }
    }

    async fn prepare(&self, idle: Option<Connection>, sql: &'static str) -> Result<(Connection, Statement)> {
        let mut connection = match idle.filter(|connection| !connection.client.is_closed()) {
            Some(connection) => connection,
            None => self.connector.connect(self.changes.clone()).await?,
        };
        if !connection.statements.contains_key(sql) {
            let prepared = timeout(self.patience, connection.client.prepare(sql)).await;
            connection.statements.insert(sql, prepared.map_err(|_| no_answer())??);
        }
        let statement = connection.statements[sql].clone();
        Ok((connection, statement))
    }
}

fn no_answer() -> StoreError {
    StoreError::Unavailable("the database did not answer in time".into())
}
