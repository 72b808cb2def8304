//! Lets the consumers of a crowded channel take their events a few at a time.
//!
//! The scheduler is fair to tasks, not to channels. If a thousand sessions were ready at once, each step of any other
//! client would wait for all of them. A session that is called and does not come holds up nobody.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use super::engine::{Signal, Turn};
use super::{Channel, Session};

/// So many sessions take between two looks at the sockets. A channel with no more consumers is not crowded.
pub(super) const TURNS_PER_ROUND: usize = 16;

#[derive(Default)]
pub(super) struct Crowd(Mutex<Line>);

#[derive(Default)]
struct Line {
    /// The sessions that have come since the line was last empty.
    arrivals: usize,
    waiting: VecDeque<Arc<Signal>>,
}

impl Session {
    /// If it is not this session's turn, it is woken when it is. It keeps its place however often it asks.
    pub(super) fn claim_turn(&self) -> bool {
        let (mut line, mut turn) = (self.channel().0.crowd.0.lock(), self.signal.turn.lock());
        match *turn {
            Turn::Given => *turn = Turn::Unasked,
            Turn::Awaited => {}
            Turn::Unasked => {
                line.arrivals += 1;
                if line.arrivals == TURNS_PER_ROUND + 1 {
                    self.channel().broker().spawn(self.channel().clone().give_turns());
                }
                if line.arrivals > TURNS_PER_ROUND {
                    line.waiting.push_back(self.signal.clone());
                    *turn = Turn::Awaited;
                }
            }
        }
        *turn == Turn::Unasked
    }
}

impl Channel {
    async fn give_turns(self) {
        loop {
            tokio::task::yield_now().await;
            let mut line = self.0.crowd.0.lock();
            if line.waiting.is_empty() {
                return *line = Line::default();
            }
            let count = line.waiting.len().min(TURNS_PER_ROUND);
            for signal in line.waiting.drain(..count) {
                *signal.turn.lock() = Turn::Given;
                signal.wake.notify_one();
            }
        }
    }
}
