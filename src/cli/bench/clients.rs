//! The benchmark's publishers and consumers, of either protocol.

use std::sync::Arc;

use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::meter::Meter;
use super::phase::Phase;
use super::report::Figures;
use super::sender::{Octets, Sender};
use super::workload::Workload;
use crate::cli::demo::{Consumer, stub};
use crate::cli::failure::{Exit, Failure};
use crate::client::ConnectionFactory;
use crate::model::{Any, TypeCode, Value};

pub(super) struct Clients {
    meter: Arc<Meter>,
    senders: Vec<Arc<Sender>>,
    consuming: JoinSet<Result<(), Failure>>,
    done: CancellationToken,
}

impl Clients {
    pub async fn native(
        workload: Workload,
        factory: &ConnectionFactory,
        channel: &str,
    ) -> Result<Self, Failure> {
        let mut clients = Self::new(workload);
        match clients.open_native(workload, factory, channel).await {
            Ok(()) => Ok(clients),
            Err(failure) => {
                clients.close().await.ok();
                Err(failure)
            }
        }
    }

    pub async fn iiop(workload: Workload, factory: &str) -> Result<Self, Failure> {
        let mut clients = Self::new(workload);
        let channel = stub(factory)?.create_channel(&[]).await?;
        for _ in 0..workload.consumers {
            let mut consumer = Consumer::start("bench").await?;
            channel.attach_consumer(&consumer, &[]).await?;
            let (meter, done) = (clients.meter.clone(), clients.done.clone());
            clients.consuming.spawn(async move {
                while let Some(Some(event)) = done.run_until_cancelled(consumer.receive()).await {
                    meter.arrived(&event.name);
                }
                Ok(())
            });
        }
        for _ in 0..workload.publishers {
            let value = Value::Octets(vec![0; workload.size as usize]);
            let body = Any { ty: TypeCode::sequence(&TypeCode::OCTET), value };
            clients.senders.push(Arc::new(Sender::Iiop { proxy: channel.attach_supplier(&[]).await?, body }));
        }
        Ok(clients)
    }

    /// However it ends, it leaves no client state in the service.
    pub async fn run(mut self, phases: &[Phase]) -> Result<Vec<Figures>, Failure> {
        let measuring = async {
            let mut figures = Vec::new();
            for phase in phases {
                figures.push(phase.run(&self.senders, &self.meter).await?);
            }
            Ok(figures)
        };
        let measured = tokio::select! {
            measured = measuring => measured,
            Some(Ok(Err(failure))) = self.consuming.join_next() => Err(failure),
            _ = tokio::signal::ctrl_c() => Err(Exit::Failed.because("interrupted")),
        };
        let closed = self.close().await;
        measured.and_then(|figures| closed.map(|()| figures))
    }

    fn new(workload: Workload) -> Self {
        let meter = Arc::new(Meter::new(workload.consumers));
        Self { meter, senders: Vec::new(), consuming: JoinSet::new(), done: CancellationToken::new() }
    }

    async fn open_native(
        &mut self,
        workload: Workload,
        factory: &ConnectionFactory,
        channel: &str,
    ) -> Result<(), Failure> {
        // A lost connection spoils the figures, so it ends the run.
        let factory = factory.clone().reconnect(false);
        // With a type of its own, a run shares no events with another on the same channel.
        let run = getrandom::u32().map_err(|error| Exit::Failed.because(error))?;
        let event_type = format!("Bench/{run:08x}");
        for number in 0..workload.consumers {
            let builder = factory.client().consumer(channel).subscribe(event_type.as_str());
            // Only events that a stored client waits for are written.
            let builder = if workload.guaranteed {
                builder.durable(format!("bench-{run:08x}-{number}"))
            } else {
                builder
            };
            let (mut consumer, meter, done) = (builder.open().await?, self.meter.clone(), self.done.clone());
            self.consuming.spawn(async move {
                let receiving = async {
                    loop {
                        match consumer.receive().await {
                            Ok(event) => meter.arrived(event.name()),
                            Err(error) => return error,
                        }
                    }
                };
                match done.run_until_cancelled(receiving).await {
                    Some(error) => Err(error.into()),
                    None => Ok(consumer.destroy().await?),
                }
            });
        }
        for _ in 0..workload.publishers {
            let builder = factory.client().publisher(channel);
            let publisher =
                if workload.guaranteed { builder.guaranteed() } else { builder.volatile() }.open().await?;
            let (event_type, body) = (event_type.clone(), Octets(vec![0; workload.size as usize]));
            self.senders.push(Arc::new(Sender::Native { publisher, event_type, body }));
        }
        Ok(())
    }

    async fn close(self) -> Result<(), Failure> {
        self.done.cancel();
        let mut outcomes = self.consuming.join_all().await;
        for sender in self.senders {
            if let Sender::Native { publisher, .. } = &*sender {
                outcomes.push(publisher.clone().destroy().await.map_err(Failure::from));
            }
        }
        outcomes.into_iter().collect()
    }
}
