//! Makes the references that the service hands out, and recognises them when they come back.

use super::key::{Keys, Object};
use super::marshal::iiop_profiles;
use crate::model::{ObjectRef, Service};
use crate::net::HostPort;
use crate::orb::{CodeSetOffer, Component, IiopProfile, SslPort, ior_text};

/// Clients derived from omniNotify's examples read a reference into a buffer of 512 bytes.
const MAX_IOR_TEXT: usize = 511;

/// Where clients reach one node's CORBA services.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Addresses {
    pub iiop: Option<HostPort>,
    pub ssliop: Option<HostPort>,
}

impl Addresses {
    /// The services that listen, or both if neither does.
    pub(super) fn services(&self) -> Vec<Service> {
        match (&self.iiop, &self.ssliop) {
            (Some(_), None) => vec![Service::Iiop],
            (None, Some(_)) => vec![Service::Ssliop],
            _ => vec![Service::Iiop, Service::Ssliop],
        }
    }

    /// A reference to this node, which lists as many of the other `nodes` as leave its text short enough.
    pub(super) fn reference(&self, type_id: String, key: Vec<u8>, nodes: &[HostPort]) -> ObjectRef {
        let host = self.iiop.as_ref().or(self.ssliop.as_ref()).map(|address| address.host.clone());
        let port_of = |address: &Option<HostPort>| address.as_ref().and_then(|address| address.port);
        let tls = port_of(&self.ssliop).map(|port| Component::Ssl(SslPort::new(port)));
        let mut profile = IiopProfile {
            minor_version: 2,
            host: host.unwrap_or_default(),
            port: port_of(&self.iiop).unwrap_or(0),
            key,
            components: [Component::CodeSets(CodeSetOffer::ours())].into_iter().chain(tls).collect(),
        };
        let mut reference = ObjectRef { type_id, profiles: vec![profile.encode()] };
        for other in nodes.iter().filter(|&other| Some(other) != self.iiop.as_ref()) {
            profile.components.push(Component::AlternateAddress(other.host.clone(), other.port.unwrap_or(0)));
            let longer = ObjectRef { type_id: reference.type_id.clone(), profiles: vec![profile.encode()] };
            if ior_text(&longer).len() > MAX_IOR_TEXT {
                break;
            }
            reference = longer;
        }
        reference
    }
}

pub(super) struct References {
    keys: Keys,
    here: Addresses,
}

impl References {
    pub fn new(secret: &[u8; 16], here: Addresses) -> Self {
        Self { keys: Keys::new(secret), here }
    }

    pub fn here(&self) -> &Addresses {
        &self.here
    }

    pub fn key(&self, object: Object) -> Vec<u8> {
        self.keys.encode(object)
    }

    pub fn of_key(&self, key: &[u8]) -> Option<Object> {
        self.keys.decode(key)
    }

    /// The object that a reference names, if it is one of ours. Its address does not matter.
    pub fn recognise(&self, reference: &ObjectRef) -> Option<Object> {
        iiop_profiles(reference).find_map(|profile| self.of_key(&profile.key))
    }
}

/// Whether an older reference still reaches the object of a newer one. Those of a cluster vary with its nodes.
pub(super) fn leads_to(older: &ObjectRef, newer: &ObjectRef) -> bool {
    let (Some(older), Some(newer)) = (iiop_profiles(older).next(), iiop_profiles(newer).next()) else {
        return false;
    };
    let is_there = |host: &str, port: u16| host == newer.host && port == newer.port;
    let is_listed =
        |one: &Component| matches!(one, Component::AlternateAddress(host, port) if is_there(host, *port));
    older.key == newer.key && (is_there(&older.host, older.port) || older.components.iter().any(is_listed))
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
        let among =
            |nodes| references.here().reference(channel.interface.type_id(), references.key(channel), nodes);
        let (alone, clustered) = (among(&[]), among(&others));
        assert!(ior_text(&alone).len() < ior_text(&clustered).len() && ior_text(&clustered).len() < 512);
        assert_eq!(references.recognise(&clustered), Some(channel));
    }
}
