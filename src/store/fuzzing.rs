//! Opens the stored formats to the fuzzer.

use std::sync::Arc;

use futures_util::TryStreamExt;

use super::embedded::fuzzing::journal;
use super::format::key::{self, Part, Place, Table};
use super::format::{self, Field};
use super::memory::Memory;
use super::rows::{Row, Rows};
use super::{Result, Store, backup, identity_row, transfer};
use crate::model::{
    AdminRecord, ChannelRecord, DeadLetter, DocumentType, Event, FilterRecord, Group, Marks, PAGE_POSITIONS,
    Progress, ProxyRecord,
};

/// Stands between the parts of an input. Unlike a length, it stays right when a part grows.
pub(crate) const SEPARATOR: &[u8; 4] = b"\n--\n";

/// `r` and rows, each the length of its key, its key and its fields; `b` and a backup; or `j` and the steps
/// and the large values of each frame of a journal. Gives the events that it found.
pub(crate) async fn run(data: &[u8]) -> Vec<Event> {
    match data {
        [b'r', rows @ ..] => return check_rows(parts(rows).filter_map(sealed).collect()).await,
        [b'b', bytes @ ..] => drop(restore(bytes).await),
        [b'j', frames @ ..] => journal(&parts(frames).collect::<Vec<_>>()),
        _ => {}
    }
    Vec::new()
}

fn parts(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = Some(bytes);
    std::iter::from_fn(move || {
        let bytes = rest?;
        let end = bytes.array_windows().position(|window| window == SEPARATOR);
        rest = end.map(|end| &bytes[end + SEPARATOR.len()..]);
        Some(&bytes[..end.unwrap_or(bytes.len())])
    })
}

fn sealed(part: &[u8]) -> Option<Row> {
    let (length, rest) = part.split_first()?;
    let (key, fields) = rest.split_at_checked((*length).into())?;
    Some(format::seal_with(key.into(), format::VERSION, fields.len(), |out| out.extend_from_slice(fields)))
}

async fn check_rows(rows: Vec<Row>) -> Vec<Event> {
    rows.iter().for_each(is_written_as_it_is_read);
    let memory = Memory::new(rows.iter().cloned().chain([identity_row(&[0; 16])]));
    let Ok(store) = Store::over(Arc::new(memory), None).await else { return Vec::new() };
    let (_, problems) = store.check(drop).await.unwrap();
    let mut events = Vec::new();
    let loaded = load(&store, &rows, &mut events).await;
    if problems.is_empty() {
        assert_eq!(loaded, Ok(()), "a store that passes its check loads");
        let backup = store.backup().try_collect::<Vec<_>>().await.unwrap().concat();
        let everything = store.rows.read(key::everything(), usize::MAX).await;
        assert_eq!(restore(&backup).await, everything);
    }
    events
}

async fn load(store: &Store, rows: &[Row], events: &mut Vec<Event>) -> Result<()> {
    for row in rows {
        match key::parse(&row.key) {
            Some(Place::Channel(id, Part::Channel, _)) => drop(store.load_channel(id).await?),
            Some(Place::Channel(id, Part::Index, from)) => drop(store.load_index(id, from, 2).await?),
            Some(Place::Channel(id, Part::Events, position)) => {
                let page = store.load_page(id, position / PAGE_POSITIONS).await?;
                events.extend(page.into_iter().map(|stored| stored.event));
            }
            _ => {}
        }
    }
    store.next_channel_id().await?;
    store.groups().await?;
    store.document_types().await?;
    store.entries(Table::Naming).await.map(drop)
}

fn is_written_as_it_is_read(row: &Row) {
    fn check<T: Field + PartialEq + std::fmt::Debug>(row: &Row) {
        if let Ok(value) = format::unseal::<T>(row) {
            assert_eq!(format::unseal(&format::seal(row.key.clone(), &value)), Ok(value));
        }
    }
    match key::parse(&row.key) {
        Some(Place::Channel(_, Part::Channel, _)) => check::<ChannelRecord>(row),
        Some(Place::Channel(_, Part::Admins, _)) => check::<AdminRecord>(row),
        Some(Place::Channel(_, Part::Proxies, _)) => check::<ProxyRecord>(row),
        Some(Place::Channel(_, Part::Filters, _)) => check::<FilterRecord>(row),
        Some(Place::Channel(_, Part::Progress, _)) => check::<Progress>(row),
        Some(Place::Channel(_, Part::Marks, _)) => check::<Marks>(row),
        Some(Place::Channel(_, Part::DeadLetters, _)) => check::<DeadLetter>(row),
        Some(Place::Channel(id, Part::Events, _)) => check_chunk(id, row),
        Some(Place::Service(Table::Groups)) => check::<Group>(row),
        Some(Place::Service(Table::DocumentTypes)) => check::<DocumentType>(row),
        _ => {}
    }
}

fn check_chunk(channel: crate::model::ChannelId, row: &Row) {
    let (mut events, mut again) = (Vec::new(), Vec::new());
    if format::read_events(row, &mut events).is_ok() {
        let [index, rewritten] = format::chunk_rows(channel, &events).expect("a chunk has events");
        format::read_index(&index).expect("a written index is readable");
        format::read_events(&rewritten, &mut again).expect("a written chunk is readable");
        assert_eq!(format!("{again:?}"), format!("{events:?}"));
    }
}

async fn restore(bytes: &[u8]) -> Result<Vec<Row>> {
    let target = Memory::new([]);
    transfer::write_all(&target, None, backup::read(bytes).await?, drop).await?;
    target.read(key::everything(), usize::MAX).await
}
