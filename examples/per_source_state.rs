//! A running total for each of several meters. Run it with `cargo run --example per_source_state`.

use cosnotify::client::{Client, Delivery};
use cosnotify::server::{Server, Service};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let server = Server::builder().listen(Service::Native, "127.0.0.1:0").start().await?;
    let address = server.address(Service::Native).ok_or("no native service")?;
    let client = Client::connect(&format!("tcp://{address}")).await?;

    let mut meters = client.consumer("power").open().await?.per_source(
        |source| {
            println!("{} appears", source.name());
            0_u32
        },
        |source, total| println!("{} is gone, having used {total} Wh", source.name()),
    );

    for (name, readings) in [("kitchen", [5, 7]), ("garage", [30, 12])] {
        let meter = client.publisher("power").client_id(name).open().await?;
        for watt_hours in readings {
            meter.publish("Meter/Reading", &watt_hours).await?;
        }
        meter.close().await?;
    }

    let mut totals = Vec::new();
    while totals.len() < 4 {
        match meters.pull().await? {
            (Delivery::Event(event), total) => {
                *total += event.data::<u32>()?;
                println!("{} #{}: {total} Wh so far", event.source().name(), event.sequence());
                totals.push(*total);
            }
            (notice, _) => println!("{notice:?}"),
        }
    }
    assert_eq!(totals, [5, 12, 30, 42]);
    Ok(meters.close().await?)
}
