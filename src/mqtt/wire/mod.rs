//! Packets in and out. The rest of the front end knows only those of MQTT 5, which has all that 3.1.1 has.

mod input;
mod output;
mod version_3;

pub(super) use self::input::Input;
pub(super) use self::output::{Output, Sending, encode_properties};
