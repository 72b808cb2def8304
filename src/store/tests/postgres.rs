//! What only the PostgreSQL store has. `tests/cluster/run` provides the server.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_postgres::NoTls;

use super::conformance::Site;
use super::samples::{CHANNEL, assert_filled, channel, commit, events, fill, page};
use crate::model::{Node, Record};
use crate::store::{Location, Member, Missing, Run, Store, StoreError};

const LONG: Duration = Duration::from_secs(600);

fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run tests/cluster/run"))
}

fn port() -> u16 {
    setting("COSNOTIFY_TEST_POSTGRES_PORT").parse().unwrap()
}

pub struct Database(String);

impl Database {
    fn url(&self, login: &str, port: u16) -> String {
        format!("postgres://{login}@localhost:{port}/{}", self.0)
    }

    pub fn location(&self) -> Location {
        Location::parse(&self.url("postgres:hunter2", port())).unwrap()
    }

    async fn execute(&self, sql: &str) {
        let (client, socket) =
            tokio_postgres::connect(&self.url("postgres:hunter2", port()), NoTls).await.unwrap();
        tokio::spawn(socket);
        client.batch_execute(sql).await.unwrap();
    }
}

pub async fn new_database() -> Database {
    let name = format!("test_{}", getrandom::u64().unwrap());
    Database("postgres".into()).execute(&format!("CREATE DATABASE {name}")).await;
    Database(name)
}

async fn open(url: &str) -> Result<Store, StoreError> {
    Store::at(&Location::parse(url)?, Missing::Create).await
}

fn node(name: &str) -> Member {
    let node = Node { name: name.into(), addresses: [("iiop".into(), "a:1".into())].into() };
    Member { run: Run::random(), node: Arc::new(node), draining: false, certificate: None }
}

#[tokio::test]
async fn nodes_that_start_together_share_one_schema_and_secret() {
    let location = new_database().await.location();
    let stores = futures_util::future::join_all((0..4).map(|_| Store::at(&location, Missing::Create))).await;
    let secrets: Vec<_> = stores.into_iter().map(|store| store.unwrap().secret()).collect();
    assert_eq!(secrets, [secrets[0]; 4]);
}

#[tokio::test]
async fn a_deposed_owner_commits_nothing() {
    let store = Site::postgres().await.store;
    let (directory, old, new) = (store.directory().unwrap(), node("old"), node("new"));
    assert_eq!((directory.join(&old, LONG).await, directory.join(&new, LONG).await), (Ok(None), Ok(None)));
    assert!(directory.join(&node("old"), LONG).await.unwrap().is_some());
    assert_eq!(directory.register(Some("alarms"), old.run).await, Ok(Some(0)));
    assert_eq!(directory.register(Some("alarms"), new.run).await, Ok(None));
    let write = async |epoch, position| {
        let records = vec![Record::Channel(channel(0)), events(position..position + 1)];
        store.write(vec![store.encode(0, epoch, records).await]).await.unwrap().is_empty()
    };
    assert!(write(1, 0).await);
    assert_eq!(directory.depose_overdue().await, Ok(vec![]));

    directory.renew(old.run, Duration::ZERO).await.unwrap();
    assert!(directory.renew(new.run, LONG).await.unwrap().unwrap().overdue);
    assert_eq!(directory.depose_overdue().await, Ok(vec!["old".into()]));
    assert!(!write(1, 1).await);
    assert_eq!(directory.renew(old.run, LONG).await, Ok(None));
    assert_eq!(directory.register(None, old.run).await, Ok(None));

    assert_eq!(directory.assign(&[(0, 1)], new.run).await, Ok(vec![0]));
    assert_eq!(
        (directory.assign(&[(0, 1)], new.run).await, directory.unregister(0, 1).await),
        (Ok(vec![]), Ok(false))
    );
    assert_eq!([write(0, 2).await, write(1, 3).await, write(2, 4).await], [false, false, true]);
    let stored = store.load_page(0, 0).await.unwrap();
    assert_eq!(stored.iter().map(|event| event.position).collect::<Vec<_>>(), [0, 4]);
    let view = directory.view().await.unwrap();
    assert_eq!(
        (view.channels[&0].owner, view.channels[&0].epoch, view.members),
        (Some(new.run), 2, vec![new])
    );
}

/// Relays to the database. While the flag is set, the next answer is dropped along with its connection.
async fn lossy_relay() -> (u16, Arc<AtomicBool>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (relay, lose) = (listener.local_addr().unwrap().port(), Arc::new(AtomicBool::new(false)));
    let shared = lose.clone();
    tokio::spawn(async move {
        loop {
            let (mut client, lose) = (listener.accept().await.unwrap().0, shared.clone());
            let mut server = TcpStream::connect(("127.0.0.1", port())).await.unwrap();
            tokio::spawn(async move {
                let ((mut asks, mut to_client), (mut answers, mut to_server)) =
                    (client.split(), server.split());
                let answer = async {
                    let mut buffer = [0; 4096];
                    while let Ok(length @ 1..) = answers.read(&mut buffer).await
                        && !lose.swap(false, Ordering::SeqCst)
                        && to_client.write_all(&buffer[..length]).await.is_ok()
                    {}
                };
                tokio::select! { _ = tokio::io::copy(&mut asks, &mut to_server) => {}, () = answer => {} }
            });
        }
    });
    (relay, lose)
}

#[tokio::test]
async fn a_commit_whose_answer_is_lost_is_resolved() {
    let (database, (relay, lose)) = (new_database().await, lossy_relay().await);
    let store = open(&database.url("postgres:hunter2", relay)).await.unwrap();
    lose.store(true, Ordering::SeqCst);
    // The channel changes hands before the store asks again, so applying the commit anew would be fenced.
    let take_over = async {
        while lose.load(Ordering::SeqCst) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        database.execute(&format!("INSERT INTO cosnotify_channels (id) VALUES ({CHANNEL})")).await;
    };
    tokio::join!(commit(&store, CHANNEL, vec![events(0..2)]), take_over);
    assert_eq!(page(&store, 0).await, [0, 1]);
}

#[tokio::test]
async fn refusals_name_their_cause_and_not_the_password() {
    let database = new_database().await;
    database.execute(&format!("CREATE ROLE {} LOGIN PASSWORD 'hunter2'", database.0)).await;
    database.execute("REVOKE CREATE ON SCHEMA public FROM PUBLIC").await;
    let closed = TcpListener::bind("127.0.0.1:0").await.unwrap().local_addr().unwrap().port();
    let newer = new_database().await;
    Store::at(&newer.location(), Missing::Create).await.unwrap();
    newer.execute("UPDATE cosnotify_state SET version = 99").await;
    for (url, cause) in [
        (database.url("postgres:hunter22", port()), "password authentication failed"),
        (database.url(&format!("{}:hunter2", database.0), port()), "permission denied"),
        (database.url("postgres:hunter2", closed), "refused"),
        (Database("typo".into()).url("postgres:hunter2", port()), "does not exist"),
        (newer.url("postgres:hunter2", port()), "schema has version 99"),
    ] {
        let message = open(&url).await.err().unwrap().to_string();
        assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
    }
}

#[tokio::test]
async fn certificates_are_verified_when_the_url_asks() {
    let (url, ca) =
        (new_database().await.url("postgres:hunter2", port()), setting("COSNOTIFY_TEST_POSTGRES_CA"));
    let by_address = url.replace("localhost", "127.0.0.1");
    for (url, accepted) in [
        (format!("{url}?sslmode=require"), true),
        (format!("{url}?sslmode=verify-full&sslrootcert={ca}"), true),
        (format!("{url}?sslmode=verify-full"), false),
        (format!("{by_address}?sslmode=verify-ca&sslrootcert={ca}"), true),
        (format!("{by_address}?sslmode=verify-full&sslrootcert={ca}"), false),
    ] {
        let error = open(&url).await.err();
        assert_eq!(error.is_none(), accepted, "{url}: {error:?}");
    }
}

#[tokio::test]
async fn a_site_moves_to_postgres_and_back() {
    let (first, dir) = (Site::embedded().await, tempfile::TempDir::new().unwrap());
    let (database, back) = (new_database().await.location(), Location::Embedded(dir.path().into()));
    fill(&first.store).await;
    first.store.copy_to(&database, drop).await.unwrap();
    let second = Store::at(&database, Missing::Refuse).await.unwrap();
    assert_filled(&second).await;
    let (directory, node) = (second.directory().unwrap(), node("one"));
    assert_eq!(directory.view().await.unwrap().channels[&CHANNEL].name.as_deref(), Some("alarms-7"));
    directory.join(&node, LONG).await.unwrap();
    assert_eq!(directory.register(None, node.run).await, Ok(Some(10)));
    assert!(matches!(second.copy_to(&back, drop).await, Err(StoreError::InUse(_))));
    directory.leave(node.run).await.unwrap();
    second.copy_to(&back, drop).await.unwrap();
    let third = Store::at(&back, Missing::Refuse).await.unwrap();
    assert_filled(&third).await;
    assert_eq!(third.secret(), first.store.secret());
}

/// The fixture is `pg_dump --inserts --no-owner --no-privileges` of the sample store, with one node joined.
#[tokio::test]
async fn a_database_of_schema_1_opens_whole() {
    let database = new_database().await;
    let dump = std::fs::read_to_string(super::format::fixture("postgres-1.sql")).unwrap();
    // PostgreSQL 11 does not know this setting of the pg_dump that made it.
    database.execute(&dump.replace("SET default_table_access_method = heap;", "")).await;
    // A tool leaves the tables as they are, so the release that made them can still start.
    assert_filled(&Store::at(&database.location(), Missing::Refuse).await.unwrap()).await;
    database
        .execute(
            "SELECT 1 / (2 - version) FROM cosnotify_state; CREATE PUBLICATION everything FOR ALL TABLES",
        )
        .await;
    let store = Store::at(&database.location(), Missing::Create).await.unwrap();
    assert_filled(&store).await;
    let (directory, new) = (store.directory().unwrap(), node("new"));
    let view = directory.view().await.unwrap();
    assert_eq!(
        (&view.members[0].node, view.channels[&CHANNEL].owner),
        (&node("old").node, Some(view.members[0].run))
    );
    assert_eq!(view.outdated, [view.members[0].run]);
    assert_eq!(directory.depose_overdue().await, Ok(vec!["old".into()]));
    directory.join(&new, LONG).await.unwrap();
    assert_eq!(
        (directory.assign(&[(CHANNEL, 2)], new.run).await, directory.register(None, new.run).await),
        (Ok(vec![CHANNEL]), Ok(Some(10)))
    );
    assert_eq!(store.write(vec![store.encode(CHANNEL, 3, vec![events(512..513)]).await]).await, Ok(vec![]));
    assert_eq!(page(&store, 2).await, [512]);

    // The statement with which a node of that release joins. It may have its own channels, and no newer ones.
    database
        .execute("INSERT INTO cosnotify_nodes VALUES (1, 'older', '{}', false, now(), now() + '1h')")
        .await;
    let refusal = directory.assign(&[(CHANNEL, 3)], Run(1)).await.unwrap_err().to_string();
    assert!(refusal.contains("waits for a node that has been upgraded"), "{refusal}");
    let own = directory.register(None, Run(1)).await.unwrap().unwrap();
    assert_eq!(directory.assign(&[(own, 1)], Run(1)).await, Ok(vec![own]));
}

#[tokio::test]
async fn a_write_that_goes_in_parts_is_applied_whole_and_fenced_as_one() {
    use crate::store::rows::{Batch, Change, Fence, Row};
    let database = new_database().await;
    let store = Store::at(&database.location(), Missing::Create).await.unwrap();
    let batch = |channel: u8, epoch, bytes| Batch {
        fence: Some(Fence { channel: channel.into(), epoch }),
        changes: vec![Change::Put(Row { key: vec![0xfe, channel], value: vec![channel; bytes] })],
    };
    let batches = vec![batch(1, 0, 1), batch(2, 9, 65 << 20), batch(3, 0, 65 << 20), batch(4, 9, 1)];
    assert_eq!(store.rows.write(batches).await, Ok(vec![2, 4]));
    let stored = store.rows.read(vec![0xfe]..vec![0xff], 9).await.unwrap();
    assert_eq!(
        Vec::from_iter(stored.iter().map(|row| (row.key[1], row.value.len()))),
        [(1, 1), (3, 65 << 20)]
    );
    // The identity took the first number. Repeating the last step changes nothing, and gives the same answer.
    let check = "DO $$ BEGIN
        ASSERT (SELECT serial FROM cosnotify_writers) = 4 AND NOT EXISTS (SELECT FROM cosnotify_parts);
        ASSERT (SELECT cosnotify_write_parts(writer, 2, 4, '{}', '{}') FROM cosnotify_writers) = '{2,4}';
    END $$";
    database.execute(check).await;
}
