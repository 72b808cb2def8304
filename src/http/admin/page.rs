//! Lists come a page at a time.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::http::error::ApiError;

const DEFAULT_LIMIT: usize = 100;
pub(super) const MAX_LIMIT: usize = 1_000;

#[derive(Clone, Copy, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Paging {
    /// The `next` of the page before.
    start: Option<u64>,
    /// At most this many: 100 unless it is given, and never over 1,000.
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Page<T> {
    pub items: Vec<T>,
    /// On all pages together.
    pub total: u64,
    /// The `start` of the following page, if there is one.
    pub next: Option<u64>,
}

impl Paging {
    pub fn start(self) -> u64 {
        self.start.unwrap_or(0)
    }

    pub fn limit(self) -> usize {
        self.limit.unwrap_or(DEFAULT_LIMIT).clamp(1, MAX_LIMIT)
    }

    /// One page of `all`. Only its members are described, and those that have gone meanwhile are left out.
    pub fn of<K, T>(
        self,
        all: impl IntoIterator<Item = K>,
        mut describe: impl FnMut(K) -> Option<T>,
    ) -> Page<T> {
        let wanted = self.start()..self.start().saturating_add(self.limit() as u64);
        let (mut items, mut total) = (Vec::new(), 0);
        for key in all {
            if wanted.contains(&total) {
                items.extend(describe(key));
            }
            total += 1;
        }
        Page { items, total, next: Some(wanted.end).filter(|&next| next < total) }
    }
}

/// Text that is looked for in any letter case.
#[derive(Clone, Default, Deserialize)]
#[serde(from = "String")]
pub(super) struct Search(String);

impl From<String> for Search {
    fn from(text: String) -> Self {
        Self(text.trim().to_lowercase())
    }
}

impl Search {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn finds<'a>(&self, texts: impl IntoIterator<Item = Option<&'a str>>) -> bool {
        self.is_empty() || texts.into_iter().flatten().any(|text| text.to_lowercase().contains(&self.0))
    }
}

/// A misspelt word is refused, since an empty list would look like good news.
pub(super) fn check_choice(what: &str, given: Option<&str>, known: &[&str]) -> Result<(), ApiError> {
    match given.filter(|word| !known.contains(word)) {
        Some(word) => Err(ApiError::bad_request(format!("{word:?} is no {what}; try {}", known.join(", ")))),
        None => Ok(()),
    }
}
