//! Conversations in which one client gets the event of another.

use mqtt_proto::v5::{self, Connect, LastWill, Packet, Publish};
use mqtt_proto::{Pid, QoS};

use crate::fuzzing::doors::{HANGS_UP, OVER, converse};
use crate::mqtt::tests::peer::{greeting, message, subscription};
use crate::net::Service;

const PAYLOAD: &str = r#"{"level":77}"#;

fn turns<const N: usize>(turns: [(u8, Vec<u8>); N]) -> Vec<u8> {
    turns.map(|(how, bytes)| [vec![how], bytes].concat()).join(&OVER)
}

fn packets<const N: usize>(packets: [Packet; N]) -> Vec<u8> {
    packets.map(|packet| packet.encode().unwrap().as_ref().to_vec()).concat()
}

pub(super) fn mqtt_turns() -> Vec<Vec<u8>> {
    let (id, mut seeds) = (Pid::default(), Vec::new());
    for (qos, filter, properties) in [
        (0, "#", &[("from", "oldest")][..]),
        (1, "$share/g/a/+", &[]),
        (2, "a/b", &[("filter", "$level > 1")]),
    ] {
        let listens = packets([greeting("one", 60).into(), subscription(filter, qos, properties).into()]);
        let retained = Publish { retain: true, ..message("a/b", PAYLOAD, qos, 1) };
        let speaks = packets([greeting("", 0).into(), retained.into(), v5::Pubrel::new_success(id).into()]);
        let answers = packets([v5::Pubrec::new_success(id).into(), v5::Pubcomp::new_success(id).into()]);
        let last_will = Some(LastWill::new(QoS::Level1, "a/b".try_into().unwrap(), PAYLOAD.into()));
        let dies = packets([Connect { last_will, ..greeting("two", 5) }.into()]);
        let version_3 = b"\x10\x0d\0\x04MQTT\x04\0\0\x09\0\x01c\x82\x06\0\x01\0\x01#\x01\xc0\0".to_vec();
        seeds.push(turns([(0, listens.clone()), (1, speaks), (0, answers), (2, version_3)]));
        seeds.push(turns([(HANGS_UP, listens.clone()), (1 | HANGS_UP, dies), (0, listens)]));
    }
    seeds
}

fn request(line: &str, headers: &str, body: &str) -> Vec<u8> {
    format!("{line} HTTP/1.1\r\nHost: localhost\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len())
        .into()
}

pub(super) fn http_turns() -> Vec<Vec<u8>> {
    let get = |rest: &str, headers| request(&format!("GET /v1/channels/mqtt/{rest}"), headers, "");
    let post = |rest: &str, headers, body| request(&format!("POST /v1/channels/mqtt/{rest}"), headers, body);
    let plain = || post("events?type=a/b&client_id=p&sequence=1", "", PAYLOAD);
    let binary = "ce-specversion: 1.0\r\nce-id: 1\r\nce-source: s\r\nce-type: a/b\r\nContent-Type: application/json\r\n";
    let structured = format!(r#"{{"specversion":"1.0","id":"1","source":"s","type":"t","data":{PAYLOAD}}}"#);
    let upgrade = "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n\
                   Sec-WebSocket-Key: a\r\nSec-WebSocket-Protocol: mqtt\r\n";
    let listens = packets([greeting("one", 0).into(), subscription("#", 1, &[]).into()]);
    let frame = [&[0x82, 0x80 | listens.len() as u8, 0, 0, 0, 0], &listens[..]].concat();
    vec![
        turns([(0, get("stream?client_id=c&filter=$level%3E1", "")), (1, plain())]),
        turns([(0, get("stream?format=cloudevents", "")), (1, post("events", binary, PAYLOAD))]),
        turns([
            (1, post("events", "Content-Type: application/cloudevents+json\r\n", &structured)),
            (1, get("history", "")),
        ]),
        turns([
            (1, plain()),
            (1, post("events", "", PAYLOAD)),
            (0, get("stream?from=oldest", "Last-Event-ID: 0\r\n")),
        ]),
        turns([
            (0, post("sessions", "", r#"{"client_id":"c","from":"oldest"}"#)),
            (1, plain()),
            (1, get("history", "")),
        ]),
        turns([(0, get("mqtt", upgrade)), (0, frame), (1, plain())]),
    ]
}

#[test]
fn each_conversation_gets_as_far_as_a_delivery() {
    for (service, seeds) in [(Service::Mqtt, mqtt_turns()), (Service::Http, http_turns())] {
        for (number, seed) in seeds.iter().enumerate() {
            let answers = converse(service, seed);
            let answers = String::from_utf8_lossy(&answers);
            assert!(answers.contains(PAYLOAD), "{service:?} {number}: {answers:?}");
        }
    }
}
