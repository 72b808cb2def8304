//! The console's logins, which hold on every node.

use std::time::SystemTime;

use super::Directory;
use crate::store::Result;

/// It holds nothing that would let a reader of the database log in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SharedPass {
    /// Of its token.
    pub hash: String,
    pub is_ticket: bool,
    pub user: String,
    /// Tells which of the user's credentials it stands on.
    pub fingerprint: String,
    pub service: String,
    /// The node that made it.
    pub issuer: String,
    pub ends: SystemTime,
}

impl Directory {
    pub(super) async fn passes(&self) -> Result<Vec<SharedPass>> {
        let sql = "SELECT hash, is_ticket, holder, fingerprint, service, issuer, ends FROM cosnotify_passes";
        let read = |row: &tokio_postgres::Row| {
            Ok(SharedPass {
                hash: row.try_get(0)?,
                is_ticket: row.try_get(1)?,
                user: row.try_get(2)?,
                fingerprint: row.try_get(3)?,
                service: row.try_get(4)?,
                issuer: row.try_get(5)?,
                ends: row.try_get(6)?,
            })
        };
        self.link.query(sql, &[]).await?.iter().map(read).collect()
    }

    /// The user's oldest give way, so that it has no more than `most`.
    pub async fn add_pass(&self, pass: &SharedPass, most: usize) -> Result<()> {
        let SharedPass { hash, is_ticket, user, fingerprint, service, issuer, ends } = pass;
        let sql = "WITH ended AS (DELETE FROM cosnotify_passes WHERE ends < now() OR hash IN
                (SELECT hash FROM cosnotify_passes WHERE holder = $3 AND ends >= now()
                 ORDER BY issued DESC OFFSET $8))
            INSERT INTO cosnotify_passes VALUES ($1, $2, $3, $4, $5, $6, $7)";
        let kept = most as i64 - 1;
        self.affects(sql, &[hash, is_ticket, user, fingerprint, service, issuer, ends, &kept]).await.map(drop)
    }

    /// False if it had ended already.
    pub async fn end_pass(&self, hash: &str) -> Result<bool> {
        self.affects("DELETE FROM cosnotify_passes WHERE hash = $1 RETURNING true", &[&hash]).await
    }

    pub async fn end_passes(&self, issuer: &str, user: &str) -> Result<()> {
        let sql = "DELETE FROM cosnotify_passes WHERE issuer = $1 AND holder = $2";
        self.affects(sql, &[&issuer, &user]).await.map(drop)
    }
}
