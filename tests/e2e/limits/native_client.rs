//! A native client that writes its frames by hand, so that they can break the rules.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::Outcome;
use crate::support::Service;

pub const FRAME_HEADER_BYTES: usize = 12;
const FAILED: u8 = 5;
const ENDED: u8 = 9;

pub struct Native(pub TcpStream);

impl Native {
    /// Before `Hello`.
    pub fn connect(service: &Service) -> Self {
        let mut socket = service.connect("native");
        socket.set_nodelay(true).unwrap();
        socket.write_all(b"CNFY\x01\0\x01\0").unwrap();
        socket.read_exact(&mut [0; 8]).unwrap();
        Self(socket)
    }

    pub fn greeted(service: &Service) -> Self {
        let mut native = Self::connect(service);
        native.ask(0, &[0, 0, 0], &[]).unwrap();
        native
    }

    pub fn announce(&mut self, session: usize, message_bytes: usize, payload_bytes: usize) {
        let header = [message_bytes, payload_bytes, session].map(|number| (number as u32).to_le_bytes());
        self.0.write_all(&header.concat()).unwrap();
    }

    pub fn send(&mut self, session: usize, message: &[u8], payload: &[u8]) {
        self.announce(session, message.len(), payload.len());
        self.0.write_all(&[message, payload].concat()).unwrap();
    }

    /// The next message, which has no payload. A failure is `code N: DETAIL`.
    pub fn receive(&mut self) -> Result<Vec<u8>, String> {
        let mut header = [0; FRAME_HEADER_BYTES];
        self.0.read_exact(&mut header).unwrap();
        let mut message = vec![0; u32::from_le_bytes(*header.first_chunk().unwrap()) as usize];
        self.0.read_exact(&mut message).unwrap();
        let [FAILED | ENDED, code, rest @ ..] = &message[..] else { return Ok(message) };
        let mut rest = rest;
        let bytes = read_integer(&mut rest);
        Err(format!("code {code}: {}", String::from_utf8_lossy(&rest[..bytes])))
    }

    pub fn ask(&mut self, session: usize, message: &[u8], payload: &[u8]) -> Outcome {
        self.send(session, message, payload);
        self.receive().map(drop)
    }
}

pub fn integer(value: usize) -> Vec<u8> {
    match value {
        ..251 => vec![value as u8],
        251..65_536 => [&[251][..], &(value as u16).to_le_bytes()].concat(),
        _ => [&[252][..], &(value as u32).to_le_bytes()].concat(),
    }
}

pub fn read_integer(bytes: &mut &[u8]) -> usize {
    match *bytes.split_off_first().unwrap() {
        small @ ..251 => small.into(),
        marker => {
            let digits = bytes.split_off(..2 << (marker - 251)).unwrap();
            digits.iter().rfold(0, |value, &digit| value << 8 | usize::from(digit))
        }
    }
}

pub fn text(value: &str) -> Vec<u8> {
    [integer(value.len()), value.into()].concat()
}

/// An `Open` on `plant`, up to its role.
fn open(id: &str, group: &str, token: usize) -> Vec<u8> {
    [vec![3], text("plant"), text(id), vec![0, 1], text(group), integer(token), vec![0, 0]].concat()
}

pub fn open_publisher(id: &str, group: &str) -> Vec<u8> {
    [open(id, group, 1), vec![0; 4]].concat()
}

/// One of the sessions that share the consumer `shared`.
pub fn open_consumer(token: usize, subscriptions: &[Vec<u8>]) -> Vec<u8> {
    let role = vec![1, 0, 2, 1];
    [open("shared", "transient", token), role, integer(subscriptions.len()), subscriptions.concat()].concat()
}

pub fn subscription(name: &str, filter: &str) -> Vec<u8> {
    [text("Test"), text(name), vec![1], text(filter)].concat()
}

pub fn publish(first: usize) -> Vec<u8> {
    [vec![4, 0], integer(first), vec![0]].concat()
}

/// One event without names or fields, which takes this much of a payload.
pub fn payload_of(bytes: usize) -> Vec<u8> {
    let letters = bytes - 49;
    let words =
        [bytes - 4, 1, 0, 1, 0, 1, 0, 0, 0, 18, 0, letters + 1].map(|word| (word as u32).to_le_bytes());
    [words.concat(), vec![b'x'; letters], vec![0]].concat()
}
