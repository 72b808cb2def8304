//! The ways in which a request can end without a result.

use std::borrow::Cow;
use std::fmt;

use crate::cdr::{self, Reader, Writer};
use crate::model::ObjectRef;

const ID_PREFIX: &str = "IDL:omg.org/CORBA/";
const OMG_MINOR: u32 = 0x4f4d_0000;

macro_rules! exception_kinds {
    ($($variant:ident $name:literal,)*) => {
        /// The standard system exceptions. Any other is read as `Unknown`, as CORBA prescribes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum ExceptionKind { $($variant,)* }

        impl ExceptionKind {
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            fn named(name: &str) -> Option<Self> {
                match name { $($name => Some(Self::$variant),)* _ => None }
            }
        }
    };
}

exception_kinds! {
    Unknown "UNKNOWN",
    BadParam "BAD_PARAM",
    NoMemory "NO_MEMORY",
    ImpLimit "IMP_LIMIT",
    CommFailure "COMM_FAILURE",
    InvObjref "INV_OBJREF",
    NoPermission "NO_PERMISSION",
    Internal "INTERNAL",
    Marshal "MARSHAL",
    Initialize "INITIALIZE",
    NoImplement "NO_IMPLEMENT",
    BadTypecode "BAD_TYPECODE",
    BadOperation "BAD_OPERATION",
    NoResources "NO_RESOURCES",
    NoResponse "NO_RESPONSE",
    PersistStore "PERSIST_STORE",
    BadInvOrder "BAD_INV_ORDER",
    Transient "TRANSIENT",
    IntfRepos "INTF_REPOS",
    ObjAdapter "OBJ_ADAPTER",
    DataConversion "DATA_CONVERSION",
    ObjectNotExist "OBJECT_NOT_EXIST",
    CodesetIncompatible "CODESET_INCOMPATIBLE",
    Timeout "TIMEOUT",
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Completion {
    Yes = 0,
    No = 1,
    Maybe = 2,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SystemException {
    pub kind: ExceptionKind,
    pub minor: u32,
    pub completed: Completion,
    /// For the log, as the wire has no room for it.
    pub cause: Cow<'static, str>,
}

impl ExceptionKind {
    /// This exception, for a request that has had no effect.
    pub fn because(self, cause: impl Into<Cow<'static, str>>) -> SystemException {
        SystemException { kind: self, minor: 0, completed: Completion::No, cause: cause.into() }
    }
}

impl SystemException {
    pub(super) fn read(body: &mut Reader<'_>) -> cdr::Result<Self> {
        let id = body.string()?;
        let name = id.strip_prefix(ID_PREFIX).and_then(|rest| rest.split(':').next());
        let kind = name.and_then(ExceptionKind::named).unwrap_or(ExceptionKind::Unknown);
        let minor = body.u32()?;
        let completed = match body.u32()? {
            0 => Completion::Yes,
            1 => Completion::No,
            _ => Completion::Maybe,
        };
        Ok(Self { kind, minor, completed, cause: Cow::Borrowed("") })
    }

    pub(super) fn write(&self, out: &mut Writer) {
        out.string_bytes(format!("{ID_PREFIX}{}:1.0", self.kind.name()).as_bytes());
        out.u32(self.minor);
        out.u32(self.completed as u32);
    }
}

impl fmt::Display for SystemException {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.kind.name())
    }
}

impl From<cdr::Error> for SystemException {
    fn from(error: cdr::Error) -> Self {
        let (kind, minor) = match error {
            cdr::Error::Conversion(_) => (ExceptionKind::DataConversion, OMG_MINOR | 1),
            cdr::Error::WideTextIllegal => (ExceptionKind::Marshal, OMG_MINOR | 6),
            cdr::Error::Limit(_) => (ExceptionKind::ImpLimit, 0),
            _ => (ExceptionKind::Marshal, 0),
        };
        Self { minor, ..kind.because(error.to_string()) }
    }
}

type Members = Box<dyn FnOnce(&mut Writer) -> cdr::Result<()> + Send>;

/// What a servant answers in place of a result.
pub(crate) enum Fault {
    System(SystemException),
    User {
        id: &'static str,
        members: Members,
    },
    /// The client is to send the request to this reference.
    Forward(ObjectRef),
    /// The client cancelled the request or went away, so it gets no answer.
    Abandoned,
}

impl Fault {
    /// A user exception without members.
    pub fn user(id: &'static str) -> Self {
        Self::user_with(id, |_| Ok(()))
    }

    pub fn user_with(
        id: &'static str,
        members: impl FnOnce(&mut Writer) -> cdr::Result<()> + Send + 'static,
    ) -> Self {
        Self::User { id, members: Box::new(members) }
    }
}

impl From<SystemException> for Fault {
    fn from(exception: SystemException) -> Self {
        Self::System(exception)
    }
}

impl From<cdr::Error> for Fault {
    fn from(error: cdr::Error) -> Self {
        Self::System(error.into())
    }
}
