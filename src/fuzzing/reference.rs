//! Object references: IORs, their profiles and components, and corbaloc.

use super::{block_on, giop};
use crate::cdr::Reader;
use crate::model::{Encoding, ObjectRef};
use crate::orb::{self, Component, IiopProfile};

/// The encapsulation of an IOR if it starts with a byte order, and otherwise text.
pub fn reference(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let reference = match data {
        [0 | 1, ..] => {
            Reader::encapsulated(data, Encoding::NATIVE).and_then(|mut ior| orb::read_object(&mut ior)).ok()
        }
        // That would read the machine's files.
        _ if text.to_ascii_lowercase().contains("file://") => None,
        _ => orb::resolve_url(&text).ok(),
    };
    let Some(reference) = reference else { return };
    assert_eq!(orb::resolve_url(&orb::ior_text(&reference)).ok().as_ref(), Some(&reference));
    check_profiles(&reference);
    let needs_whole_reference = b"GIOP\x01\x02\0\x01\0\0\0\x0e\0\0\0\x02\0\0\0\x05\0\0\0\0\0\x02";
    block_on(giop::call(reference, needs_whole_reference));
}

fn check_profiles(reference: &ObjectRef) {
    for (_, bytes) in &reference.profiles {
        let _ = Component::decode_list(bytes);
        let Ok(profile) = IiopProfile::decode(bytes) else { continue };
        let again = IiopProfile::decode(&profile.encode().1).expect("a written profile is readable");
        let is_ascii = |component: &Component| !matches!(component, Component::AlternateAddress(host, _) if !host.is_ascii());
        // Only the service's own hosts are written, and those are ASCII.
        if profile.host.is_ascii() && profile.components.iter().all(is_ascii) {
            assert_eq!(again, profile);
        }
    }
}
