//! What a log of the Telecom Log Service shows of itself.

use bytes::Bytes;

use crate::model::{Event, LogSettings, Position, Utc};

#[derive(Clone, Debug)]
pub(crate) struct LogStatus {
    pub settings: LogSettings,
    /// In bytes, with 0 for none.
    pub max_size: u64,
    /// In seconds, with 0 for none.
    pub record_life: u32,
    pub size: u64,
    /// It includes expired records whose page has yet to go.
    pub records: u64,
    pub is_stored: bool,
    pub is_full: bool,
    /// Why it takes no record of any size.
    pub closed: Option<LogClosed>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum LogClosed {
    #[error("the log's channel keeps no history")]
    Disabled,
    #[error("the log is locked")]
    Locked,
    #[error("the log is off duty")]
    OffDuty,
    #[error("the log is full")]
    Full,
}

/// What a log's factory is to be told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LogNews {
    /// In per cent.
    Threshold {
        crossed: u16,
        observed: u16,
    },
    /// It has begun to forward events that it should log and cannot.
    Skipping(LogClosed),
    /// Its channel's history has been turned on or off.
    Enabled(bool),
    Destroyed,
}

#[derive(Clone, Debug)]
pub(crate) struct LogRecord {
    pub id: Position,
    pub time: Utc,
    pub event: Event,
    /// Those that were set after it was written, encapsulated. They replace any that the event has.
    pub attributes: Option<Bytes>,
}
