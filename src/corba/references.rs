//! Makes the references that the service hands out, and recognises them when they come back.

use super::key::{Keys, Object};
use crate::model::ObjectRef;
use crate::net::HostPort;
use crate::orb::{CodeSetOffer, Component, IiopProfile, SslPort, ior_text};

/// Clients derived from omniNotify's examples read a reference into a buffer of 512 bytes.
const MAX_IOR_TEXT: usize = 511;

/// Where clients reach one node's CORBA services. At least one is present.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Addresses {
    pub iiop: Option<HostPort>,
    pub ssliop: Option<HostPort>,
}

pub(super) struct References {
    keys: Keys,
    here: Addresses,
}

impl References {
    pub fn new(secret: &[u8; 16], here: Addresses) -> Self {
        Self { keys: Keys::new(secret), here }
    }

    /// A reference to this node, which lists as many of the `others` as leave its text short enough.
    pub fn to(&self, object: Object, others: &[HostPort]) -> ObjectRef {
        self.at(&self.here, object, others)
    }

    pub fn at(&self, node: &Addresses, object: Object, others: &[HostPort]) -> ObjectRef {
        let host = node.iiop.as_ref().or(node.ssliop.as_ref()).map(|address| address.host.clone());
        let port_of = |address: &Option<HostPort>| address.as_ref().and_then(|address| address.port);
        let tls = port_of(&node.ssliop).map(|port| Component::Ssl(SslPort::new(port)));
        let mut profile = IiopProfile {
            minor_version: 2,
            host: host.unwrap_or_default(),
            port: port_of(&node.iiop).unwrap_or(0),
            key: self.keys.encode(object),
            components: [Component::CodeSets(CodeSetOffer::ours())].into_iter().chain(tls).collect(),
        };
        let mut reference =
            ObjectRef { type_id: object.interface.type_id(), profiles: vec![profile.encode()] };
        for other in others.iter().filter(|&other| Some(other) != node.iiop.as_ref()) {
            profile.components.push(Component::AlternateAddress(other.host.clone(), other.port.unwrap_or(0)));
            let longer = ObjectRef { type_id: reference.type_id.clone(), profiles: vec![profile.encode()] };
            if ior_text(&longer).len() > MAX_IOR_TEXT {
                break;
            }
            reference = longer;
        }
        reference
    }

    pub fn of_key(&self, key: &[u8]) -> Option<Object> {
        self.keys.decode(key)
    }

    /// The object that a reference names, if it is one of ours. Its address does not matter.
    pub fn recognise(&self, reference: &ObjectRef) -> Option<Object> {
        let mut profiles = reference.profiles.iter().filter(|(tag, _)| *tag == IiopProfile::TAG);
        profiles.find_map(|(_, bytes)| self.of_key(&IiopProfile::decode(bytes).ok()?.key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::corba::interface::Interface;
    use crate::model::Uid;

    #[test]
    fn a_channels_reference_stays_short_however_many_nodes_there_are() {
        let address = |host: &str| host.parse::<HostPort>().unwrap();
        let host = "notify-01.control-network.observatory.example.org";
        let here = Addresses {
            iiop: Some(address(&format!("{host}:1"))),
            ssliop: Some(address(&format!("{host}:2"))),
        };
        let references = References::new(&[1; 16], here);
        let channel = Object { interface: Interface::Channel, channel: 9, uid: Uid(5) };
        let others: Vec<HostPort> = (0..50).map(|node| address(&format!("10.0.0.{node}:1"))).collect();
        let (alone, clustered) = (references.to(channel, &[]), references.to(channel, &others));
        assert!(ior_text(&alone).len() < ior_text(&clustered).len() && ior_text(&clustered).len() < 512);
        assert_eq!(references.recognise(&clustered), Some(channel));
    }
}
