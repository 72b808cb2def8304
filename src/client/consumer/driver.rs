//! The task that keeps a consumer's session going.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::inbox::Inbox;
use crate::client::connection::{Call, Connector, LinkSession, Reconnection};
use crate::client::{Error, Result};
use crate::native::wire::{Opened, Reply, Request};

/// How long a verdict waits for others, or for credit, to share a frame with.
const VERDICT_DELAY: Duration = Duration::from_millis(2);

pub(super) struct Driver {
    connector: Connector,
    inbox: Arc<Inbox>,
    unanswered: VecDeque<Call>,
    /// The number of the client state. With another after a reconnection, events in between were missed.
    state: u64,
}

impl Driver {
    pub fn start(mut connector: Connector, inbox: Arc<Inbox>, session: LinkSession, opened: &Opened) {
        connector.connected(opened);
        let state = opened.state;
        tokio::spawn(async move {
            let mut driver = Self { connector, inbox, unanswered: VecDeque::new(), state };
            let Err(error) = driver.run(session).await;
            driver.inbox.end(error.clone());
            driver.connector.end(error);
        });
    }

    async fn run(&mut self, mut session: LinkSession) -> Result<std::convert::Infallible> {
        loop {
            let Err(error) = self.serve(session).await;
            self.inbox.lose_session();
            let closing = self.unanswered.iter().any(Call::closes);
            if !error.is_transient() || closing || !self.connector.settings().reconnect {
                return Err(error);
            }
            self.connector.disconnected(&error);
            self.unanswered.drain(..).for_each(|call| call.fail(&error));
            let (restored, opened) = match self.wait_for(self.connector.at_once(), &error).await? {
                Err(error) if error.is_transient() => {
                    self.wait_for(self.connector.patiently(false), &error).await??
                }
                other => other?,
            };
            self.connector.connected(&opened);
            let is_new = std::mem::replace(&mut self.state, opened.state) != opened.state || !opened.resumed;
            if is_new && !opened.continues {
                self.inbox.report_gap();
            }
            session = restored;
        }
    }

    /// Fails calls while there is no session. The outer error is for a consumer that was closed meanwhile.
    async fn wait_for(
        &mut self,
        mut search: Reconnection,
        cause: &Error,
    ) -> Result<Result<(LinkSession, Opened)>> {
        loop {
            tokio::select! {
                found = &mut search => return Ok(found),
                call = self.connector.calls.recv() => {
                    let call = call.ok_or(Error::Closed)?;
                    let closes = call.closes();
                    call.fail(cause);
                    if closes {
                        return Err(Error::Closed);
                    }
                }
            }
        }
    }

    async fn serve(&mut self, mut session: LinkSession) -> Result<std::convert::Infallible> {
        let mut delay = std::pin::pin!(sleep(Duration::ZERO));
        let mut delaying = false;
        self.inbox
            .start_session(session.welcome().instance)
            .iter()
            .for_each(|request| session.send(request, &[]));
        self.send_due(&session);
        loop {
            tokio::select! {
                frame = session.receive() => match frame? {
                    (Reply::Deliver { sources, items, times, complete_below }, payload) => {
                        self.connector.note_received(self.state, complete_below, &items);
                        self.inbox.deliver(sources, items, &times, &payload).ok_or_else(Error::unexpected_reply)?;
                    }
                    (reply, _) => self.answer(reply)?,
                },
                call = self.connector.calls.recv() => {
                    self.send_due(&session);
                    let call = call.ok_or(Error::Closed)?;
                    session.send(&call.request, &[]);
                    self.unanswered.push_back(call);
                }
                () = self.inbox.wake_driver.notified() => {
                    if self.inbox.credit_is_due() {
                        self.send_due(&session);
                    } else if !std::mem::replace(&mut delaying, true) {
                        delay.as_mut().reset(Instant::now() + VERDICT_DELAY);
                    }
                }
                () = &mut delay, if delaying => {
                    delaying = false;
                    self.send_due(&session);
                }
            }
        }
    }

    fn send_due(&self, session: &LinkSession) {
        self.inbox.take_requests().iter().for_each(|request| session.send(request, &[]));
    }

    fn answer(&mut self, reply: Reply) -> Result<()> {
        let call = self.unanswered.pop_front().ok_or_else(Error::unexpected_reply)?;
        if call.request == Request::Drain {
            self.inbox.drained();
        }
        let closes = call.closes();
        self.connector.answer(call, reply);
        if closes { Err(Error::Closed) } else { Ok(()) }
    }
}
