//! GIOP 1.0 to 1.2 over any byte stream: references, messages, and connections in both directions.
//!
//! It knows no interface. [`serve`] hands requests to a [`Servant`], and a [`Remote`] makes calls.

mod code_sets;
mod exception;
mod inbound;
mod inbox;
mod ior;
mod message;
mod outbound;
mod profile;
mod url;

pub(crate) use code_sets::{CodeSetOffer, code_set_name};
pub(crate) use exception::{Completion, ExceptionKind, Fault, SystemException};
pub(crate) use inbound::{Call, Servant, ServeOptions, serve};
pub(crate) use ior::{ior_text, read_object, write_object};
#[cfg(any(test, feature = "unstable-fuzzing"))]
pub(crate) use outbound::{Address, Dial};
pub(crate) use outbound::{CallError, Client, Remote, Reply, encoding_for};
pub(crate) use profile::{Component, IiopProfile, SslPort};
pub(crate) use url::resolve_url;

#[cfg(test)]
mod tests;
