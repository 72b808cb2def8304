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
    /// A client that calls in, over the native protocol, HTTP or MQTT.
    Native(Side),
    Webhook,
}

impl ProxyKind {
    pub fn side(self) -> Side {
        match self {
            Self::Corba { side, .. } | Self::Native(side) => side,
            Self::Webhook => Side::Consumer,
        }
    }

    /// Whether the service calls the client to move events: a push consumer or a pull supplier.
    pub fn is_called(self) -> bool {
        matches!(
            self,
            Self::Corba { side: Side::Consumer, flow: Flow::Push, .. }
                | Self::Corba { side: Side::Supplier, flow: Flow::Pull, .. }
                | Self::Webhook
        )
    }

    pub fn is_corba(self) -> bool {
        matches!(self, Self::Corba { .. })
    }

    pub fn is_native(self) -> bool {
        matches!(self, Self::Native(_))
    }

    /// Whether it is a Notification Service proxy, which admins list and which gets updates.
    pub fn is_notify(self) -> bool {
        matches!(self, Self::Corba { style, .. } if style != Style::Plain)
    }

    pub fn is_batched(self) -> bool {
        matches!(self, Self::Corba { style: Style::Sequence, .. } | Self::Webhook)
    }
}

impl fmt::Display for ProxyKind {
    /// Follows the IDL, where a proxy is named for its own role: `structured_push_supplier` serves a consumer.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (side, flow, style) = match *self {
            Self::Corba { side, flow, style } => (side, flow, style),
            Self::Native(Side::Consumer) => return out.write_str("native_subscriber"),
            Self::Native(Side::Supplier) => return out.write_str("native_publisher"),
            Self::Webhook => return out.write_str("webhook"),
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
