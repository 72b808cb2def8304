//! Runs the notification service inside a program, and passes an event through it.

use cosnotify::client::Client;
use cosnotify::server::{Server, Service};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Without `data_dir`, nothing is written to disk.
    let server = Server::builder()
        .listen(Service::Iiop, "127.0.0.1:0")
        .listen(Service::Native, "127.0.0.1:0")
        .set("default_qos.PingInterval", "30s")
        .start()
        .await?;
    println!("CORBA clients start from {}", server.ior().ok_or("no IIOP service")?);

    let address = server.address(Service::Native).ok_or("no native service")?;
    let client = Client::connect(&format!("tcp://{address}")).await?;
    let mut consumer = client.consumer("greetings").open().await?;
    client.publisher("greetings").open().await?.publish("Example/Greeting", "hello").await?;
    println!("received {}", consumer.receive().await?.data::<String>()?);
    consumer.close().await?;

    server.shutdown().await?;
    Ok(())
}
