//! What publishers and consumers have in common: a handle, and a task that keeps its session open.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep, sleep_until};

use super::pool::Retries;
use super::{LinkSession, Pool, random};
use crate::client::factory::FactorySettings;
use crate::client::{Error, Qos, Result, StartFrom};
use crate::native::wire::{Item, Open, Opened, Reply, Request, Role, Start, Subscription};

/// The least time between two openings, in case a service accepts sessions and at once drops them.
const MIN_SESSION_SPACING: Duration = Duration::from_millis(100);

/// Who a publisher or consumer is, as its builder collects it.
#[derive(Clone, Debug, Default)]
pub(in crate::client) struct Identity {
    pub channel: String,
    pub client_id: Option<String>,
    pub application: Option<String>,
    pub group: Option<String>,
    pub qos: Qos,
    pub start: Option<StartFrom>,
}

impl Identity {
    /// The id that was given, or one that no other client has.
    pub fn id_or_new(&self, role: &str) -> Result<String> {
        let label = self.application.as_deref().unwrap_or(role);
        let new = || Ok(format!("{label}#{:016x}", u64::from_le_bytes(random()?)));
        self.client_id.clone().map_or_else(new, Ok)
    }
}

/// A request that the application waits for.
pub(in crate::client) struct Call {
    pub request: Request,
    answer: oneshot::Sender<Result<Reply>>,
}

impl Call {
    pub fn fail(self, error: &Error) {
        self.answer.send(Err(error.clone())).ok();
    }

    pub fn closes(&self) -> bool {
        matches!(self.request, Request::Close { .. })
    }
}

#[derive(Default)]
struct Status {
    connected: bool,
    ended: Option<Error>,
}

/// The application's end. The task closes the session when the last of these is dropped.
#[derive(Clone)]
pub(in crate::client) struct Control {
    calls: mpsc::UnboundedSender<Call>,
    status: watch::Receiver<Status>,
    pub client_id: Arc<str>,
}

impl Control {
    pub async fn call(&self, request: Request) -> Result<Reply> {
        let (answer, answered) = oneshot::channel();
        self.calls.send(Call { request, answer }).ok();
        match answered.await {
            Ok(reply) => reply,
            Err(_) => Err(self.ended().await),
        }
    }

    /// A call that has no result.
    pub async fn run(&self, request: Request) -> Result<()> {
        self.call(request).await.map(drop)
    }

    pub async fn qos(&self) -> Result<Qos> {
        match self.call(Request::GetQos).await? {
            Reply::Qos(settings) => Ok(Qos::from_wire(settings)),
            _ => Err(Error::unexpected_reply()),
        }
    }

    pub fn is_connected(&self) -> bool {
        self.status.borrow().connected
    }

    pub async fn ended(&self) -> Error {
        let mut status = self.status.clone();
        let ended = status.wait_for(|status| status.ended.is_some()).await;
        ended.ok().and_then(|status| status.ended.clone()).unwrap_or(Error::Closed)
    }
}

pub(in crate::client) type Reconnection = BoxFuture<'static, Result<(LinkSession, Opened)>>;

/// The task's end: it knows how to open the session again as it was.
pub(in crate::client) struct Connector {
    pool: Arc<Pool>,
    open: Open,
    /// A consumer's subscriptions, as last seen.
    subscriptions: BTreeSet<Subscription>,
    opened_at: Instant,
    status: watch::Sender<Status>,
    pub calls: mpsc::UnboundedReceiver<Call>,
}

impl Connector {
    pub fn new(
        pool: Arc<Pool>,
        identity: Identity,
        client_id: String,
        role: Role,
    ) -> Result<(Self, Control)> {
        let Identity { channel, application, group, qos, start, .. } = identity;
        let start = Start { from: start.map(|start| start.to_string()), resume: None };
        let (status, watched) = watch::channel(Status::default());
        let (sender, calls) = mpsc::unbounded_channel();
        let control = Control { calls: sender, status: watched, client_id: client_id.as_str().into() };
        let (qos, token) = (qos.to_wire(), u64::from_le_bytes(random()?));
        let open = Open { channel, client_id, application, group, token, restoring: false, qos, role, start };
        Ok((
            Self { pool, open, subscriptions: BTreeSet::new(), opened_at: Instant::now(), status, calls },
            control,
        ))
    }

    pub fn settings(&self) -> &FactorySettings {
        &self.pool.settings
    }

    pub async fn first(&self) -> Result<(LinkSession, Opened)> {
        self.pool.open(&self.open, self.pool.first_retries()).await
    }

    /// One try at each address, with no waits between them.
    pub fn at_once(&self) -> Reconnection {
        let pause = sleep_until(self.opened_at + MIN_SESSION_SPACING);
        self.after(pause, Retries { attempts: 1, rounds: Some(1) })
    }

    /// The factory's rounds and attempts, after `at_once` has failed.
    pub fn patiently(&self, for_ever: bool) -> Reconnection {
        let FactorySettings { attempts, rounds, retry_interval, .. } = *self.settings();
        self.after(sleep(retry_interval), Retries { attempts, rounds: rounds.filter(|_| !for_ever) })
    }

    fn after(&self, pause: tokio::time::Sleep, retries: Retries) -> Reconnection {
        let (pool, mut open) = (self.pool.clone(), self.open.clone());
        if let Role::Consumer { replace_subscriptions, subscriptions, .. } = &mut open.role {
            (*replace_subscriptions, *subscriptions) = (true, self.subscriptions.iter().cloned().collect());
        }
        Box::pin(async move {
            pause.await;
            pool.open(&open, retries).await
        })
    }

    pub fn connected(&mut self, opened: &Opened) {
        if self.open.restoring {
            tracing::info!(channel = self.open.channel, resumed = opened.resumed, "connection restored");
        }
        (self.opened_at, self.open.restoring) = (Instant::now(), true);
        if let Role::Publisher { returning_to, .. } = &mut self.open.role {
            *returning_to = Some(opened.state);
        }
        self.remember(&opened.subscriptions);
        self.status.send_modify(|status| status.connected = true);
    }

    /// A consumer that began in the history goes on from here if it loses its state, and does not begin again.
    pub fn note_received(&mut self, state: u64, complete_below: Option<u64>, items: &[Item]) {
        let known = self.open.start.resume;
        // An earlier position keeps its own state's number, by which the service knows one of another channel.
        let earlier = known.map(|(state, complete, _)| (state, complete));
        let Some((state, complete)) = complete_below.map(|complete| (state, complete)).or(earlier) else {
            return;
        };
        let mut highest = known.map_or(0, |(.., highest)| highest);
        for item in items {
            if let Item::Event { position, .. } = item {
                highest = highest.max(position + 1);
            }
        }
        self.open.start.resume = Some((state, complete, highest));
    }

    pub fn disconnected(&self, error: &Error) {
        tracing::warn!(channel = self.open.channel, %error, "connection ended, reconnecting");
        self.status.send_modify(|status| status.connected = false);
    }

    pub fn end(&self, error: Error) {
        self.status.send_modify(|status| (status.connected, status.ended) = (false, Some(error)));
    }

    /// Hands a reply to its caller, and notes what a new session would have to restore.
    pub fn answer(&mut self, call: Call, reply: Reply) {
        match (call.request, &reply) {
            (Request::SetQos(settings), Reply::Done) => {
                self.open.qos.retain(|old| settings.iter().all(|new| new.name != old.name));
                self.open.qos.extend(settings);
            }
            (Request::SetSubscribed { subscription, subscribed }, Reply::Done) => {
                self.subscriptions.remove(&subscription);
                self.subscriptions.extend(subscribed.then_some(subscription));
            }
            (_, Reply::Subscriptions(current)) => self.remember(current),
            _ => {}
        }
        let reply =
            if let Reply::Failed(failure) = reply { Err(Error::from_failure(failure)) } else { Ok(reply) };
        call.answer.send(reply).ok();
    }

    fn remember(&mut self, current: &[Subscription]) {
        self.subscriptions = current.iter().cloned().collect();
    }
}
