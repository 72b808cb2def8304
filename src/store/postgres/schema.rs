//! Creates the tables, and brings those of an older version up to date.

use tokio_postgres::Client;

use crate::store::{Result, StoreError};

/// Step `n` leads from version `n` to the next, and sets that version. Released steps never change.
const MIGRATIONS: &[&str] = &[include_str!("schema_1.sql"), include_str!("schema_2.sql")];

/// The advisory lock under which nodes that start together take turns: "cosnotif" in ASCII.
const LOCK: i64 = 0x636f_736e_6f74_6966;

/// Whether the database has the tables. It refuses those of a newer version.
pub(super) async fn exists(client: &Client) -> Result<bool> {
    Ok(version(client).await? > 0)
}

/// Readies the database for a writer.
pub(super) async fn prepare(client: &Client) -> Result<()> {
    migrate(client).await?;
    if client.query_one("SELECT current_setting('fsync') = 'off'", &[]).await?.try_get(0)? {
        tracing::warn!("the database runs with fsync off, so a loss of power can lose accepted events");
    }
    let forget_dead_writers = "DELETE FROM cosnotify_writers WHERE written < now() - interval '30 days';
        DELETE FROM cosnotify_parts WHERE written < now() - interval '1 day'";
    Ok(client.batch_execute(forget_dead_writers).await?)
}

async fn migrate(client: &Client) -> Result<()> {
    if version(client).await? == MIGRATIONS.len() {
        return Ok(());
    }
    client.execute("SELECT pg_advisory_lock($1)", &[&LOCK]).await?;
    // The statements of one batch are one transaction.
    client.batch_execute(&MIGRATIONS[version(client).await?..].concat()).await?;
    client.execute("SELECT pg_advisory_unlock($1)", &[&LOCK]).await?;
    Ok(())
}

async fn version(client: &Client) -> Result<usize> {
    // Unlike a lookup by name, this does not go through a cache that predates another node's migration.
    let find = "SELECT FROM pg_tables WHERE tablename = 'cosnotify_state' AND schemaname = ANY (current_schemas(false))";
    if client.query(find, &[]).await?.is_empty() {
        return Ok(0);
    }
    let version: i32 = client.query_one("SELECT version FROM cosnotify_state", &[]).await?.try_get(0)?;
    usize::try_from(version).ok().filter(|&version| version <= MIGRATIONS.len()).ok_or_else(|| {
        let known = MIGRATIONS.len();
        StoreError::NewerFormat(format!("its schema has version {version}, and this version knows {known}"))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn released_steps_never_change() {
        assert_eq!(crc32fast::hash(super::MIGRATIONS[0].as_bytes()), 0xd23689c3);
    }
}
