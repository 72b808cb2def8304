//! Each end against a peer that writes the bytes of docs/native-protocol.md by hand.

use cosnotify::client::Error;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::*;

const PREAMBLE: &[u8] = b"CNFY\x01\0\x01\0";
const DONE: u8 = 4;
const FAILED: u8 = 5;
const ENDED: u8 = 9;

struct Raw(TcpStream);

impl Raw {
    async fn greeted(service: &Service) -> Self {
        let mut raw = Self(TcpStream::connect(service.address("native")).await.unwrap());
        assert_eq!(raw.exchange_preambles(PREAMBLE).await, PREAMBLE);
        assert_eq!(raw.ask(0, b"\0\x03raw\0", b"").await[0], 0);
        raw
    }

    async fn exchange_preambles(&mut self, ours: &[u8]) -> [u8; 8] {
        self.0.write_all(ours).await.unwrap();
        self.0.read_u64().await.unwrap().to_be_bytes()
    }

    async fn send(&mut self, session: u32, message: &[u8], payload: &[u8]) {
        let header = [message.len() as u32, payload.len() as u32, session].map(u32::to_le_bytes).concat();
        self.0.write_all(&[&header, message, payload].concat()).await.unwrap();
    }

    /// The next frame's session and message.
    async fn receive(&mut self) -> (u32, Vec<u8>) {
        let mut message = vec![0; patiently(self.0.read_u32_le()).await.unwrap() as usize];
        let (_, session) = (self.0.read_u32_le().await.unwrap(), self.0.read_u32_le().await.unwrap());
        self.0.read_exact(&mut message).await.unwrap();
        (session, message)
    }

    async fn ask(&mut self, session: u32, message: &[u8], payload: &[u8]) -> Vec<u8> {
        self.send(session, message, payload).await;
        self.receive().await.1
    }

    async fn expect_close(mut self) {
        assert_eq!(patiently(self.0.read(&mut [0])).await.unwrap(), 0);
    }
}

/// An event with empty names, and the field `n` as an octet.
fn tick(n: u8) -> Vec<u8> {
    let words = [52, 1, 0, 1, 0, 1, 0, 0, 1, 2, u32::from(b'n'), 10, n.into(), 0];
    words.map(u32::to_le_bytes).concat()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_mark_drops_duplicates_per_storage_type_and_never_passes_a_refused_batch() {
    let (service, client) = start();
    let mut consumer = client.consumer("c").open().await.unwrap();
    let mut raw = Raw::greeted(&service).await;
    assert_eq!(raw.ask(1, b"\x03\x01c\x01p\0\0\x07\0\0\0\0\0\0", b"").await[0], 3);
    for (guaranteed, first, requires, payload, expected) in [
        (1, 1, 0, [tick(1), tick(2)].concat(), &[DONE][..]),
        (1, 2, 0, [tick(2), tick(3)].concat(), &[DONE]),
        (0, 50, 0, tick(50), &[DONE]),
        (1, 4, 0, [&tick(4)[..], b"\x02\0\0\0no"].concat(), &[FAILED, 1]),
        (1, 6, 5, tick(6), &[FAILED, 15]),
        (1, 4, 0, [tick(4), tick(5)].concat(), &[DONE]),
        (1, 6, 5, tick(6), &[DONE]),
        (0, 50, 0, tick(50), &[DONE]),
    ] {
        let reply = raw.ask(1, &[4, guaranteed, first, requires], &payload).await;
        assert!(reply.starts_with(expected), "batch {first}: {}", reply.escape_ascii());
    }
    assert!(raw.ask(1, b"\x63 a request of a later release", b"").await.starts_with(&[FAILED, 1]));
    assert_eq!(raw.ask(1, b"\x08 a field of a later release", b"").await, [DONE]);
    expect_ticks(&mut consumer, [1, 2, 3, 50, 4, 5, 6]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn bad_frames_cost_only_their_own_connection() {
    let (service, client) = start_with("request_timeout = '1s'");
    let mut bystander = client.consumer("plant").open().await.unwrap();
    let frame = |message: &[u8]| [&[message.len() as u8, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0], message].concat();
    let (long_text, long_list) =
        (frame(b"\x03\xfd\xff\xff\xff\xff\xff\xff\xff\x7f"), frame(b"\x06\xfc\xff\xff\xff\xff"));
    for bytes in [vec![0xff; 12], long_text, long_list, frame(b"")] {
        let mut raw = Raw::greeted(&service).await;
        raw.0.write_all(&bytes).await.unwrap();
        assert!(raw.receive().await.1.starts_with(&[ENDED, 1]));
        raw.expect_close().await;
    }
    let mut stalled = Raw::greeted(&service).await;
    stalled.0.write_all(&[9, 0, 0]).await.unwrap();
    stalled.expect_close().await;
    Raw(TcpStream::connect(service.address("native")).await.unwrap()).expect_close().await;

    send_ticks(&client.publisher("plant").open().await.unwrap(), 0..1).await;
    expect_ticks(&mut bystander, [0]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_service_serves_a_newer_client_that_still_speaks_its_version_and_no_other() {
    let (service, _) = start();
    let connect = async || Raw(TcpStream::connect(service.address("native")).await.unwrap());
    let (mut newer, mut too_new) = (connect().await, connect().await);
    newer.exchange_preambles(b"CNFY\x01\0\x09\0").await;
    assert_eq!(newer.ask(0, b"\0\0\0", b"").await[0], 0);
    assert_eq!(too_new.exchange_preambles(b"CNFY\x08\0\x09\0").await, PREAMBLE);
    too_new.expect_close().await;
    service.wait_for_log(&["protocol mismatch", "versions 8 to 9"]);
}

/// A service that answers every request to open with a redirection.
async fn redirecting(preamble: &'static [u8], target: Option<String>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("tcp://{}", listener.local_addr().unwrap());
    let target = target.unwrap_or_else(|| url.clone());
    tokio::spawn(async move {
        let mut raw = Raw(listener.accept().await.unwrap().0);
        raw.exchange_preambles(preamble).await;
        while raw.0.peek(&mut [0]).await.is_ok_and(|count| count > 0) {
            match raw.receive().await {
                (0, _) => raw.send(0, b"\0\0\x01\xfa", b"").await,
                (session, _) => {
                    raw.send(session, b"\x63 a message of a later release", b"").await;
                    raw.send(
                        session,
                        &[&[FAILED, 5, 0, target.len() as u8], target.as_bytes()].concat(),
                        b"",
                    )
                    .await;
                }
            }
        }
    });
    url
}

#[tokio::test(flavor = "multi_thread")]
async fn the_client_follows_a_redirection_but_not_for_ever_and_names_a_version_mismatch() {
    let (service, client) = start();
    let open_at = async |url: String| factory(&url).connections(1).client().consumer("plant").open().await;
    let mut redirected = open_at(redirecting(PREAMBLE, Some(url(&service))).await).await.unwrap();
    send_ticks(&client.publisher("plant").open().await.unwrap(), 0..1).await;
    expect_ticks(&mut redirected, [0]).await;

    let circular = open_at(redirecting(PREAMBLE, None).await).await;
    assert!(matches!(circular, Err(Error::Unreachable(text)) if text.contains("redirected more than")));
    let mismatch = open_at(redirecting(b"CNFY\x02\0\x03\0", None).await).await;
    assert!(matches!(mismatch, Err(Error::ProtocolMismatch(text)) if text.contains("versions 2 to 3")));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_client_follows_eight_redirections_and_not_nine() {
    let (service, _) = start();
    for (count, arrives) in [(8, true), (9, false)] {
        let mut address = url(&service);
        for _ in 0..count {
            address = redirecting(PREAMBLE, Some(address)).await;
        }
        assert_eq!(factory(&address).client().consumer("plant").open().await.is_ok(), arrives);
    }
}
