//! A client's connections, and its way through the address list.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::dial::dial;
use super::link::{Link, LinkSession};
use super::random;
use crate::client::factory::{Address, FactorySettings, Route};
use crate::client::{Error, Result};
use crate::native::wire::{Code, Open, Opened, Reply, Request};

/// How many redirections one attempt follows.
const MAX_REDIRECTIONS: usize = 8;
/// The pause after a redirection to a node that cannot be reached.
const ASK_AGAIN_AFTER: std::time::Duration = std::time::Duration::from_millis(400);

type Links = Arc<tokio::sync::Mutex<Vec<Arc<Link>>>>;

/// A session stays on one connection, which keeps its events in order.
pub(in crate::client) struct Pool {
    pub settings: FactorySettings,
    links: Mutex<HashMap<Address, Links>>,
}

/// How hard to look for a service.
#[derive(Clone, Copy)]
pub(super) struct Retries {
    pub attempts: u32,
    /// `None` is for ever.
    pub rounds: Option<u32>,
}

impl Pool {
    pub fn new(settings: FactorySettings) -> Self {
        Self { settings, links: Mutex::default() }
    }

    pub(super) fn first_retries(&self) -> Retries {
        Retries { attempts: self.settings.attempts, rounds: self.settings.rounds.or(Some(1)) }
    }

    /// Makes a connection, for later sessions to use.
    pub async fn check(&self) -> Result<()> {
        self.search(self.first_retries(), |address| async move { self.links_to(&address, |_| ()).await })
            .await
    }

    pub(super) async fn open(&self, open: &Open, retries: Retries) -> Result<(LinkSession, Opened)> {
        self.search(retries, |address| self.open_at(address, open)).await
    }

    /// A refusal that retrying would not change ends the search, once the other addresses have had their turn.
    async fn search<T, F>(&self, retries: Retries, attempt: impl Fn(Address) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let FactorySettings { retry_interval, connect_timeout, .. } = self.settings;
        let mut rounds_left = retries.rounds;
        loop {
            let (mut refusal, mut causes) = (None, Vec::new());
            for address in self.addresses()? {
                for attempts_left in (0..retries.attempts).rev() {
                    let late =
                        |_| Err(Error::Unreachable(format!("{address}: no answer in {connect_timeout:?}")));
                    match timeout(connect_timeout, attempt(address.clone())).await.unwrap_or_else(late) {
                        Ok(found) => return Ok(found),
                        Err(error) if error.is_transient() && attempts_left > 0 => {
                            sleep(retry_interval).await
                        }
                        Err(Error::Unreachable(cause)) => causes.push(cause),
                        Err(error) => {
                            refusal = refusal.filter(|first: &Error| !first.is_transient()).or(Some(error));
                            break;
                        }
                    }
                }
            }
            let error = refusal.unwrap_or_else(|| Error::Unreachable(causes.join("; ")));
            rounds_left = rounds_left.map(|rounds| rounds - 1);
            if !error.is_transient() || rounds_left == Some(0) {
                return Err(error);
            }
            tracing::debug!(%error, "no service found in this round");
            sleep(retry_interval).await;
        }
    }

    fn addresses(&self) -> Result<Vec<Address>> {
        let mut addresses = self.settings.addresses.clone();
        if self.settings.random_order {
            for last in 1..addresses.len() {
                addresses.swap(last, usize::from_le_bytes(random()?) % (last + 1));
            }
        }
        Ok(addresses)
    }

    async fn open_at(&self, first: Address, open: &Open) -> Result<(LinkSession, Opened)> {
        let mut address = first.clone();
        for redirections in 0..=MAX_REDIRECTIONS {
            let mut session = match self.links_to(&address, Link::session).await {
                // The owner has just died. Once the first node notices, it holds the request for the next.
                Err(error) if redirections > 0 && error.is_transient() => {
                    sleep(ASK_AGAIN_AFTER).await;
                    self.links_to(&first, Link::session).await?
                }
                session => session?,
            };
            session.send(&Request::Open(Box::new(open.clone())), &[]);
            match session.receive().await?.0 {
                Reply::Opened(opened) => return Ok((session, opened)),
                Reply::Failed(failure) if failure.code == Code::MOVED => {
                    address = Address::parse(&failure.subject).map_err(Error::ProtocolMismatch)?;
                    let secure = matches!(address.route, Route::Direct(service) if service.uses_tls());
                    if session.service().uses_tls() && !secure {
                        return Err(Error::Tls(format!("redirected to {address}, which does not use TLS")));
                    }
                }
                Reply::Failed(failure) => return Err(Error::from_failure(failure)),
                _ => return Err(Error::unexpected_reply()),
            }
        }
        Err(Error::Unreachable(format!("{address}: redirected more than {MAX_REDIRECTIONS} times")))
    }

    /// Gives `take` an idle connection, or a new one, or if the pool is full the least loaded.
    async fn links_to<T>(&self, address: &Address, take: fn(&Arc<Link>) -> T) -> Result<T> {
        let links = self.links.lock().entry(address.clone()).or_default().clone();
        let mut links = links.lock().await;
        links.retain(|link| link.load().is_some());
        let full = links.len() >= self.settings.connections as usize;
        if let Some(link) =
            links.iter().min_by_key(|link| link.load()).filter(|link| full || link.load() == Some(0))
        {
            return Ok(take(link));
        }
        let link =
            Link::start(dial(address, &self.settings).await?, address.clone(), self.settings.ping_interval);
        links.push(link.clone());
        Ok(take(&link))
    }
}
