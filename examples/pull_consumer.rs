//! A pull consumer, which is torn down when it stays idle. Run it with `cargo run --example pull_consumer`.

use std::time::Duration;

use cosnotify::client::{Client, Error, Qos, Teardown};
use cosnotify::server::{Server, Service};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let server = Server::builder().listen(Service::Native, "127.0.0.1:0").start().await?;
    let address = server.address(Service::Native).ok_or("no native service")?;
    let client = Client::connect(&format!("tcp://{address}")).await?;

    let mut readings = client.consumer("weather").open_pull().await?;
    println!("try_pull, with nothing published: {:?}", readings.try_pull().await?);

    let publisher = client.publisher("weather").open().await?;
    publisher.publish("Station/Temperature", &21.5).await?;
    publisher.publish("Station/Temperature", &22.0).await?;

    println!("receive: {}", readings.receive().await?.data::<f64>()?);
    while let Some(delivery) = readings.pull_timeout(Duration::from_millis(100)).await? {
        println!("pull_timeout: {delivery:?}");
    }

    readings.set_qos(Qos::new().with("MaxInactivityInterval", Duration::from_millis(300))).await?;
    let ended = readings.ended().await;
    println!("{ended}");
    assert_eq!(ended, Error::TornDown(Teardown::Inactivity));
    Ok(())
}
