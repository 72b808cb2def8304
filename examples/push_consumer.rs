//! A push consumer in both of its styles: a stream, and a handler. Run it with `cargo run --example push_consumer`.

use async_trait::async_trait;
use cosnotify::client::{Client, Delivery, Event, Handler, HandlerError};
use cosnotify::server::{Server, Service};
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

#[derive(Debug, Serialize, Deserialize)]
struct Alarm {
    severity: u8,
    text: String,
}

struct Pager(mpsc::Sender<String>);

#[async_trait]
impl Handler for Pager {
    async fn on_event(&mut self, event: &Event) -> Result<(), HandlerError> {
        Ok(self.0.send(event.data::<Alarm>()?.text).await?)
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Against `cosnotify serve`, the next three lines are `Client::connect("localhost")`.
    let server = Server::builder().listen(Service::Native, "127.0.0.1:0").start().await?;
    let address = server.address(Service::Native).ok_or("no native service")?;
    let client = Client::connect(&format!("tcp://{address}")).await?;

    let everything = client.consumer("plant").subscribe("Plant/*").open().await?;
    let mut serious = client.consumer("plant").filter("$severity >= 4").open().await?;

    let publisher = client.publisher("plant").open().await?;
    for (severity, text) in [(1, "Door open"), (5, "Pump 7 is hot"), (2, "Tank low")] {
        publisher.publish("Plant/Alarm", &Alarm { severity, text: text.into() }).await?;
    }

    let mut first_three = everything.take(3);
    while let Some(delivery) = first_three.next().await {
        match delivery? {
            Delivery::Event(event) => println!("stream: {:?}", event.data::<Alarm>()?),
            notice => println!("stream: {notice:?}"),
        }
    }

    let (sender, mut pages) = mpsc::channel(1);
    let mut pager = Pager(sender);
    let page = tokio::select! {
        ended = serious.run(&mut pager) => return Err(ended.into()),
        page = pages.recv() => page.unwrap_or_default(),
    };
    println!("handler: {page}");
    assert_eq!(page, "Pump 7 is hot");
    Ok(())
}
