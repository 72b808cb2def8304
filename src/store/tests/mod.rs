mod conformance;
mod damage;
mod format;
#[cfg(feature = "postgres-tests")]
mod postgres;
mod samples;
mod transfer;
