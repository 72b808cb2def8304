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
use shared::Shared;
pub(crate) use worker::Worker;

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

/// Its threads end when it is dropped.
pub(super) enum Pool {
    Shared(Arc<Shared>),
    Dedicated(Arc<Dedicated>),
}

impl Pool {
    pub fn new(service: Service, threads: Threads, main: &Worker) -> io::Result<Self> {
        let pool = match threads.model {
            Model::Shared => Self::Shared(Shared::new(service, threads, main.clone())),
            Model::Dedicated => Self::Dedicated(Dedicated::new(service, threads)),
        };
        match &pool {
            Self::Shared(pool) => pool.fill()?,
            Self::Dedicated(pool) => pool.fill()?,
        }
        Ok(pool)
    }

    /// Fails, and drops the work, if there is no thread for it.
    pub fn run(&self, work: Work) -> io::Result<()> {
        match self {
            Self::Shared(pool) => {
                pool.run(work);
                Ok(())
            }
            Self::Dedicated(pool) => pool.run(work),
        }
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Shared(pool) => pool.size(),
            Self::Dedicated(pool) => pool.size(),
        }
    }

    /// Those that are alive on its threads, but for the main one.
    pub fn tasks(&self) -> usize {
        match self {
            Self::Shared(pool) => pool.tasks(),
            Self::Dedicated(pool) => pool.tasks(),
        }
    }

    pub fn model_name(&self) -> &'static str {
        match self {
            Self::Shared(_) => "shared",
            Self::Dedicated(_) => "dedicated",
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        match self {
            Self::Shared(pool) => pool.close(),
            Self::Dedicated(pool) => pool.close(),
        }
    }
}
