//! How many dead letters name each event.

use foldhash::HashMap;

use super::page_of;
use crate::model::{PageNumber, Position};

/// For each page, offsets in rising order with their counts.
#[derive(Debug, Default)]
pub(super) struct Pins(HashMap<PageNumber, Vec<(u8, u32)>>);

impl Pins {
    pub fn contains(&self, position: Position) -> bool {
        self.0.get(&page_of(position)).is_some_and(|page| find(page, position).is_ok())
    }

    pub fn add(&mut self, position: Position) {
        let page = self.0.entry(page_of(position)).or_default();
        match find(page, position) {
            Ok(index) => page[index].1 += 1,
            Err(index) => page.insert(index, (position as u8, 1)),
        }
    }

    /// Returns whether that was the last one.
    pub fn remove(&mut self, position: Position) -> bool {
        let Some(page) = self.0.get_mut(&page_of(position)) else { return false };
        let Ok(index) = find(page, position) else { return false };
        page[index].1 -= 1;
        if page[index].1 > 0 {
            return false;
        }
        page.remove(index);
        if page.is_empty() {
            self.0.remove(&page_of(position));
        }
        true
    }
}

fn find(page: &[(u8, u32)], position: Position) -> Result<usize, usize> {
    page.binary_search_by_key(&(position as u8), |&(offset, _)| offset)
}
