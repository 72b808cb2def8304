//! The interfaces that the service's objects have, and the names in which the sixteen proxies differ.

use super::logs::LogFamily;
use crate::model::{Flow, ProxyKind, Shape, Side, Style};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Interface {
    Factory,
    Monitor,
    Channel,
    FilterFactory,
    Filter,
    MappingFilter,
    /// Hears of the event types of the remote filter that an admin or a proxy holds under this id.
    FilterWatcher(u32),
    Admin(Side),
    Proxy(Axes),
    /// Its style is `Any`, or `Plain` for CosEvent's.
    TypedProxy(Axes),
    /// What such a proxy gives its client to call. It has that client's own interface.
    Calls(Axes),
    NamingContext,
    BindingIterator,
    /// A bridge as the other service sees it: its consumer and, if it asks for one, its supplier.
    BridgeClient,
    LogFactory(LogFamily),
    Log(LogFamily),
    LogIterator,
    /// Takes a log factory's events from the other nodes of a cluster.
    LogRelay(LogFamily),
}

/// What a proxy's interface follows from. `side` is its client's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Axes {
    pub side: Side,
    pub flow: Flow,
    pub style: Style,
}

const QOS_ADMIN: &str = "omg.org/CosNotification/QoSAdmin";
const FILTER_ADMIN: &str = "omg.org/CosNotifyFilter/FilterAdmin";

impl Interface {
    /// The id in its references. It is the OMG's where there is one, as every client has stubs for that.
    pub fn type_id(self) -> String {
        format!("IDL:{}:1.0", self.names()[0])
    }

    pub fn is_a(self, id: &str) -> bool {
        let name = id.strip_prefix("IDL:").and_then(|id| id.strip_suffix(":1.0"));
        name.is_some_and(|name| name == "omg.org/CORBA/Object" || self.names().iter().any(|own| own == name))
    }

    /// Its own name, then those of its bases and of the extensions that it also serves.
    fn names(self) -> Vec<String> {
        let fixed: &[&str] = match self {
            Self::Factory => &[
                "omg.org/CosNotifyChannelAdmin/EventChannelFactory",
                "omg.org/CosTypedNotifyChannelAdmin/TypedEventChannelFactory",
                "omg.org/CosLifeCycle/GenericFactory",
                "NotifyExt/ReconnectionRegistry",
                "NotifyExt/EventChannelFactory",
                "sandia.gov/NotifyMonitoringExt/EventChannelFactory",
            ],
            Self::Monitor => &["sandia.gov/CosNotification/NotificationServiceMonitorControl"],
            Self::Channel => &[
                "omg.org/CosNotifyChannelAdmin/EventChannel",
                "omg.org/CosEventChannelAdmin/EventChannel",
                "omg.org/CosTypedNotifyChannelAdmin/TypedEventChannel",
                "omg.org/CosTypedEventChannelAdmin/TypedEventChannel",
                "omg.org/CosNotification/AdminPropertiesAdmin",
                QOS_ADMIN,
                "sandia.gov/NotifyMonitoringExt/EventChannel",
                "Cosnotify/BridgeHost",
            ],
            Self::FilterFactory => {
                &["omg.org/CosNotifyFilter/FilterFactory", "CosNotifyFilterExt/FilterFactory"]
            }
            Self::Filter => &["omg.org/CosNotifyFilter/Filter"],
            Self::MappingFilter => &["omg.org/CosNotifyFilter/MappingFilter"],
            Self::FilterWatcher(_) => &["omg.org/CosNotifyComm/NotifySubscribe"],
            Self::NamingContext => &["omg.org/CosNaming/NamingContextExt", "omg.org/CosNaming/NamingContext"],
            Self::BindingIterator => &["omg.org/CosNaming/BindingIterator"],
            Self::BridgeClient => &[
                "omg.org/CosNotifyComm/StructuredPushConsumer",
                "omg.org/CosNotifyComm/NotifyPublish",
                "omg.org/CosNotifyComm/StructuredPushSupplier",
                "omg.org/CosNotifyComm/PushSupplier",
                "omg.org/CosEventComm/PushSupplier",
                "omg.org/CosNotifyComm/NotifySubscribe",
            ],
            Self::LogIterator => &["omg.org/DsLogAdmin/Iterator"],
            Self::LogFactory(family) => return log_factory_names(family),
            Self::Log(family) => return log_names(family),
            Self::Calls(_) | Self::LogRelay(_) => &["omg.org/CORBA/Object"],
            Self::TypedProxy(axes) => return axes.typed_names(),
            Self::Admin(side) => return admin_names(side),
            Self::Proxy(axes) => return axes.names(),
        };
        fixed.iter().map(|&name| name.to_owned()).collect()
    }
}

fn admin_names(side: Side) -> Vec<String> {
    let modules = [
        "omg.org/CosNotifyChannelAdmin",
        "omg.org/CosEventChannelAdmin",
        "NotifyExt",
        "sandia.gov/NotifyMonitoringExt",
    ];
    let admins = modules.map(|module| format!("{module}/{}Admin", title(side)));
    let typed = ["Notify", "Event"]
        .map(|kind| format!("omg.org/CosTyped{kind}ChannelAdmin/Typed{}Admin", title(side)));
    admins.into_iter().chain(typed).chain(common_bases(side)).collect()
}

fn log_factory_names(family: LogFamily) -> Vec<String> {
    let (own, bases) = match family {
        LogFamily::Basic => ("DsLogAdmin/Basic", Vec::new()),
        LogFamily::Event => ("DsEventLogAdmin/Event", admin_names(Side::Consumer)),
        LogFamily::Notify => ("DsNotifyLogAdmin/Notify", admin_names(Side::Consumer)),
    };
    [format!("omg.org/{own}LogFactory"), "omg.org/DsLogAdmin/LogMgr".into()]
        .into_iter()
        .chain(bases)
        .collect()
}

fn log_names(family: LogFamily) -> Vec<String> {
    let (own, bases): (&[&str], _) = match family {
        LogFamily::Basic => (&["DsLogAdmin/Basic"], Vec::new()),
        LogFamily::Event => (&["DsEventLogAdmin/Event"], Interface::Channel.names()),
        LogFamily::Notify => {
            (&["DsNotifyLogAdmin/Notify", "DsEventLogAdmin/Event"], Interface::Channel.names())
        }
    };
    own.iter().chain(&["DsLogAdmin/"]).map(|name| format!("omg.org/{name}Log")).chain(bases).collect()
}

fn common_bases(side: Side) -> [String; 3] {
    let types = match side {
        Side::Consumer => "omg.org/CosNotifyComm/NotifySubscribe",
        Side::Supplier => "omg.org/CosNotifyComm/NotifyPublish",
    };
    [QOS_ADMIN, FILTER_ADMIN, types].map(String::from)
}

fn title(side: Side) -> &'static str {
    match side {
        Side::Consumer => "Consumer",
        Side::Supplier => "Supplier",
    }
}

impl Axes {
    /// `None` for a native client.
    pub fn of(kind: ProxyKind) -> Option<Self> {
        let ProxyKind::Corba { side, flow, style } = kind else { return None };
        Some(Self { side, flow, style })
    }

    pub fn kind(self) -> ProxyKind {
        ProxyKind::Corba { side: self.side, flow: self.flow, style: self.style }
    }

    pub fn shape(self) -> Shape {
        match self.style {
            Style::Any | Style::Plain => Shape::Any,
            Style::Structured | Style::Sequence => Shape::Structured,
        }
    }

    /// The `ProxyType`.
    pub fn proxy_type(self) -> u32 {
        let push = match self.style {
            Style::Any | Style::Plain => 0,
            Style::Structured => 2,
            Style::Sequence => 4,
        };
        push + u32::from(self.flow == Flow::Pull)
    }

    pub fn push_operation(self) -> &'static str {
        self.by_style(["push", "push_structured_event", "push_structured_events"])
    }

    pub fn try_pull_operation(self) -> &'static str {
        self.by_style(["try_pull", "try_pull_structured_event", "try_pull_structured_events"])
    }

    pub fn pull_operation(self) -> &'static str {
        &self.try_pull_operation()["try_".len()..]
    }

    pub fn connect_operation(self) -> String {
        let style = if self.style == Style::Any { "any_" } else { self.style_prefix() };
        format!("connect_{style}{}_{}", self.flow_name(), self.side.name())
    }

    /// The operation that disconnects whoever plays `role`: the client, or else the proxy.
    pub fn disconnect_operation(self, role: Side) -> String {
        format!("disconnect_{}{}_{}", self.style_prefix(), self.flow_name(), role.name())
    }

    fn style_prefix(self) -> &'static str {
        self.by_style(["", "structured_", "sequence_"])
    }

    fn flow_name(self) -> &'static str {
        if self.flow == Flow::Push { "push" } else { "pull" }
    }

    fn by_style(self, [any, structured, sequence]: [&'static str; 3]) -> &'static str {
        match self.style {
            Style::Any | Style::Plain => any,
            Style::Structured => structured,
            Style::Sequence => sequence,
        }
    }

    /// Only the proxies that their clients call have a typed interface in the Comm modules.
    fn typed_names(self) -> Vec<String> {
        let flow = if self.flow == Flow::Push { "Push" } else { "Pull" };
        let (role, is_plain) = (title(self.side.opposite()), self.style == Style::Plain);
        let own = |kind| format!("omg.org/CosTyped{kind}ChannelAdmin/TypedProxy{flow}{role}");
        let comm = |kind| format!("omg.org/CosTyped{kind}Comm/Typed{flow}{role}");
        let typed = match (is_plain, self.kind().is_called()) {
            (true, true) => vec![],
            (true, false) => vec![own("Event"), comm("Event")],
            (false, true) => vec![own("Notify")],
            (false, false) => vec![own("Notify"), comm("Notify"), comm("Event")],
        };
        typed.into_iter().chain(self.names().into_iter().skip(usize::from(!is_plain))).collect()
    }

    fn names(self) -> Vec<String> {
        let (style, role) = (self.by_style(["", "Structured", "Sequence"]), title(self.side.opposite()));
        let flow = if self.flow == Flow::Push { "Push" } else { "Pull" };
        let untyped = format!("omg.org/CosEventComm/{flow}{role}");
        if self.style == Style::Plain {
            return vec![format!("omg.org/CosEventChannelAdmin/Proxy{flow}{role}"), untyped];
        }
        let own = [
            format!("omg.org/CosNotifyChannelAdmin/{style}Proxy{flow}{role}"),
            format!("omg.org/CosNotifyChannelAdmin/Proxy{role}"),
            format!("omg.org/CosNotifyComm/{style}{flow}{role}"),
        ];
        let untyped = (self.style == Style::Any).then_some(untyped);
        own.into_iter().chain(common_bases(self.side)).chain(untyped).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_is_named_for_the_role_that_it_plays() {
        let axes = Axes { side: Side::Consumer, flow: Flow::Pull, style: Style::Sequence };
        let proxy = Interface::Proxy(axes);
        assert_eq!(proxy.type_id(), "IDL:omg.org/CosNotifyChannelAdmin/SequenceProxyPullSupplier:1.0");
        assert_eq!(axes.connect_operation(), "connect_sequence_pull_consumer");
        assert_eq!(axes.disconnect_operation(Side::Supplier), "disconnect_sequence_pull_supplier");
        assert_eq!((axes.pull_operation(), axes.proxy_type()), ("pull_structured_events", 5));
        assert!(proxy.is_a("IDL:omg.org/CosNotifyComm/NotifySubscribe:1.0"));
        assert!(!proxy.is_a("IDL:omg.org/CosEventComm/PullSupplier:1.0"));
    }

    #[test]
    fn a_plain_proxy_has_none_of_the_notification_interfaces() {
        let axes = Axes { side: Side::Supplier, flow: Flow::Push, style: Style::Plain };
        assert_eq!(axes.connect_operation(), "connect_push_supplier");
        assert!(Interface::Proxy(axes).is_a("IDL:omg.org/CosEventComm/PushConsumer:1.0"));
        assert!(!Interface::Proxy(axes).is_a("IDL:omg.org/CosNotification/QoSAdmin:1.0"));
    }
}
