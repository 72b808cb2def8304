mod conformance;
mod damage;
mod format;
#[cfg(feature = "postgres-tests")]
pub mod postgres;
mod samples;
mod transfer;
