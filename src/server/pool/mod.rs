//! The threads that drive a service's connections.

mod dedicated;
mod shared;
mod worker;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::Deserialize;

use dedicated::Dedicated;
pub(super) use shared::SharedThreads;

use crate::broker::Broker;
use crate::net::Service;

/// All that one connection does. It must open its socket when first polled, on the thread that it was given.
type Work = BoxFuture<'static, ()>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Model {
    #[default]
    Shared,
    Dedicated,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Threads {
    pub model: Model,
    pub min: usize,
    pub max: usize,
    pub idle_timeout: Duration,
}

pub(super) enum Pool {
    /// The runtime that the listener and the broker run on.
    Shared(tokio::runtime::Handle, Broker),
    /// Its threads end when it is dropped.
    Dedicated(Arc<Dedicated>),
}

impl Pool {
    pub fn new(service: Service, threads: Threads, broker: &Broker) -> io::Result<Self> {
        let pool = match threads.model {
            Model::Shared => Self::Shared(tokio::runtime::Handle::current(), broker.clone()),
            Model::Dedicated => Self::Dedicated(Dedicated::new(service, threads)),
        };
        if let Self::Dedicated(pool) = &pool {
            pool.fill()?;
        }
        Ok(pool)
    }

    /// Fails, and drops the work, if there is no thread for it. A panic in it costs only its connection.
    pub fn run(&self, work: Work) -> io::Result<()> {
        match self {
            Self::Shared(runtime, broker) => {
                runtime.spawn(broker.clone().share_cpu(work));
                Ok(())
            }
            Self::Dedicated(pool) => pool.run(work),
        }
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Shared(runtime, broker) => runtime.metrics().num_workers() + broker.spare_threads_in_use(),
            Self::Dedicated(pool) => pool.size(),
        }
    }

    /// Those that are alive on threads of its own.
    pub fn tasks(&self) -> usize {
        match self {
            Self::Shared(..) => 0,
            Self::Dedicated(pool) => pool.tasks(),
        }
    }

    pub fn model_name(&self) -> &'static str {
        match self {
            Self::Shared(..) => "shared",
            Self::Dedicated(_) => "dedicated",
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if let Self::Dedicated(pool) = self {
            pool.close();
        }
    }
}
