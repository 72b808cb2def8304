//! One connection to the database, which is made again whenever it has failed.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::{Mutex, Notify};
use tokio::time::sleep;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Row, Statement};

use super::connector::{Connection, Connector};
use super::error::{no_answer, was_rolled_back};
use crate::store::{Result, StoreError};

pub(super) type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];
type Statements = HashMap<&'static str, Statement>;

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

/// A connection at work. Unless it is taken back, it is closed and its backend is terminated.
pub(super) struct ActiveConnection<'a> {
    connector: &'a Arc<Connector>,
    connection: Option<Connection>,
}

impl<'a> ActiveConnection<'a> {
    pub async fn connect(connector: &'a Arc<Connector>) -> Result<Self> {
        Ok(Self { connector, connection: Some(connector.connect(None).await?) })
    }

    fn connection(&self) -> &Connection {
        self.connection.as_ref().expect("it is there until the end")
    }

    pub fn client(&self) -> &Client {
        &self.connection().client
    }

    /// Waits for an answer, unless time runs out or another server takes over.
    pub async fn within<T>(&self, patience: Duration, answer: impl Future<Output = T>) -> Result<T> {
        tokio::select! {
            biased;
            answer = answer => Ok(answer),
            () = self.connector.superseded(self.connection()) => {
                Err(StoreError::Unavailable("another server has taken over".into()))
            }
            () = sleep(patience) => Err(no_answer()),
        }
    }

    pub fn finish(mut self) -> Option<Connection> {
        self.connection.take()
    }
}

impl Drop for ActiveConnection<'_> {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take() {
            self.connector.abandon(connection);
        }
    }
}

/// Runs one statement at a time.
pub(super) struct Link {
    connector: Arc<Connector>,
    patience: Duration,
    changes: Option<Arc<Notify>>,
    idle: Mutex<Option<(Connection, Statements)>>,
}

impl Link {
    pub fn new(connector: &Arc<Connector>, patience: Duration, changes: Option<Arc<Notify>>) -> Self {
        Self { connector: connector.clone(), patience, changes, idle: Mutex::new(None) }
    }

    pub async fn query(&self, sql: &'static str, parameters: Parameters<'_>) -> Result<Vec<Row>, Failed> {
        self.query_for(Duration::ZERO, sql, parameters).await
    }

    /// For a statement that may take `longer` than others.
    pub async fn query_for(
        &self,
        longer: Duration,
        sql: &'static str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<Row>, Failed> {
        let mut idle = self.idle.lock().await;
        let ready = self.prepare(idle.take(), sql).await;
        let (active, statements) = ready.map_err(|error| Failed { error, in_doubt: false })?;
        let answer =
            active.within(self.patience + longer, active.client().query(&statements[sql], parameters)).await;
        let answer = answer.map_err(|error| Failed { error, in_doubt: true })?;
        match answer {
            Ok(_) if active.connection().unreplicated.load(Ordering::SeqCst) => {
                let error =
                    StoreError::Unavailable("the wait for a synchronous standby was cancelled".into());
                Err(Failed { error, in_doubt: true })
            }
            Ok(rows) => {
                *idle = active.finish().zip(Some(statements));
                Ok(rows)
            }
            Err(error) if was_rolled_back(&error) => {
                active.finish();
                Err(Failed { error: error.into(), in_doubt: false })
            }
            Err(error) => Err(Failed { error: error.into(), in_doubt: true }),
        }
    }

    async fn prepare(
        &self,
        idle: Option<(Connection, Statements)>,
        sql: &'static str,
    ) -> Result<(ActiveConnection<'_>, Statements)> {
        let connector = &self.connector;
        let (connection, mut statements) = match idle {
            Some((one, statements)) if !one.client.is_closed() && !connector.is_superseded(&one) => {
                (one, statements)
            }
            _ => (connector.connect(self.changes.as_ref()).await?, Statements::default()),
        };
        let active = ActiveConnection { connector, connection: Some(connection) };
        if !statements.contains_key(sql) {
            statements.insert(sql, active.within(self.patience, active.client().prepare(sql)).await??);
        }
        Ok((active, statements))
    }
}
