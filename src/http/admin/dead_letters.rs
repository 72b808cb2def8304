//! Persistent events that a consumer did not get.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::events::{HeldEvent, MAX_PAGE_BYTES};
use super::figures::timestamp;
use super::names::{client_id, find_client, with_hint};
use super::operator::{Resource, Result};
use super::page::{Page, Paging, check_choice};
use crate::broker::{Channel, Error, Inspection, Recipient, Replayed};
use crate::http::error::ApiError;
use crate::http::request::{JsonBody, Path, Query};
use crate::model::{DeadLetter, DropReason, Side};

const MAX_IDS: usize = 1_000;

#[derive(Serialize, ToSchema)]
pub(super) struct LetterView {
    id: u64,
    at: String,
    reason: &'static str,
    /// The consumer that missed it.
    client: String,
    client_name: Option<String>,
    #[serde(flatten)]
    held: Option<HeldEvent>,
}

impl LetterView {
    fn of(letter: DeadLetter, held: Option<HeldEvent>) -> Self {
        let DeadLetter { id, reason, at, admin, proxy, name: client_name, .. } = letter;
        let client = client_id(Side::Consumer, admin, proxy);
        Self { id, at: timestamp(at), reason: reason.name(), client, client_name, held }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Selection {
    /// The id or name of the consumer that missed them.
    client: Option<String>,
    reason: Option<String>,
    /// With `false` the events are left out, and the right to observe is enough.
    contents: Option<bool>,
}

impl Selection {
    fn includes(&self, letter: &DeadLetter) -> bool {
        let is_for = |key: &String| {
            letter.name.as_ref() == Some(key) || *key == client_id(Side::Consumer, letter.admin, letter.proxy)
        };
        self.reason.as_ref().is_none_or(|reason| reason == letter.reason.name())
            && self.client.as_ref().is_none_or(is_for)
    }
}

/// A channel's dead letters, the oldest first.
#[utoipa::path(get, path = "/v1/channels/{channel}/dead-letters", operation_id = "list_dead_letters",
    params(Selection, Paging), responses((status = 200, body = Page<LetterView>)))]
pub(super) async fn list(
    resource: Resource,
    Query(selection): Query<Selection>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<LetterView>>> {
    let with_contents = selection.contents.unwrap_or(true);
    if with_contents {
        resource.check_reads_events()?;
    }
    check_choice("reason", selection.reason.as_deref(), &DropReason::ALL.map(DropReason::name))?;
    let (total, letters) = resource.channel.inspect(|view| {
        let from = |id| view.dead_letter_records(id).filter(|record| selection.includes(record));
        let letters = from(paging.start()).flat_map(|record| record.each(paging.start()));
        (from(0).map(DeadLetter::count).sum(), letters.take(paging.limit() + 1).collect::<Vec<_>>())
    });
    let (mut page, mut bytes, mut read) = (Page { items: Vec::new(), total, next: None }, 0, Vec::new());
    for letter in letters {
        if page.items.len() == paging.limit() || bytes > MAX_PAGE_BYTES {
            page.next = Some(letter.id);
            break;
        }
        let held = if with_contents {
            HeldEvent::at(&resource.channel, letter.position, &mut read).await?
        } else {
            None
        };
        bytes += held.as_ref().map_or(0, |held| held.event.bytes);
        page.items.push(LetterView::of(letter, held));
    }
    Ok(Json(page))
}

/// The letters that one consumer missed for one reason.
#[derive(Serialize, ToSchema)]
pub(super) struct LetterCount {
    client: String,
    client_name: Option<String>,
    reason: &'static str,
    letters: u64,
}

/// How many dead letters there are for each consumer and reason, the most first.
#[utoipa::path(get, path = "/v1/channels/{channel}/dead-letters/counts", operation_id = "list_dead_letter_counts",
    params(Paging), responses((status = 200, body = Page<LetterCount>)))]
pub(super) async fn count(resource: Resource, Query(paging): Query<Paging>) -> Json<Page<LetterCount>> {
    let mut counts = BTreeMap::new();
    resource.channel.inspect(|view| {
        for record in view.dead_letter_records(0) {
            let key = (record.admin, record.proxy, record.reason.name());
            counts.entry(key).or_insert_with(|| (record.name.clone(), 0)).1 += record.count();
        }
    });
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, (_, letters))| Reverse(*letters));
    Json(paging.of(counts, |((admin, proxy, reason), (client_name, letters))| {
        Some(LetterCount { client: client_id(Side::Consumer, admin, proxy), client_name, reason, letters })
    }))
}

pub(super) fn find(view: Inspection<'_>, id: u64) -> Result<DeadLetter> {
    view.dead_letter(id).ok_or_else(|| with_hint(Error::NoSuchDeadLetter(id).into(), "dead-letter list"))
}

#[derive(Deserialize)]
pub(super) struct Which {
    id: u64,
}

/// One dead letter.
#[utoipa::path(get, path = "/v1/channels/{channel}/dead-letters/{id}", operation_id = "show_dead_letter",
    responses((status = 200, body = LetterView)))]
pub(super) async fn show(resource: Resource, Path(Which { id }): Path<Which>) -> Result<Json<LetterView>> {
    resource.check_reads_events()?;
    let letter = resource.channel.inspect(|view| find(view, id))?;
    let held = HeldEvent::at(&resource.channel, letter.position, &mut Vec::new()).await?;
    Ok(Json(LetterView::of(letter, held)))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Letters {
    /// At most 1,000. If one is not there, nothing is done.
    ids: Vec<u64>,
    /// For a replay: the consumer that is to get them, in place of the one that missed them.
    to: Option<String>,
    /// For a replay: they go to every consumer whose filters pass them, also to those that have had them.
    #[serde(default)]
    to_everybody: bool,
}

impl Letters {
    fn check(&self, channel: &Channel) -> Result<()> {
        if self.ids.len() > MAX_IDS {
            return Err(ApiError::bad_request(format!("one request takes at most {MAX_IDS} dead letters")));
        }
        channel.inspect(|view| self.ids.iter().try_for_each(|&id| find(view, id).map(drop)))
    }

    fn summary(&self) -> String {
        let ids: Vec<_> = self.ids.iter().map(u64::to_string).collect();
        let to = self.to.as_deref().or(self.to_everybody.then_some("everybody"));
        to.iter().fold(ids.join(","), |ids, to| format!("to {to}: {ids}"))
    }
}

/// What became of the letters. All but the replayed ones are kept.
#[derive(Serialize, ToSchema)]
pub(super) struct ReplayOutcome {
    replayed: u64,
    /// Their consumer is gone, and no other has its client id.
    no_consumer: u64,
    /// They would have pushed other events out of a queue, or off the disk.
    no_room: u64,
    /// Their events are no longer in the store.
    unreadable: u64,
}

/// Sends dead letters again, in the order given, and forgets each once it is stored. Each goes to the consumer
/// that missed it, or to the one that has its client id now.
#[utoipa::path(post, path = "/v1/channels/{channel}/dead-letters/replay", operation_id = "replay_dead_letters",
    request_body = Letters, responses((status = 200, body = ReplayOutcome)))]
pub(super) async fn replay(
    resource: Resource,
    JsonBody(letters): JsonBody<Letters>,
) -> Result<Json<ReplayOutcome>> {
    let channel = &resource.channel;
    let change = async {
        letters.check(channel)?;
        let to = match (letters.to.as_deref(), letters.to_everybody) {
            (Some(_), true) => return Err(ApiError::bad_request("give `to` or `to_everybody`, not both")),
            (Some(key), false) => Recipient::Consumer(find_client(channel, key)?.uid),
            (None, true) => Recipient::Everybody,
            (None, false) => Recipient::Addressee,
        };
        match channel.replay(&letters.ids, to).await {
            Err(Error::NotConnected) => {
                Err(ApiError::bad_request("only a connected consumer can be sent them"))
            }
            outcome => Ok(outcome?),
        }
    };
    let Replayed { replayed, no_consumer, no_room, unreadable } =
        resource.change("replay_dead_letters", letters.summary(), change).await?;
    Ok(Json(ReplayOutcome { replayed, no_consumer, no_room, unreadable }))
}

/// Forgets dead letters for good.
#[utoipa::path(post, path = "/v1/channels/{channel}/dead-letters/discard",
    operation_id = "discard_dead_letters", request_body = Letters, responses((status = 204)))]
pub(super) async fn discard(resource: Resource, JsonBody(letters): JsonBody<Letters>) -> Result<StatusCode> {
    let change = async {
        if letters.to.is_some() || letters.to_everybody {
            return Err(ApiError::bad_request("only a replay takes `to` or `to_everybody`"));
        }
        letters.check(&resource.channel)?;
        Ok(resource.channel.administer().discard_dead_letters(&letters.ids).await?)
    };
    resource.change("discard_dead_letters", letters.summary(), change).await.map(|()| StatusCode::NO_CONTENT)
}
