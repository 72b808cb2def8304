//! Connections in memory, with latency, which can be cut or hang.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, ReadHalf, WriteHalf, duplex, split};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::plan::Between;
use crate::net::{Stream, simulated};

const BUFFER_BYTES: usize = 64 << 10;

type Accept = Arc<dyn Fn(Stream, SocketAddr) + Send + Sync>;

/// Changes the bytes that one host sends to another, to plant a fault.
pub(super) type Tamper = Box<dyn Fn(&str, &str, &mut [u8]) + Send + Sync>;

#[derive(Clone)]
pub(super) struct Network(Arc<Shared>);

struct Shared {
    seed: u64,
    max_latency_ms: u64,
    tamper: Option<Tamper>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    listeners: BTreeMap<(String, u16), Accept>,
    connections: Vec<([String; 2], CancellationToken)>,
    refusals: Vec<(Between, Instant)>,
    hangs: Vec<(Between, Instant)>,
}

impl Between {
    fn covers(&self, ends: &[String; 2]) -> bool {
        ends.contains(&self.0) && self.1.as_ref().is_none_or(|other| ends.contains(other))
    }
}

/// When the last of the outages between these hosts ends, if there is one now.
fn end_of(outages: &[(Between, Instant)], ends: &[String; 2]) -> Option<Instant> {
    let ends = outages.iter().filter(|(between, _)| between.covers(ends)).map(|&(_, until)| until);
    ends.max().filter(|&until| until > Instant::now())
}

impl Network {
    pub fn new(seed: u64, max_latency_ms: u64, tamper: Option<Tamper>) -> Self {
        Self(Arc::new(Shared { seed, max_latency_ms, tamper, state: Mutex::default() }))
    }

    pub fn listen(&self, host: &str, port: u16, accept: impl Fn(Stream, SocketAddr) + Send + Sync + 'static) {
        self.0.state.lock().listeners.insert((host.into(), port), Arc::new(accept));
    }

    pub fn stop_listening(&self, host: &str) {
        self.0.state.lock().listeners.retain(|(listening, _), _| listening != host);
    }

    /// Listeners hold their hosts, which hold the network.
    pub fn close(&self) {
        self.0.state.lock().listeners.clear();
    }

    /// What is on its way is lost.
    pub fn cut(&self, between: Between, duration: Duration) {
        let mut state = self.0.state.lock();
        state.connections.iter().filter(|(ends, _)| between.covers(ends)).for_each(|(_, cut)| cut.cancel());
        state.refusals.push((between, Instant::now() + duration));
    }

    pub fn hang(&self, between: Between, duration: Duration) {
        self.0.state.lock().hangs.push((between, Instant::now() + duration));
    }

    /// How a host connects, until it is `dead`.
    pub fn way_out_of(&self, host: &str, dead: CancellationToken) -> simulated::Connect {
        let (network, from) = (self.clone(), host.to_owned());
        Arc::new(move |to, port| match dead.is_cancelled() {
            true => Err(io::ErrorKind::NetworkDown.into()),
            false => network.connect(&from, to, port),
        })
    }

    pub fn connect(&self, from: &str, to: &str, port: u16) -> io::Result<Stream> {
        let (ends, cut) = ([from.to_owned(), to.to_owned()], CancellationToken::new());
        let mut state = self.0.state.lock();
        let listener =
            state.listeners.get(&(to.into(), port)).filter(|_| end_of(&state.refusals, &ends).is_none());
        let accept = listener.ok_or(io::ErrorKind::ConnectionRefused)?.clone();
        // Each connection has its own latencies, so that what happens on others does not change them.
        let count = state.connections.iter().filter(|(others, _)| *others == ends).count();
        let name = crc32fast::hash(from.as_bytes());
        let mut random = Rng::with_seed(self.0.seed ^ u64::from(name) << 32 ^ (count as u64) << 20);
        state.connections.push((ends.clone(), cut.clone()));
        drop(state);
        let ((caller, one), (callee, other)) = (duplex(BUFFER_BYTES), duplex(BUFFER_BYTES));
        let ((from_caller, to_caller), (from_callee, to_callee)) = (split(one), split(other));
        let back = [ends[1].clone(), ends[0].clone()];
        let there = self.clone().carry(ends, from_caller, to_callee, random.fork());
        let back = self.clone().carry(back, from_callee, to_caller, random);
        tokio::spawn(cut.run_until_cancelled_owned(futures_util::future::join(there, back)));
        let [.., high, low] = name.to_be_bytes();
        accept(Stream::layered(callee), SocketAddr::from(([127, 1, high, low], 1 + count as u16)));
        Ok(Stream::layered(caller))
    }

    async fn carry(
        self,
        ends: [String; 2],
        mut input: ReadHalf<DuplexStream>,
        mut output: WriteHalf<DuplexStream>,
        mut random: Rng,
    ) {
        let mut bytes = Vec::with_capacity(4096);
        loop {
            bytes.clear();
            input.read_buf(&mut bytes).await.ok();
            sleep(Duration::from_millis(random.u64(1..=self.0.max_latency_ms))).await;
            while let Some(until) = self.end_of_hang(&ends) {
                sleep_until(until).await;
            }
            self.0.tamper.iter().for_each(|tamper| tamper(&ends[0], &ends[1], &mut bytes));
            if bytes.is_empty() || output.write_all(&bytes).await.is_err() {
                output.shutdown().await.ok();
                return;
            }
        }
    }

    fn end_of_hang(&self, ends: &[String; 2]) -> Option<Instant> {
        end_of(&self.0.state.lock().hangs, ends)
    }
}
