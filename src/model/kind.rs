//! The axes along which proxies differ.

use std::fmt;

use super::Side;

/// Who starts the transfer of an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Flow {
    Push,
    Pull,
}

/// The form in which a CORBA client exchanges events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Style {
    Any,
    Structured,
    Sequence,
    /// A plain CosEvent client: anys, and no ids, filters or updates of its own.
    Plain,
}

/// What a proxy is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ProxyKind {
    Corba {
        side: Side,
        flow: Flow,
        style: Style,
    },
    /// A client that calls in, over the native protocol or HTTP.
    Native(Side),
}

impl ProxyKind {
    pub fn side(self) -> Side {
        match self {
            Self::Corba { side, .. } | Self::Native(side) => side,
        }
    }

    /// Whether the service calls the client to move events: a push consumer or a pull supplier.
    pub fn is_called(self) -> bool {
        matches!(
            self,
            Self::Corba { side: Side::Consumer, flow: Flow::Push, .. }
                | Self::Corba { side: Side::Supplier, flow: Flow::Pull, .. }
        )
    }

    pub fn is_native(self) -> bool {
        matches!(self, Self::Native(_))
    }

    /// Whether it is a Notification Service proxy, which admins list and which gets updates.
    pub fn is_notify(self) -> bool {
        matches!(self, Self::Corba { style, .. } if style != Style::Plain)
    }

    pub fn is_batched(self) -> bool {
        matches!(self, Self::Corba { style: Style::Sequence, .. })
    }
}

impl fmt::Display for ProxyKind {
    /// Follows the IDL, where a proxy is named for its own role: `structured_push_supplier` serves a consumer.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Corba { side, flow, style } = *self else {
            let role = if self.side() == Side::Consumer { "subscriber" } else { "publisher" };
            return write!(out, "native_{role}");
        };
        let style = match style {
            Style::Any => "any",
            Style::Structured => "structured",
            Style::Sequence => "sequence",
            Style::Plain => "event",
        };
        let flow = if flow == Flow::Push { "push" } else { "pull" };
        write!(out, "{style}_{flow}_{}", side.opposite().name())
    }
}
