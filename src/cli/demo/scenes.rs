//! What the demo shows. The indented lines are the clients'; the others are the service's own log.

use std::io::Write;
use std::time::Duration;

use tokio::time::sleep;

use super::consumer::Consumer;
use super::stubs::Stub;
use crate::cdr::StructuredEvent;
use crate::cli::{Exit, Failure};
use crate::model::{EventType, Property, TimeT};

const PERSISTENT: i16 = 1;
/// Long enough for the eye to follow, and for a log line to land before the next remark.
const BEAT: Duration = Duration::from_millis(150);
const OUTAGE: Duration = Duration::from_millis(900);

/// The clients that are still connected after the last scene.
pub(super) struct Stage {
    channel: Stub,
    supplier: Stub,
    consumers: Vec<Consumer>,
}

pub(super) async fn play(factory: &Stub) -> Result<Stage, Failure> {
    say("A service is running on loopback. Its clients are real CORBA clients, over IIOP.")?;
    let channel = factory.create_channel(&[]).await?;
    let supplier = channel.attach_supplier(&[]).await?;
    let mut stage = Stage { channel, supplier, consumers: Vec::new() };
    let display = stage.delivery().await?;
    stage.idle_supplier().await?;
    stage.best_effort_consumer(display).await?;
    stage.persistent_consumer().await?;
    stage.late_consumer(factory).await?;
    Ok(stage)
}

impl Stage {
    async fn delivery(&self) -> Result<(Consumer, Stub), Failure> {
        say("\n1. A supplier pushes an event to a consumer.")?;
        let mut display = Consumer::start("display").await?;
        let proxy = self.channel.attach_consumer(&display, &[]).await?;
        self.push("tank level high").await?;
        show_next(&mut display).await?;
        Ok((display, proxy))
    }

    async fn idle_supplier(&self) -> Result<(), Failure> {
        say("\n2. A supplier with MaxInactivityInterval = 500 ms falls silent, and is reaped.")?;
        let qos = [Property::new("MaxInactivityInterval", TimeT::from_millis(500))];
        wait_until_destroyed(&self.channel.attach_supplier(&qos).await?).await
    }

    async fn best_effort_consumer(&self, (mut display, proxy): (Consumer, Stub)) -> Result<(), Failure> {
        say("\n3. A BestEffort consumer crashes, and is dropped at the first failed delivery.")?;
        display.crash().await;
        say("   display crashed")?;
        self.push("valve stuck").await?;
        wait_until_destroyed(&proxy).await
    }

    async fn persistent_consumer(&mut self) -> Result<(), Failure> {
        say("\n4. A Persistent consumer crashes, is retried every 250 ms, and misses nothing.")?;
        let mut archive = Consumer::start("archive").await?;
        let qos = [
            Property::new("ConnectionReliability", PERSISTENT),
            Property::new("ReconnectInterval", TimeT::from_millis(250)),
        ];
        self.channel.attach_consumer(&archive, &qos).await?;
        archive.crash().await;
        say("   archive crashed")?;
        let alarms = ["pump 1 stopped", "pump 2 stopped", "pump 3 stopped"];
        for alarm in alarms {
            self.push(alarm).await?;
        }
        sleep(OUTAGE).await;
        say("   archive restarted")?;
        archive.restart().await?;
        for _ in alarms {
            show_next(&mut archive).await?;
        }
        self.consumers.push(archive);
        Ok(())
    }

    async fn late_consumer(&mut self, factory: &Stub) -> Result<(), Failure> {
        say("\n5. A channel keeps its current state, so a consumer that comes late gets the active alarms.")?;
        let state = [("StateKey", "$event_name"), ("StateClear", "$severity == 0"), ("StartFrom", "state")];
        let channel = factory.create_channel(&state.map(|(name, text)| Property::new(name, text))).await?;
        let supplier = channel.attach_supplier(&[]).await?;
        for (name, severity, text) in [
            ("fan", 2, "fan slow"),
            ("door", 1, "door open"),
            ("fan", 3, "fan stopped"),
            ("door", 0, "door shut"),
            ("tank", 2, "tank low"),
        ] {
            say(&format!("   supplier pushed {text:?}"))?;
            let (event_type, data) =
                (EventType::new("Plant", "Alarm"), vec![Property::new("severity", severity)]);
            supplier
                .push(&StructuredEvent {
                    event_type,
                    name: name.into(),
                    data,
                    body: text.into(),
                    header: Vec::new(),
                })
                .await?;
        }
        say("   screen connected")?;
        let mut screen = Consumer::start("screen").await?;
        channel.attach_consumer(&screen, &[]).await?;
        for _active in ["fan", "tank"] {
            show_next(&mut screen).await?;
        }
        self.consumers.push(screen);
        Ok(())
    }

    async fn push(&self, text: &str) -> Result<(), Failure> {
        say(&format!("   supplier pushed {text:?}"))?;
        let event_type = EventType::new("Plant", "Alarm");
        self.supplier.push(&StructuredEvent { event_type, body: text.into(), ..Default::default() }).await?;
        sleep(BEAT).await;
        Ok(())
    }
}

async fn show_next(consumer: &mut Consumer) -> Result<(), Failure> {
    let event = consumer.receive().await.ok_or_else(|| Exit::Failed.because("a consumer has stopped"))?;
    say(&format!("   {} received {:?}", consumer.name, event.body.as_str().unwrap_or_default()))?;
    sleep(BEAT).await;
    Ok(())
}

async fn wait_until_destroyed(proxy: &Stub) -> Result<(), Failure> {
    while !proxy.is_destroyed().await? {
        sleep(BEAT).await;
    }
    sleep(BEAT).await;
    Ok(())
}

pub(super) fn say(text: &str) -> std::io::Result<()> {
    writeln!(std::io::stdout(), "{text}")
}
