//! Bounds the calls in progress to one endpoint, without letting hung ones use up the allowance.

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

/// Each call has a connection, and some ORBs cannot have more than about a thousand.
pub(in crate::orb) const MAX_TURNS: usize = 512;
/// A call that has taken this long no longer counts.
const SLOW_CALL: Duration = Duration::from_secs(1);
/// The same, while no call at all is answered: then the peer is not merely busy.
pub(in crate::orb) const STANDSTILL: Duration = Duration::from_millis(100);

pub(super) struct Turns {
    free: Semaphore,
    state: Mutex<State>,
}

struct State {
    /// When each call that counts began, by rising number.
    counted: BTreeMap<u64, Instant>,
    last_number: u64,
    last_answer: Instant,
}

/// The right to make one call.
pub(super) struct Turn<'a> {
    turns: &'a Turns,
    number: u64,
    pub answered_at: Option<Instant>,
}

impl Turns {
    pub fn new() -> Self {
        let state = State { counted: BTreeMap::new(), last_number: 0, last_answer: Instant::now() };
        Self { free: Semaphore::new(MAX_TURNS), state: Mutex::new(state) }
    }

    pub fn try_take(&self) -> Option<Turn<'_>> {
        self.free.try_acquire().ok()?.forget();
        Some(self.begin())
    }

    /// First come, first served.
    pub async fn take(&self) -> Turn<'_> {
        let mut permit = pin!(self.free.acquire());
        loop {
            match timeout(STANDSTILL, &mut permit).await {
                Ok(permit) => break permit.into_iter().for_each(|permit| permit.forget()),
                Err(_) => self.write_off_slow_calls(),
            }
        }
        self.begin()
    }

    fn begin(&self) -> Turn<'_> {
        let mut state = self.state.lock();
        let number = state.last_number + 1;
        state.last_number = number;
        state.counted.insert(number, Instant::now());
        Turn { turns: self, number, answered_at: None }
    }

    fn write_off_slow_calls(&self) {
        let mut state = self.state.lock();
        let patience = if state.last_answer.elapsed() >= STANDSTILL { STANDSTILL } else { SLOW_CALL };
        while let Some(oldest) =
            state.counted.first_entry().filter(|oldest| oldest.get().elapsed() >= patience)
        {
            oldest.remove();
            self.free.add_permits(1);
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut state = self.turns.state.lock();
        state.last_answer = self.answered_at.unwrap_or(state.last_answer);
        if state.counted.remove(&self.number).is_some() {
            self.turns.free.add_permits(1);
        }
    }
}
