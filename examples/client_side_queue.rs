//! A publisher goes on while the service is away. Run it with `cargo run --example client_side_queue`.

use std::time::Duration;

use cosnotify::client::{ConnectionFactory, Error};
use cosnotify::server::{Server, Service};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let service = Server::builder().data_dir(folder.path().join("service"));
    let server = service.clone().listen(Service::Native, "127.0.0.1:0").start().await?;
    let address = server.address(Service::Native).ok_or("no native service")?;

    let factory = ConnectionFactory::from_url(&format!("tcp://{address}"))?;
    let client = factory.retry_interval(Duration::from_millis(100)).client();
    let mut archive = client.consumer("shop").durable("archive").open().await?;
    let till = client.publisher("shop").queue(folder.path().join("queue")).open().await?;

    server.shutdown().await?;
    println!("the service is away");
    for order in 1..=3 {
        println!("order {order}: {:?}", till.publish("Shop/Order", &order).await?);
    }
    let heartbeat = till.event("Shop/Heartbeat").volatile().publish(&()).await;
    println!("a volatile heartbeat: {heartbeat:?}");
    assert!(matches!(heartbeat, Err(Error::Discarded(_))));

    let _server = service.listen(Service::Native, address).start().await?;
    println!("the service is back");
    for expected in 1..=3 {
        let order: i32 = archive.receive().await?.data()?;
        println!("archived order {order}");
        assert_eq!(order, expected);
    }
    Ok(till.close().await?)
}
