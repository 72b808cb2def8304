//! `demo --keep`: a small plant whose clients publish, fall behind, crash and return, for ever.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::select_all;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::consumer::Consumer;
use super::stubs::Stub;
use crate::cli::Failure;
use crate::client::{Client, ConsumerBuilder, Order, Qos, Subscription};
use crate::model::{Property, TimeT};

pub(super) const ALARMS: &str = "alarms";
const TELEMETRY: &str = "telemetry";
const COMMANDS: &str = "commands";
const PERSISTENT: i16 = 1;
const TICK: Duration = Duration::from_millis(100);
/// How long a client that an operator has thrown out stays away.
const SULK: Duration = Duration::from_secs(15);

type Part = Result<(), Failure>;

/// Makes the channels, and a durable consumer that never comes back for its events.
pub(super) async fn prepare(client: &Client) -> Part {
    let limit = Qos::new().with("MaxEventsPerConsumer", 150);
    let absent = client.consumer(ALARMS).durable("night-shift").application("shift report").qos(limit);
    Ok(absent.subscribe("Plant/Alarm").open().await?.close().await?)
}

/// `alarms` is that channel as CORBA clients see it.
pub(super) async fn run(client: &Client, alarms: &Stub) -> Infallible {
    let named = |channel, id, application| client.consumer(channel).client_id(id).application(application);
    let urgent = || Subscription::to("Plant/Alarm").filter("$severity >= 3");
    let pager = || named(ALARMS, "pager", "on-call pager").group("durable").subscribe(urgent());
    let historian = || named(TELEMETRY, "historian", "historian").shared(Order::ByPublisher);
    let trends = || {
        named(TELEMETRY, "trend-plot", "control room")
            .filter("$sensor == 'pressure'")
            .prefetch(32)
            .qos(Qos::new().with("MaxEventsPerConsumer", 2000))
    };
    let parts = [
        again(|| raise_alarms(client, "boiler-1", 3)).boxed_local(),
        again(|| raise_alarms(client, "turbine-2", 7)).boxed_local(),
        again(|| measure(client)).boxed_local(),
        again(|| command(client)).boxed_local(),
        again(|| consume(pager(), Duration::ZERO)).boxed_local(),
        again(|| consume(historian(), Duration::ZERO)).boxed_local(),
        again(|| consume(historian(), Duration::ZERO)).boxed_local(),
        again(|| consume(trends(), Duration::from_millis(7))).boxed_local(),
        again(|| consume(named(COMMANDS, "valve-7", "valve controller"), Duration::ZERO)).boxed_local(),
        again(|| flaky_archive(alarms)).boxed_local(),
        again(|| failing_display(alarms)).boxed_local(),
        again(|| silent_supplier(alarms)).boxed_local(),
    ];
    select_all(parts).await.0
}

/// Whoever looks at the demo is meant to disconnect and destroy things, so a part that fails starts over.
async fn again<F: Future<Output = Part>>(part: impl Fn() -> F) -> Infallible {
    loop {
        if part().await.is_err() {
            sleep(SULK).await;
        }
    }
}

async fn raise_alarms(client: &Client, unit: &str, ticks: u32) -> Part {
    const CAUSES: [&str; 5] = ["pressure high", "bearing hot", "valve stuck", "flow low", "vibration"];
    let publisher =
        client.publisher(ALARMS).client_id(unit).application("plant gateway").guaranteed().open().await?;
    for (number, cause) in (0_u64..).zip(CAUSES.iter().cycle()) {
        let alarm = json!({ "unit": unit, "severity": 1 + number * number % 7 % 4, "text": cause });
        publisher.publish("Plant/Alarm", &alarm).await?;
        sleep(TICK * ticks).await;
    }
    Ok(())
}

/// The rate swells and ebbs, so that the slow consumer falls behind and catches up.
async fn measure(client: &Client) -> Part {
    let publisher = client
        .publisher(TELEMETRY)
        .client_id("sensor-bus")
        .application("plant gateway")
        .volatile()
        .open()
        .await?;
    let began = Instant::now();
    loop {
        let time = began.elapsed().as_secs_f64();
        let swell = (time / 5.0).sin() + (time / 1.7).sin() / 4.0;
        for sensor in ["pressure", "flow", "temperature"].iter().cycle().take((28.0 + 14.0 * swell) as usize)
        {
            let reading = json!({ "sensor": sensor, "value": (5000.0 + 900.0 * swell).round() / 100.0 });
            publisher.send("Plant/Reading", &reading).await?;
        }
        sleep(TICK).await;
    }
}

async fn command(client: &Client) -> Part {
    let publisher = client.publisher(COMMANDS).client_id("sequencer").open().await?;
    for open in [true, false].iter().cycle() {
        publisher.publish("Plant/SetValve", &json!({ "valve": 7, "open": open })).await?;
        sleep(TICK * 10).await;
    }
    Ok(())
}

async fn consume(consumer: ConsumerBuilder, work: Duration) -> Part {
    let mut consumer = consumer.open().await?;
    loop {
        consumer.receive().await?;
        if !work.is_zero() {
            sleep(work).await;
        }
    }
}

async fn receive_for(consumer: &mut Consumer, seconds: u64) {
    timeout(Duration::from_secs(seconds), async { while consumer.receive().await.is_some() {} }).await.ok();
}

/// A Persistent CORBA consumer that is down half of the time.
async fn flaky_archive(alarms: &Stub) -> Part {
    let mut archive = Consumer::start("archive").await?;
    let qos = [
        Property::new("ConnectionReliability", PERSISTENT),
        Property::new("ReconnectInterval", TimeT::from_secs(2)),
        Property::new("MaxReconnectAttempts", 30),
    ];
    let proxy = alarms.attach_consumer(&archive, &qos).await?;
    while !proxy.is_destroyed().await? {
        receive_for(&mut archive, 15).await;
        archive.crash().await;
        sleep(Duration::from_secs(15)).await;
        archive.restart().await?;
    }
    Ok(())
}

/// A BestEffort CORBA consumer, which its crash costs its proxy.
async fn failing_display(alarms: &Stub) -> Part {
    let mut display = Consumer::start("display").await?;
    alarms.attach_consumer(&display, &[Property::new("ConnectionReliability", 0_i16)]).await?;
    receive_for(&mut display, 25).await;
    display.crash().await;
    Ok(())
}

async fn silent_supplier(alarms: &Stub) -> Part {
    const LIMIT: TimeT = TimeT::from_secs(40);
    alarms.attach_supplier(&[Property::new("MaxInactivityInterval", LIMIT)]).await?;
    sleep(LIMIT.into()).await;
    Ok(())
}
