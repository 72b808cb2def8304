//! Any node answers for any object: references list the other nodes, and requests are forwarded to the owner.

use super::Corba;
use super::dispatch::Outcome;
use super::key::Object;
use super::references::Addresses;
use crate::broker::{Channel, Error};
use crate::model::{ChannelId, Node, ObjectRef};
use crate::net::{HostPort, Service};
use crate::orb::{ExceptionKind, Fault};

fn addresses_of(node: &Node) -> Addresses {
    let of = |service: Service| node.address(service.name())?.parse().ok();
    Addresses { iiop: of(Service::Iiop), ssliop: of(Service::Ssliop) }
}

impl Corba {
    pub(super) fn reference(&self, object: Object) -> ObjectRef {
        self.references.here().reference(
            object.interface.type_id(),
            self.references.key(object),
            &self.nodes(),
        )
    }

    /// The plain IIOP address of every node.
    pub(super) fn nodes(&self) -> Vec<HostPort> {
        let others = self.broker.other_nodes();
        let others = others.iter().filter_map(|node| addresses_of(node).iiop);
        others.chain(self.references.here().iiop.clone()).collect()
    }

    /// Turns word that another node is in charge into a forward to the same key there. It lists no other
    /// node: an ORB that is connected to one of those would ask there again, for ever.
    pub(super) fn redirect(&self, key: &[u8], error: Error) -> Fault {
        let Error::Elsewhere(node) = error else { return error.into() };
        let addresses = addresses_of(&node);
        if addresses == Addresses::default() {
            return ExceptionKind::Transient
                .because(format!("the node {:?} serves no CORBA clients", node.name))
                .into();
        }
        let type_id = self.references.of_key(key).map(|object| object.interface.type_id());
        Fault::Forward(addresses.reference(type_id.unwrap_or_default(), key.to_vec(), &[]))
    }

    /// The channel that a request to `key` needs. It waits while that is between owners.
    pub(super) async fn locate(&self, key: &[u8], id: ChannelId) -> Outcome<Channel> {
        self.broker.locate(id).await.map_err(|error| self.redirect(key, error))
    }

    /// A filter is served where its factory's channel is, or else where a channel holds it.
    pub(super) fn has_filter(&self, filter: Object) -> bool {
        let is_held =
            || self.broker.channels().iter().any(|one| one.inspect(|view| view.holds_filter(filter.uid)));
        let has_left =
            matches!(self.broker.channel(filter.channel), Err(Error::Elsewhere(_) | Error::Moving));
        self.broker.filter(filter.uid).is_ok() && (!has_left || is_held())
    }

    /// How access rules name a channel, whichever node has it.
    pub(super) fn label_of(&self, id: ChannelId) -> String {
        let name = match self.broker.channel(id) {
            Ok(channel) => channel.name().map(String::from),
            Err(_) => self.broker.cluster_view().and_then(|view| view.channels.get(&id)?.name.clone()),
        };
        name.unwrap_or_else(|| id.to_string())
    }
}
