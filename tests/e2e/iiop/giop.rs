//! A small GIOP 1.2 peer, big-endian, that shares no code with the service.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

use crate::support::{PATIENCE, Service, Socket, eventually};

pub const REQUEST: u8 = 0;
pub const REPLY: u8 = 1;
pub const CANCEL_REQUEST: u8 = 2;
pub const CLOSE_CONNECTION: u8 = 5;
pub const MESSAGE_ERROR: u8 = 6;
const TK_LONG: u32 = 3;

/// CDR that starts at an offset aligned to 8, or that has nothing wider than 4 bytes.
#[derive(Clone, Default)]
pub struct Out(pub Vec<u8>);

impl Out {
    pub fn raw(mut self, bytes: &[u8]) -> Self {
        self.0.extend(bytes);
        self
    }

    fn align(mut self, size: usize) -> Self {
        self.0.resize(self.0.len().next_multiple_of(size), 0);
        self
    }

    pub fn short(self, value: u16) -> Self {
        self.align(2).raw(&value.to_be_bytes())
    }

    pub fn long(self, value: u32) -> Self {
        self.align(4).raw(&value.to_be_bytes())
    }

    pub fn octets(self, bytes: &[u8]) -> Self {
        self.long(bytes.len() as u32).raw(bytes)
    }

    pub fn string(self, text: &str) -> Self {
        self.octets(format!("{text}\0").as_bytes())
    }

    pub fn properties(self, longs: &[(&str, u32)]) -> Self {
        let counted = self.long(longs.len() as u32);
        longs.iter().fold(counted, |out, (name, value)| out.string(name).long(TK_LONG).long(*value))
    }

    /// A structured event, up to its body.
    pub fn event_head(self) -> Self {
        self.string("Test").string("Tick").string("").long(0).long(0)
    }

    pub fn event(self, body: u32) -> Self {
        self.event_head().long(TK_LONG).long(body)
    }

    pub fn nil(self) -> Self {
        self.string("").long(0)
    }

    pub fn object(self, address: SocketAddr) -> Self {
        let host = address.ip().to_string();
        let profile = out().raw(&[0, 1, 2]).string(&host).short(address.port()).octets(b"peer").long(0);
        self.string("").long(1).long(0).octets(&profile.0)
    }
}

pub fn out() -> Out {
    Out::default()
}

pub struct In {
    bytes: Vec<u8>,
    position: usize,
    little: bool,
}

impl In {
    fn align(&mut self, size: usize) {
        self.position = self.position.next_multiple_of(size);
    }

    fn take(&mut self, count: usize) -> Vec<u8> {
        self.position += count;
        self.bytes[self.position - count..self.position].to_vec()
    }

    pub fn long(&mut self) -> u32 {
        self.align(4);
        let bytes = self.take(4).try_into().unwrap();
        if self.little { u32::from_le_bytes(bytes) } else { u32::from_be_bytes(bytes) }
    }

    pub fn boolean(&mut self) -> bool {
        self.take(1) != [0]
    }

    fn octets(&mut self) -> Vec<u8> {
        let count = self.long() as usize;
        self.take(count)
    }

    fn string(&mut self) -> String {
        String::from_utf8(self.octets()).unwrap().trim_end_matches('\0').to_owned()
    }

    fn skip_contexts(&mut self) {
        for _ in 0..self.long() {
            self.long();
            self.octets();
        }
        self.align(8);
    }

    /// The key in a reference's first profile.
    pub fn key(&mut self) -> Vec<u8> {
        let (_type_id, _profiles, _tag, bytes) = (self.string(), self.long(), self.long(), self.octets());
        let mut profile = Self { little: bytes[0] == 1, bytes, position: 3 };
        profile.string();
        profile.align(2);
        profile.take(2);
        profile.octets()
    }

    /// The body of the event that ends the message: an integer of 32 or 64 bits, from 1 to 255.
    pub fn last_number(&self) -> u32 {
        (*self.bytes.iter().rfind(|&&byte| byte != 0).unwrap()).into()
    }

    /// The body of an event that [`Out::event`] wrote.
    pub fn event(&mut self) -> u32 {
        assert_eq!([self.string(), self.string(), self.string()], ["Test", "Tick", ""]);
        assert_eq!([self.long(), self.long(), self.long()], [0, 0, TK_LONG]);
        self.long()
    }
}

pub struct Peer {
    pub stream: TcpStream,
    /// The stream again, or TLS over it.
    io: Box<dyn Socket>,
    last_id: u32,
}

impl Peer {
    pub fn connect(address: SocketAddr) -> Self {
        Self::over(TcpStream::connect(address).unwrap())
    }

    pub fn through(service: &Service, name: &str, certificate: Option<&str>) -> Self {
        let plain = Self::connect(service.address(name));
        Self { io: service.secure(name, plain.stream.try_clone().unwrap(), certificate), ..plain }
    }

    pub fn accept(listener: &TcpListener) -> Self {
        listener.set_nonblocking(true).unwrap();
        Self::over(eventually(|| listener.accept().ok()).expect("the service did not call").0)
    }

    fn over(stream: TcpStream) -> Self {
        stream.set_nonblocking(false).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self { io: Box::new(stream.try_clone().unwrap()), stream, last_id: 0 }
    }

    pub fn send(&mut self, kind: u8, body: &[u8]) {
        self.io.write_all(&out().raw(b"GIOP").raw(&[1, 2, 0, kind]).octets(body).0).unwrap();
    }

    /// The type and the body of the next message.
    pub fn receive(&mut self) -> (u8, In) {
        let mut header = vec![0; 12];
        self.io.read_exact(&mut header).unwrap();
        let (kind, little) = (header[7], header[6] & 1 == 1);
        let mut message = In { bytes: header, position: 8, little };
        let size = message.long() as usize;
        message.bytes.resize(12 + size, 0);
        self.io.read_exact(&mut message.bytes[12..]).unwrap();
        (kind, message)
    }

    /// Sends a request, and returns its id.
    pub fn request(&mut self, key: &[u8], operation: &str, contexts: Out, arguments: &Out) -> u32 {
        self.last_id += 2;
        let head =
            out().raw(&[0; 12]).long(self.last_id).raw(&[3, 0, 0, 0]).short(0).octets(key).string(operation);
        self.send(REQUEST, &head.align(4).raw(&contexts.0).align(8).raw(&arguments.0).0[12..]);
        self.last_id
    }

    /// Follows forwards. An error is the repository id of an exception.
    pub fn call(&mut self, key: &[u8], operation: &str, arguments: Out) -> Result<In, String> {
        let id = self.request(key, operation, out().long(0), &arguments);
        match self.reply(id) {
            (0, body) => Ok(body),
            (3, mut forward) => self.call(&forward.key(), operation, arguments),
            (_, mut exception) => Err(exception.string()),
        }
    }

    /// The status and the body.
    pub fn reply(&mut self, id: u32) -> (u32, In) {
        let (kind, mut body) = self.receive();
        assert_eq!((kind, body.long()), (REPLY, id));
        let status = body.long();
        body.skip_contexts();
        (status, body)
    }

    /// Answers the service's next request with no result, and returns its operation and arguments.
    pub fn serve_one(&mut self) -> (String, In) {
        let (kind, mut request) = self.receive();
        assert_eq!(kind, REQUEST);
        let (id, _flags, _addressing, _key) =
            (request.long(), request.long(), request.long(), request.octets());
        let operation = request.string();
        request.skip_contexts();
        self.send(REPLY, &out().long(id).long(0).long(0).0);
        (operation, request)
    }
}
