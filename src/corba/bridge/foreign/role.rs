//! What each of a bridge's three proxies in a foreign service is for.

use crate::corba::interface::Axes;
use crate::model::{Flow, Side, Style};

/// Anys have a proxy of their own, since TAO does not unwrap one that arrives as a structured event.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Receiving,
    SendingStructured,
    SendingAnys,
}

pub(super) const ROLES: [Role; 3] = [Role::Receiving, Role::SendingStructured, Role::SendingAnys];

impl Role {
    pub fn axes(self) -> Axes {
        let side = if self == Self::Receiving { Side::Consumer } else { Side::Supplier };
        let style = if self == Self::SendingAnys { Style::Any } else { Style::Structured };
        Axes { side, flow: Flow::Push, style }
    }
}
