//! The task that keeps a publisher's session going.

use std::collections::VecDeque;
use std::convert::Infallible;

use tokio::time::{Instant, sleep_until};

use super::pipeline::Pipeline;
use crate::client::connection::{Call, Connector, LinkSession, Reconnection};
use crate::client::{Error, Result};
use crate::native::wire::{Opened, Reply};

pub(super) struct Dispatcher {
    connector: Connector,
    pipeline: Pipeline,
    /// What each coming answer is for: a call, or else the oldest batch in flight.
    unanswered: VecDeque<Option<Call>>,
    /// The publisher was closed or dropped. The session ends when all has been sent.
    closing: bool,
    close: Option<Call>,
}

impl Dispatcher {
    /// `first` is the session, or why a publisher with a client-side queue starts without one.
    pub async fn start(
        connector: Connector,
        pipeline: Pipeline,
        first: Result<(LinkSession, Opened)>,
    ) -> Result<()> {
        let mut dispatcher =
            Self { connector, pipeline, unanswered: VecDeque::new(), closing: false, close: None };
        let session = match first {
            Ok(found) => Ok(dispatcher.adopt(found).await?),
            Err(error) => Err(error),
        };
        tokio::spawn(async move {
            let Err(error) = dispatcher.run(session).await;
            let Self { connector, mut pipeline, .. } = dispatcher;
            pipeline.outbox.end(error.clone());
            pipeline.connection_lost(&error);
            pipeline.do_without_service(&error).await;
            drop(pipeline);
            connector.end(error);
        });
        Ok(())
    }

    async fn adopt(&mut self, (session, opened): (LinkSession, Opened)) -> Result<LinkSession> {
        self.connector.connected(&opened);
        self.pipeline.connected(&session, opened).await?;
        Ok(session)
    }

    async fn run(&mut self, mut session: Result<LinkSession>) -> Result<Infallible> {
        loop {
            let found = match session {
                Ok(session) => {
                    let Err(error) = self.serve(session).await;
                    if !error.is_transient()
                        || !(self.connector.settings().reconnect || self.pipeline.has_queue())
                    {
                        return Err(error);
                    }
                    self.connector.disconnected(&error);
                    self.pipeline.connection_lost(&error);
                    self.unanswered.drain(..).flatten().for_each(|call| call.fail(&error));
                    // Events wait for this one round, so that a failover is not noticed.
                    self.connector.at_once().await
                }
                Err(cause) if cause.is_transient() => {
                    let search = self.connector.patiently(self.pipeline.has_queue());
                    Ok(self.offline(search, &cause).await?)
                }
                Err(refusal) => return Err(refusal),
            };
            session = match found {
                Ok(found) => Ok(self.adopt(found).await?),
                Err(error) => Err(error),
            };
        }
    }

    async fn offline(&mut self, mut search: Reconnection, cause: &Error) -> Result<(LinkSession, Opened)> {
        loop {
            self.pipeline.do_without_service(cause).await;
            if self.closing {
                self.close.take().into_iter().for_each(|call| call.fail(cause));
                return Err(Error::Closed);
            }
            tokio::select! {
                found = &mut search => return found,
                () = self.pipeline.outbox.wake_dispatcher.notified() => {}
                call = self.connector.calls.recv() => {
                    self.unless_closing(call).into_iter().for_each(|call| call.fail(cause));
                }
            }
        }
    }

    async fn serve(&mut self, mut session: LinkSession) -> Result<Infallible> {
        loop {
            let sent = self.pipeline.advance(&session).await?;
            self.unanswered.extend(std::iter::repeat_with(|| None).take(sent));
            if self.closing && self.unanswered.is_empty() {
                return Err(self.finish(session).await);
            }
            let pause = self.pipeline.paused_until();
            tokio::select! {
                biased;
                frame = session.receive() => match (frame?.0, self.unanswered.pop_front()) {
                    (reply, Some(Some(call))) => self.connector.answer(call, reply),
                    (Reply::Done, Some(None)) => self.pipeline.answered(None).await?,
                    (Reply::DoneExcept(unfit), Some(None)) => self.pipeline.accepted_except(unfit)?,
                    (Reply::Failed(failure), Some(None)) => self.pipeline.answered(Some(failure)).await?,
                    _ => return Err(Error::unexpected_reply()),
                },
                call = self.connector.calls.recv(), if !self.closing => {
                    if let Some(call) = self.unless_closing(call) {
                        session.send(&call.request, &[]);
                        self.unanswered.push_back(Some(call));
                    }
                }
                () = self.pipeline.outbox.wake_dispatcher.notified() => {}
                // The timer is made only when polled, which is only during a pause.
                () = async { sleep_until(pause.unwrap_or_else(Instant::now)).await }, if pause.is_some() => {}
            }
        }
    }

    fn unless_closing(&mut self, call: Option<Call>) -> Option<Call> {
        if call.as_ref().is_some_and(|call| !call.closes()) {
            return call;
        }
        self.pipeline.outbox.end(Error::Closed);
        (self.closing, self.close) = (true, call);
        None
    }

    async fn finish(&mut self, mut session: LinkSession) -> Error {
        if let Some(call) = self.close.take() {
            session.send(&call.request, &[]);
            match session.receive().await {
                Ok((reply, _)) => self.connector.answer(call, reply),
                Err(error) => call.fail(&error),
            }
        }
        Error::Closed
    }
}
