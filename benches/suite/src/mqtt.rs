//! MQTT beside Mosquitto. Both get the same bytes, of MQTT 3.1.1, from the same load generator.

use std::path::Path;

use anyhow::{Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::load::{self, BODY_BYTES, CHANNEL};
use crate::process::Process;
use crate::race::Race;
use crate::{Figures, Round};

const TOPIC: &[u8; 11] = b"Bench/Event";
const LAP_MESSAGES: usize = 100;
/// Deliveries in a run.
const DELIVERIES: usize = 500_000;
const IDLE_CONNECTIONS: usize = 10_000;
/// Where a message of QoS 1 has its packet id.
const ID_OFFSET: usize = 5 + TOPIC.len();

pub async fn compare(cosnotify: &Path, mosquitto: &Path, subscribers: usize) -> Result<Round> {
    let mut round = Round::new();
    for qos in [0, 1] {
        round.push((format!("cosnotify-{qos}"), run(&Process::mqtt(cosnotify)?, qos, subscribers).await?));
        round.push((
            format!("mosquitto-{qos}"),
            run(&Process::mosquitto(mosquitto)?, qos, subscribers).await?,
        ));
    }
    Ok(round)
}

/// The memory of subscribers that get nothing.
pub async fn idle(cosnotify: &Path) -> Result<Round> {
    let (for_mqtt, for_native) = (Process::mqtt(cosnotify)?, Process::cosnotify(cosnotify)?);
    let (factory, mut consumers, mut subscribers) = (for_native.factory()?, Vec::new(), Vec::new());
    for _ in 0..IDLE_CONNECTIONS {
        subscribers.push(subscribe(&for_mqtt, 1).await?);
    }
    let mqtt = for_mqtt.peak_megabytes()?;
    drop(subscribers);
    for _ in 0..IDLE_CONNECTIONS {
        consumers.push(factory.client().consumer(CHANNEL).open().await?);
    }
    let native = for_native.peak_megabytes()?;
    Ok(vec![("mqtt".into(), vec![("peak_mb", mqtt)]), ("native".into(), vec![("peak_mb", native)])])
}

async fn ask(stream: &mut TcpStream, request: &[u8], expected: &[u8]) -> Result<()> {
    let mut answer = vec![0; expected.len()];
    stream.write_all(request).await?;
    stream.read_exact(&mut answer).await?;
    ensure!(answer == expected, "the answer is {answer:x?}");
    Ok(())
}

async fn connect(service: &Process) -> Result<TcpStream> {
    let mut stream = TcpStream::connect(service.address).await?;
    stream.set_nodelay(true)?;
    ask(&mut stream, b"\x10\x0c\0\x04MQTT\x04\x02\x02\x58\0\0", b"\x20\x02\0\0").await?;
    Ok(stream)
}

async fn subscribe(service: &Process, qos: u8) -> Result<TcpStream> {
    let mut stream = connect(service).await?;
    let request = [&b"\x82\x0c\0\x01\0\x07Bench/#"[..], &[qos]].concat();
    ask(&mut stream, &request, &[0x90, 3, 0, 1, qos]).await?;
    Ok(stream)
}

fn message(qos: u8, id: u16) -> Vec<u8> {
    let id = &id.to_be_bytes()[..2 * usize::from(qos)];
    let length = 2 + TOPIC.len() + id.len() + BODY_BYTES;
    let head = [0x30 | qos << 1, length as u8 | 0x80, (length >> 7) as u8, 0, TOPIC.len() as u8];
    [&head[..], TOPIC, id, &[b'x'; BODY_BYTES]].concat()
}

/// Reads one lap, and acknowledges each message as soon as it has been read.
async fn receive_lap(stream: &mut TcpStream, qos: u8, buffer: &mut [u8]) -> Result<()> {
    let (size, mut filled) = (buffer.len() / LAP_MESSAGES, 0);
    while filled < buffer.len() {
        let (answered, count) = (filled / size, stream.read(&mut buffer[filled..]).await?);
        ensure!(count > 0, "the service closed a connection");
        filled += count;
        let mut answers = Vec::new();
        for one in buffer[answered * size..filled].chunks_exact(size) {
            ensure!(one[0] == 0x30 | qos << 1, "a packet starts with {:x}", one[0]);
            if qos == 1 {
                answers.extend([0x40, 2, one[ID_OFFSET], one[ID_OFFSET + 1]]);
            }
        }
        stream.write_all(&answers).await?;
    }
    Ok(())
}

async fn run(service: &Process, qos: u8, subscribers: usize) -> Result<Figures> {
    let laps = DELIVERIES / LAP_MESSAGES / subscribers;
    let lap: Vec<u8> = (1..=LAP_MESSAGES as u16).flat_map(|id| message(qos, id)).collect();
    let mut race = Race::new(laps, LAP_MESSAGES);
    for _ in 0..subscribers {
        let (mut stream, mut buffer) = (subscribe(service, qos).await?, lap.clone());
        let ahead = race.add_consumer();
        race.consuming.spawn(load::patiently(async move {
            for _ in 0..laps {
                receive_lap(&mut stream, qos, &mut buffer).await?;
                ahead.add_permits(1);
            }
            Ok(())
        }));
    }
    let mut publisher = connect(service).await?;
    let answers = (1..=LAP_MESSAGES as u8).filter(|_| qos == 1).flat_map(|id| [0x40, 2, 0, id]);
    let answers = Vec::from_iter(answers);
    race.run(service, async || ask(&mut publisher, &lap, &answers).await).await
}
