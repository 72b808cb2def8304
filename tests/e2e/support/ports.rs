//! Ports for the services that tests start.

use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::net::TcpSocket;

/// Below those that the system hands out, so that a port is still free when its service comes back.
const PORTS: Range<u16> = 10_000..32_768;

/// Runs that share a machine begin far apart.
static NEXT: LazyLock<AtomicUsize> = LazyLock::new(|| fastrand::usize(..PORTS.len()).into());

/// An address on loopback that no other test of this run is given.
pub fn free_address() -> SocketAddr {
    PORTS
        .map(|_| PORTS.start + (NEXT.fetch_add(1, Ordering::Relaxed) % PORTS.len()) as u16)
        .map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)))
        .find(|&address| is_free(address))
        .expect("no port is free")
}

/// The probe does not listen: a child that another test is starting would keep it open for a moment.
fn is_free(address: SocketAddr) -> bool {
    let probe = TcpSocket::new_v4().unwrap();
    probe.set_reuseaddr(true).unwrap();
    probe.bind(address).is_ok()
}
