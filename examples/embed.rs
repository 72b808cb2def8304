//! Runs the notification service inside a program, and passes an event through it.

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

    server.shutdown().await?;
    Ok(())
}
