//! Which exception each refusal becomes.

use super::qos::write_property_errors;
use crate::access::Denied;
use crate::broker::Error;
use crate::cdr;
use crate::model::{Any, Reason};
use crate::orb::{Completion, ExceptionKind, Fault, SystemException};

macro_rules! omg {
    ($path:literal) => {
        concat!("IDL:omg.org/", $path, ":1.0")
    };
}
pub(super) use omg;

pub(super) const DISCONNECTED: &str = omg!("CosEventComm/Disconnected");

pub(super) fn no_such_object() -> Fault {
    Error::Gone.into()
}

pub(super) fn no_such_operation() -> Fault {
    ExceptionKind::BadOperation.because("the object's interface has no such operation").into()
}

impl From<Denied> for Fault {
    fn from(denied: Denied) -> Self {
        let kind = if let Denied::OverCap(_) = denied {
            ExceptionKind::ImpLimit
        } else {
            ExceptionKind::NoPermission
        };
        kind.because(denied.to_string()).into()
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let id = match error {
            Error::Qos(errors) => {
                return Self::user_with(omg!("CosNotification/UnsupportedQoS"), move |out| {
                    write_property_errors(out, &errors)
                });
            }
            Error::AdminProperties(errors) => {
                return Self::user_with(omg!("CosNotification/UnsupportedAdmin"), move |out| {
                    write_property_errors(out, &errors)
                });
            }
            Error::LimitExceeded { property, limit } => {
                return Self::user_with(omg!("CosNotifyChannelAdmin/AdminLimitExceeded"), move |out| {
                    out.string(property.name())?;
                    cdr::write_any(out, &Any::from(i32::try_from(limit).unwrap_or(i32::MAX)))
                });
            }
            Error::ConstraintNotFound(id) => {
                return Self::user_with(omg!("CosNotifyFilter/ConstraintNotFound"), move |out| {
                    out.u32(id);
                    Ok(())
                });
            }
            Error::Ended(reason) if reason != Reason::Shutdown => DISCONNECTED,
            Error::NotConnected => omg!("CosNotifyChannelAdmin/NotConnected"),
            Error::AlreadyConnected => omg!("CosEventChannelAdmin/AlreadyConnected"),
            Error::AlreadySuspended => omg!("CosNotifyChannelAdmin/ConnectionAlreadyInactive"),
            Error::AlreadyActive => omg!("CosNotifyChannelAdmin/ConnectionAlreadyActive"),
            Error::FilterNotFound => omg!("CosNotifyFilter/FilterNotFound"),
            Error::CallbackNotFound => omg!("CosNotifyFilter/CallbackNotFound"),
            Error::InvalidGrammar(_) => omg!("CosNotifyFilter/InvalidGrammar"),
            Error::NameTaken(_) => "IDL:sandia.gov/NotifyMonitoringExt/NameAlreadyUsed:1.0",
            Error::BadName => "IDL:sandia.gov/NotifyMonitoringExt/NameMapError:1.0",
            other => return system_exception(&other).into(),
        };
        Self::user(id)
    }
}

/// For a refusal that the operation has no user exception for.
pub(super) fn system_exception(error: &Error) -> SystemException {
    let kind = match error {
        Error::Gone | Error::NoSuchChannel(_) => ExceptionKind::ObjectNotExist,
        Error::WrongKind => ExceptionKind::BadOperation,
        Error::TooMany { .. } | Error::LimitExceeded { .. } => ExceptionKind::ImpLimit,
        Error::QueueFull | Error::MemoryFull | Error::QuotaFull(_) => ExceptionKind::ImpLimit,
        Error::DiskFull(_) => ExceptionKind::NoResources,
        Error::Store(_) | Error::InDoubt => ExceptionKind::PersistStore,
        Error::Ended(_) | Error::Elsewhere(_) => ExceptionKind::Transient,
        _ if error.is_temporary() => ExceptionKind::Transient,
        _ => ExceptionKind::BadParam,
    };
    // A failed commit may have reached the disk.
    let completed = if kind == ExceptionKind::PersistStore { Completion::Maybe } else { Completion::No };
    SystemException { completed, ..kind.because(error.to_string()) }
}

/// For the operations that move events, which say Disconnected of a proxy that was never connected.
pub(super) fn transfer_fault(error: Error) -> Fault {
    if error == Error::NotConnected { Fault::user(DISCONNECTED) } else { error.into() }
}
