//! The interfaces that typed clients name, as the IDL files declare them.
//!
//! An interface `I` has one operation for each kind of event. Its twin `PullI` has the same with `out` parameters.

use std::sync::Arc;

use dashmap::DashMap;

use crate::cdr::Parameter;
use crate::idl::{self, Direction, Idl};
use crate::model::{Flow, TypeCode};

/// An interface may inherit from a typed consumer, whose operations are no events.
const STANDARD_IDS: [&str; 4] = [
    "IDL:omg.org/CosEventComm/",
    "IDL:omg.org/CosTypedEventComm/",
    "IDL:omg.org/CosNotifyComm/",
    "IDL:omg.org/CosTypedNotifyComm/",
];
const PULL: &str = "Pull";

pub(in crate::corba) struct Signatures {
    pub idl: Arc<Idl>,
    /// By the keys that have been found, of which the IDL allows only so many.
    known: DashMap<String, Arc<Signature>>,
}

#[derive(Debug)]
pub(super) struct Signature {
    /// With its modules.
    name: String,
    /// Its repository id and those of its bases, for pushing and for pulling.
    ids: [Vec<String>; 2],
    pub operations: Vec<Operation>,
}

#[derive(Debug)]
pub(super) struct Operation {
    pub name: String,
    /// As events name it: with the interface that declares it, from the global scope on.
    pub scoped: String,
    pub parameters: Vec<Parameter>,
}

impl Signatures {
    pub fn new(idl: Arc<Idl>) -> Self {
        Self { idl, known: DashMap::new() }
    }

    /// By the repository id or the scoped name of `I` or `PullI`. The error says what to do about it.
    pub(super) fn get(&self, key: &str) -> Result<Arc<Signature>, String> {
        if let Some(known) = self.known.get(key) {
            return Ok(known.clone());
        }
        let twin = || self.find(&without_pull(key)?);
        let signature = match self.find(key) {
            Some(named) if !self.is_for_pulling(named) => self.signature(named, Flow::Push),
            named => match (twin(), named) {
                (Some(twin), _) => self.signature(twin, Flow::Push),
                (None, Some(named)) => self.signature(named, Flow::Pull),
                (None, None) => {
                    Err(format!("add the IDL file that declares {key:.200} to `files` under [idl]"))
                }
            },
        };
        Ok(self.known.entry(key.into()).or_insert(Arc::new(signature?)).clone())
    }

    fn find(&self, key: &str) -> Option<&idl::Interface> {
        let name = key.strip_prefix("::").unwrap_or(key);
        self.idl.interfaces.iter().find(|one| one.repository_id == key || one.name == name)
    }

    fn lineage<'a>(&'a self, interface: &'a idl::Interface) -> impl Iterator<Item = &'a idl::Interface> {
        [interface].into_iter().chain(interface.bases.iter().filter_map(|base| self.find(base)))
    }

    fn is_for_pulling(&self, interface: &idl::Interface) -> bool {
        let mut operations = self.lineage(interface).flat_map(|one| &one.operations);
        without_pull(&interface.name).is_some() && operations.any(|one| one.name.starts_with("try_"))
    }

    /// `declared` says whether the interface is `I` or `PullI`.
    fn signature(&self, interface: &idl::Interface, declared: Flow) -> Result<Signature, String> {
        let plain = |name: &str| without_pull(name).filter(|_| declared == Flow::Pull).unwrap_or(name.into());
        let mut signature =
            Signature { name: plain(&interface.name), ids: Default::default(), operations: Vec::new() };
        for one in self.lineage(interface) {
            let id = &one.repository_id;
            let is_standard = STANDARD_IDS.iter().any(|prefix| id.starts_with(prefix));
            signature.ids[0].push(plain(id));
            signature.ids[1].push(if is_standard || declared == Flow::Pull {
                id.clone()
            } else {
                self.pull_id(one)
            });
            for operation in one.operations.iter().filter(|_| !is_standard) {
                let (name, direction, result) = match (declared, operation.name.strip_prefix("try_")) {
                    (Flow::Push, _) => (&*operation.name, Direction::In, TypeCode::VOID),
                    (Flow::Pull, Some(name)) => (name, Direction::Out, TypeCode::BOOLEAN),
                    (Flow::Pull, None) => continue,
                };
                if operation.result != result.root()
                    || operation.parameters.iter().any(|one| one.direction != direction)
                {
                    let rule = "an event has only `in` parameters and no result";
                    return Err(format!("{}::{} cannot be an event: {rule}", one.name, operation.name));
                }
                let parameter = |one: &idl::Parameter| Parameter {
                    name: one.name.clone(),
                    ty: self.idl.type_code(one.ty),
                };
                signature.operations.push(Operation {
                    name: name.into(),
                    scoped: format!("::{}::{name}", plain(&one.name)),
                    parameters: operation.parameters.iter().map(parameter).collect(),
                });
            }
        }
        Ok(signature)
    }

    /// That of an interface's twin, which the files need not declare.
    fn pull_id(&self, interface: &idl::Interface) -> String {
        let last = interface.name.rsplit(':').next().unwrap_or_default();
        let with_pull = |text: &str| match text.rsplit_once(last) {
            Some((before, after)) => format!("{before}{PULL}{last}{after}"),
            None => text.into(),
        };
        let declared = self.find(&with_pull(&interface.name));
        declared.map_or_else(|| with_pull(&interface.repository_id), |twin| twin.repository_id.clone())
    }
}

/// The name or the repository id of `I`, given that of `PullI`.
fn without_pull(key: &str) -> Option<String> {
    let path = if key.starts_with("IDL:") { key.rsplit_once(':')?.0 } else { key };
    let (before, last) = key.split_at(path.rfind(['/', ':']).map_or(0, |separator| separator + 1));
    Some(format!("{before}{}", last.strip_prefix(PULL)?))
}

impl Signature {
    /// Its own id is the first.
    pub fn ids(&self, flow: Flow) -> &[String] {
        &self.ids[usize::from(flow == Flow::Pull)]
    }

    pub fn operation(&self, name: &str) -> Option<&Operation> {
        self.operations.iter().find(|one| one.name == name)
    }

    /// The operation that an event names, with or without a scope.
    pub fn called(&self, text: &str) -> Option<&Operation> {
        let text = text.strip_prefix("::").unwrap_or(text);
        let Some((scope, name)) = text.rsplit_once("::") else { return self.operation(text) };
        self.operation(name).filter(|one| scope == self.name || one.scoped.strip_prefix("::") == Some(text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn signatures() -> Signatures {
        let text = "#include <CosTypedEventComm.idl>
            module M {
              interface Base { oneway void ping(); };
              interface Meter : Base, CosTypedEventComm::TypedPushConsumer { void read(in long value); };
              interface PullGauge { void pull_show(out long value); boolean try_show(out long value); };
              interface Pulley { void turn(); };
              interface Query { long ask(); };
            };";
        Signatures::new(Arc::new(Idl::parse("test", text).unwrap()))
    }

    #[test]
    fn an_interface_and_its_twin_have_the_same_events() {
        for (key, ids, events) in [
            ("IDL:M/Meter:1.0", "M/Meter M/PullMeter", "::M::Meter::read ::M::Base::ping"),
            ("IDL:M/PullMeter:1.0", "M/Meter M/PullMeter", "::M::Meter::read ::M::Base::ping"),
            ("M::PullGauge", "M/Gauge M/PullGauge", "::M::Gauge::show"),
            ("::M::Pulley", "M/Pulley M/PullPulley", "::M::Pulley::turn"),
        ] {
            let found = signatures().get(key).unwrap();
            let own = [Flow::Push, Flow::Pull]
                .map(|flow| found.ids(flow)[0].replace("IDL:", "").replace(":1.0", ""));
            let names = Vec::from_iter(found.operations.iter().map(|one| &*one.scoped));
            assert_eq!((&*own.join(" "), &*names.join(" ")), (ids, events));
        }
    }

    #[test]
    fn an_event_names_an_operation_within_its_own_scopes() {
        let meter = signatures().get("M::Meter").unwrap();
        let names = ["ping", "M::Base::ping", "::M::Meter::ping", "M::Other::ping", "M::Base::read", "push"];
        assert_eq!(names.map(|name| meter.called(name).is_some()), [true, true, true, false, false, false]);
    }

    #[test]
    fn a_refusal_says_why() {
        assert!(signatures().get("M::Query").unwrap_err().contains("M::Query::ask cannot be an event"));
        assert!(signatures().get("M::None").unwrap_err().contains("the IDL file that declares M::None"));
    }
}
