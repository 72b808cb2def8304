//! Tells a bridge's proxies in TAO from other clients'.
//!
//! After a restart TAO gives out the same references again, to whoever asks first. So each proxy is marked with
//! a number in its MaximumBatchSize, which TAO stores with a persistent proxy and uses only for sequences.

use std::hash::Hasher;

use siphasher::sip::SipHasher24;

use super::role::Role;
use crate::cdr;
use crate::corba::bridge::calls::CALL_TIMEOUT;
use crate::corba::marshal::iiop_profiles;
use crate::corba::peers::call_within;
use crate::model::{Any, ObjectRef, Property, QosName};
use crate::orb::{CallError, Component, ExceptionKind, Remote};

const TAO_ORB_TYPE: u32 = 0x5441_4f00;
const PROPERTY: QosName = QosName::MaximumBatchSize;
/// Above any size that a client would choose.
const LOWEST: i32 = 1 << 30;

/// `None` for a proxy of any other service.
#[derive(Clone, Copy)]
pub(super) struct Mark(Option<i32>);

impl Mark {
    /// `key` is that of the bridge's own object, which differs between services and survives their moves.
    pub fn new(proxy: &ObjectRef, role: Role, key: &[u8]) -> Self {
        let mut hasher = SipHasher24::new();
        hasher.write(key);
        hasher.write_u8(role as u8);
        Self(is_tao(proxy).then(|| LOWEST | (hasher.finish() >> 34) as i32))
    }

    /// It belongs in every `set_qos`, as TAO stores only the properties of the last.
    pub fn property(self) -> Option<Property> {
        self.0.map(|number| Property::new(PROPERTY.name(), Any::from(number)))
    }

    /// Fails with OBJECT_NOT_EXIST if the reference now leads to another object.
    pub async fn check(self, proxy: &Remote) -> Result<(), CallError> {
        let Some(number) = self.0 else { return Ok(()) };
        let qos = match call_within(CALL_TIMEOUT, proxy, "get_qos", |_| Ok(())).await {
            Ok(reply) => cdr::read_properties(&mut reply.reader())?,
            Err(cause) if cause.kind() == ExceptionKind::BadOperation => Vec::new(),
            Err(cause) => return Err(cause),
        };
        let is_mark =
            |one: &Property| one.name == PROPERTY.name() && one.value.as_integer() == Some(number.into());
        match qos.iter().any(is_mark) {
            true => Ok(()),
            false => {
                Err(CallError::System(ExceptionKind::ObjectNotExist.because("the proxy is another client's")))
            }
        }
    }
}

pub(super) fn is_tao(reference: &ObjectRef) -> bool {
    iiop_profiles(reference)
        .flat_map(|profile| profile.components)
        .any(|one| matches!(one, Component::OrbType(TAO_ORB_TYPE)))
}
