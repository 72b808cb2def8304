//! The OMG's declarations that sites include, so that no ORB need be installed.

macro_rules! files {
    ($($folder:literal: $($name:literal),*;)*) => {
        [$($((concat!($name, ".idl"), include_str!(concat!($folder, $name, ".idl"))),)*)*]
    };
}

pub(super) const FILES: [(&str, &str); 15] = files!(
    "standard/":
    "orb",
    "TimeBase",
    "CosNaming",
    "CosEventComm",
    "CosEventChannelAdmin",
    "CosNotification",
    "CosNotifyComm",
    "CosNotifyFilter",
    "CosNotifyChannelAdmin",
    "CosTypedEventComm",
    "CosTypedNotifyComm";
    "../../idl/":
    "DsLogAdmin",
    "DsEventLogAdmin",
    "DsNotifyLogAdmin",
    "DsLogNotification";
);

/// The file's name and text. Each ORB keeps it in a folder of its own, such as `orbsvcs/` or `COS/`.
pub(super) fn file(included: &str) -> Option<(&'static str, &'static str)> {
    let name = match included.rsplit('/').next()? {
        "corbaidl.idl" | "CORBA.idl" => "orb.idl",
        "Naming.idl" => "CosNaming.idl",
        name => name,
    };
    FILES.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name))
}
