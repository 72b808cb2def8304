//! A CORBA client of one channel, and arguments of an exact size.

use super::Outcome;
use crate::iiop::giop::{Out, Peer, out};
use crate::support::Service;

pub const TK_STRING: u32 = 18;
const SEQUENCE_EVENT: u32 = 2;

pub struct Corba {
    pub peer: Peer,
    channel: &'static str,
}

impl Corba {
    pub fn new(service: &Service, channel: &'static str) -> Self {
        Self { peer: Peer::connect(service.address("iiop")), channel }
    }

    pub fn call(&mut self, key: &[u8], operation: &str, arguments: Out) -> Outcome {
        self.peer.call(key, operation, arguments).map(drop)
    }

    /// The key of the object that the operation returns.
    #[track_caller]
    pub fn obtain(&mut self, key: &[u8], operation: &str, arguments: Out) -> Vec<u8> {
        self.peer.call(key, operation, arguments).unwrap().key()
    }

    pub fn part(&mut self, operation: &str) -> Vec<u8> {
        self.obtain(self.channel.as_bytes(), operation, out())
    }

    pub fn filter(&mut self) -> Vec<u8> {
        let factory = self.part("_get_default_filter_factory");
        self.obtain(&factory, "create_filter", out().string("EXTENDED_TCL"))
    }

    /// The connected proxy of a sequence push supplier.
    pub fn supplier(&mut self) -> Vec<u8> {
        self.attach("supplier", "push", "consumer", out().nil())
    }

    /// The connected proxy of a sequence consumer.
    pub fn consumer(&mut self, flow: &str, client: Out) -> Vec<u8> {
        self.attach("consumer", flow, "supplier", client)
    }

    fn attach(&mut self, role: &str, flow: &str, proxy_role: &str, client: Out) -> Vec<u8> {
        let admin = self.part(&format!("for_{role}s"));
        let proxy = self.obtain(
            &admin,
            &format!("obtain_notification_{flow}_{proxy_role}"),
            out().long(SEQUENCE_EVENT),
        );
        self.call(&proxy, &format!("connect_sequence_{flow}_{role}"), client).unwrap();
        proxy
    }

    pub fn push(&mut self, supplier: &[u8], events: &[Out]) -> Outcome {
        self.call(supplier, "push_structured_events", sequence(events))
    }

    /// How many events one pull gives.
    pub fn pull(&mut self, consumer: &[u8]) -> u32 {
        self.peer.call(consumer, "try_pull_structured_events", out().long(1000)).unwrap().long()
    }
}

pub fn sequence(items: &[Out]) -> Out {
    items.iter().fold(out().long(items.len() as u32), |all, item| aligned(all, 4).raw(&item.0))
}

pub fn aligned(mut data: Out, size: usize) -> Out {
    data.0.resize(data.0.len().next_multiple_of(size), 0);
    data
}

pub fn event_of(bytes: usize) -> Out {
    let head = out().event_head().long(TK_STRING).long(0);
    let text = "x".repeat(bytes - head.0.len() - 5);
    head.string(&text)
}

/// An `EventTypeSeq`.
pub fn types(numbers: std::ops::Range<usize>) -> Out {
    let counted = out().long(numbers.len() as u32);
    numbers.fold(counted, |list, number| list.string("Test").string(&number.to_string()))
}

/// A reference with a profile for each host and port.
pub fn reference(addresses: &[(&str, u16)], key: &[u8]) -> Out {
    addresses.iter().fold(out().string("").long(addresses.len() as u32), |reference, (host, port)| {
        reference.long(0).octets(&out().raw(&[0, 1, 2]).string(host).short(*port).octets(key).long(0).0)
    })
}
