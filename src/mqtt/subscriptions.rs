//! A client's subscriptions. The channel selects events by them; these are their options.

use std::collections::BTreeMap;

use mqtt_proto::v5::{SubscribeProperties, SubscriptionOptions};
use serde::{Deserialize, Serialize};

use super::client::{Client, read_attachment, reconnect_bound, to_attachment};
use super::refusal::{Code, Refusal};
use crate::broker::{ClientRequest, Session};
use crate::filter::{Constraint, Index, Subject, is_topic_filter, topic_matches};
use crate::model::{EventType, Group, Position, Sharing, Side, Subscription};

const SHARE_PREFIX: &str = "$share/";

/// One subscription, as a durable consumer's state keeps it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Terms {
    /// With `$share/GROUP/` if it is shared.
    pub topic_filter: String,
    pub qos: u8,
    pub no_local: bool,
    pub retain_as_published: bool,
    pub id: Option<u32>,
    /// The user property `filter`.
    pub constraint: Option<String>,
    /// The retained messages, or the history, that it has yet to be sent.
    pub unread: Option<Unread>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Unread {
    /// As StartFrom is written.
    pub from: String,
    /// Where the reading goes on, once it has begun.
    pub next: Option<Position>,
    /// Events from here on come live.
    pub end: Position,
}

pub(super) fn user_property<'a>(properties: &'a SubscribeProperties, name: &str) -> Option<&'a str> {
    properties.user_properties.iter().find(|one| one.name.eq_ignore_ascii_case(name)).map(|one| &*one.value)
}

impl Terms {
    pub fn new(
        topic_filter: &str,
        options: SubscriptionOptions,
        properties: &SubscribeProperties,
    ) -> Result<Self, Refusal> {
        let constraint = user_property(properties, "filter").filter(|text| !text.trim().is_empty());
        let terms = Self {
            topic_filter: topic_filter.into(),
            qos: options.max_qos as u8,
            no_local: options.no_local,
            retain_as_published: options.retain_as_published,
            id: properties.subscription_id.map(|id| id.value()),
            constraint: constraint.map(Into::into),
            unread: None,
        };
        if !is_topic_filter(terms.topics()) {
            return Err(Code::BadTopicFilter.because("a wildcard must be a whole level"));
        }
        // Alone, so that it cannot reach out of its brackets.
        let compiled = constraint.map(|text| Constraint::compile(Vec::new(), text.into())).transpose();
        compiled.map_err(|cause| Code::BadTopicFilter.because(format_args!("filter: {cause}")))?;
        Ok(terms)
    }

    pub fn is_shared(&self) -> bool {
        self.topic_filter.starts_with(SHARE_PREFIX)
    }

    /// The topic filter, without a group.
    pub fn topics(&self) -> &str {
        let shared = self.topic_filter.strip_prefix(SHARE_PREFIX).and_then(|rest| rest.split_once('/'));
        shared.map_or(&self.topic_filter, |(_, filter)| filter)
    }

    /// What the channel knows it as. Its type is what groups allow, and what suppliers are told is wanted.
    pub fn subscription(&self) -> Subscription {
        let mut levels = self.topics().split('/');
        let [domain, name] = [(); 2].map(|()| {
            levels.next().filter(|level| !level.is_empty() && !level.contains(['+', '#', '%'])).unwrap_or("*")
        });
        let mut expression = format!("topic '{}'", self.topics().replace('\\', "\\\\").replace('\'', "\\'"));
        expression.extend(self.constraint.iter().map(|text| format!(" and ({text})")));
        Subscription { event_type: EventType::new(domain, name), expression }
    }

    /// The client id of the consumer whose sessions are this shared subscription's members.
    pub fn share_name(&self) -> String {
        let filter = &self.topic_filter;
        self.constraint.as_ref().map_or_else(|| filter.clone(), |text| format!("{filter} where {text}"))
    }

    /// Joins a shared subscription, which is made if need be.
    pub async fn join_share(&self, client: &Client) -> Result<Session, Refusal> {
        let name = self.share_name();
        let mut request = ClientRequest {
            sharing: Sharing::Unordered,
            lasting: true,
            ..client.request(Side::Consumer, &name)
        };
        request
            .qos
            .extend(client.channel.find_client(Side::Consumer, &name).is_none().then(|| reconnect_bound(0)));
        let session = client.join(request, Group::TRANSIENT, Some(&[self.subscription()])).await?;
        note_member(client, &session, client.expiry).await?;
        Ok(session)
    }
}

/// Has a shared subscription wait for its members for as long as their sessions last. 0 takes this one off.
pub(super) async fn note_member(client: &Client, share: &Session, expiry: u32) -> Result<(), Refusal> {
    let mut longest = 0;
    let noted = share.edit_attachment(|old| {
        let mut members: BTreeMap<String, u32> = read_attachment(old);
        members.insert(client.id.to_string(), expiry);
        members.retain(|_, expiry| *expiry > 0);
        longest = members.values().copied().max().unwrap_or(0);
        to_attachment(&members)
    });
    noted.await?;
    Ok(client.channel.administer().set_qos(share.proxy(), &[reconnect_bound(longest)]).await?)
}

/// A client's subscriptions, by their topic filters.
#[derive(Default)]
pub(super) struct Subscriptions {
    numbers: BTreeMap<String, u32>,
    /// The constraint is there for one that is not shared.
    by_number: BTreeMap<u32, (Terms, Option<Constraint>)>,
    /// Made when there are many.
    index: Option<Box<Index<u32>>>,
    last_number: u32,
}

impl Subscriptions {
    const INDEXED_FROM: usize = 8;

    pub fn len(&self) -> usize {
        self.by_number.len()
    }

    pub fn all(&self) -> impl Iterator<Item = &Terms> {
        self.by_number.values().map(|(terms, _)| terms)
    }

    pub fn get(&self, topic_filter: &str) -> Option<&Terms> {
        Some(&self.by_number.get(self.numbers.get(topic_filter)?)?.0)
    }

    pub fn set_unread(&mut self, topic_filter: &str, unread: Option<Unread>) {
        if let Some((terms, _)) =
            self.numbers.get(topic_filter).and_then(|number| self.by_number.get_mut(number))
        {
            terms.unread = unread;
        }
    }

    pub fn insert(&mut self, terms: Terms) {
        self.remove(&terms.topic_filter);
        self.last_number += 1;
        self.numbers.insert(terms.topic_filter.clone(), self.last_number);
        self.by_number.insert(self.last_number, (terms, None));
        let is_new = self.index.is_none() && self.len() >= Self::INDEXED_FROM;
        let mut index = if is_new { Some(self.index.insert(Box::default())) } else { self.index.as_mut() };
        for (&number, (terms, constraint)) in
            self.by_number.range_mut(if is_new { 0 } else { self.last_number }..)
        {
            if !terms.is_shared() && (index.is_some() || terms.constraint.is_some()) {
                *constraint = Constraint::compile(Vec::new(), terms.subscription().expression).ok();
                index
                    .iter_mut()
                    .zip(&*constraint)
                    .for_each(|(index, constraint)| index.add(number, constraint));
            }
        }
    }

    pub fn remove(&mut self, topic_filter: &str) -> Option<Terms> {
        let number = self.numbers.remove(topic_filter)?;
        let (terms, constraint) = self.by_number.remove(&number)?;
        self.index
            .iter_mut()
            .zip(constraint)
            .for_each(|(index, constraint)| index.subtract(number, &constraint));
        Some(terms)
    }

    /// Whether [`Self::matching`] needs more of an event than its topic.
    pub fn look_at_events(&self) -> bool {
        self.index.is_some() || self.by_number.values().any(|(_, constraint)| constraint.is_some())
    }

    /// Those that are not shared, and that want an event.
    pub fn matching(&self, topic: &str, subject: Option<&Subject<'_>>, mut found: impl FnMut(&Terms)) {
        let wants =
            |(terms, constraint): &&(Terms, Option<Constraint>)| match constraint.as_ref().zip(subject) {
                Some((constraint, subject)) => constraint.matches(subject),
                None => !terms.is_shared() && topic_matches(&terms.topic_filter, topic),
            };
        let Some((index, subject)) = self.index.as_ref().zip(subject) else {
            return self.by_number.values().filter(wants).for_each(|(terms, _)| found(terms));
        };
        let mut numbers = Vec::new();
        index.candidates(subject, &mut numbers);
        numbers
            .iter()
            .filter_map(|number| self.by_number.get(number))
            .filter(wants)
            .for_each(|(terms, _)| found(terms));
    }
}
