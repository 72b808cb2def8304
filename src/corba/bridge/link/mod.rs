//! A bridge between two cosnotify services, by the interface `Cosnotify::BridgeHost`.
//!
//! The bridge is a consumer and a publisher on both channels. Neither consumer passes on what the publisher
//! beside it has published, so nothing comes back. The service that declares the bridge makes all the calls.

mod caller;
mod host;
mod receiver;
mod sender;
mod wire;

pub(super) use self::caller::Link;
pub(super) use self::host::Guests;
pub(super) use self::receiver::Receiver;
pub(super) use self::sender::Sender;
