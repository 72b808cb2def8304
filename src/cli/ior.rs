//! `cosnotify ior`: shows what an object reference says.

use std::io::{Read, Write};
use std::path::Path;

use serde::Serialize;

use super::{Exit, Failure};
use crate::model::ObjectRef;
use crate::net::HostPort;
use crate::orb::{Component, IiopProfile, code_set_name, resolve_url};

const MAX_INPUT_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
pub(super) struct Command {
    /// A stringified IOR, a corbaloc, iioploc or file URL, or the path of a file. Without it, standard input is read
    reference: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Decoded {
    type_id: String,
    profiles: Vec<Profile>,
}

#[derive(Default, Serialize)]
struct Profile {
    tag: u32,
    kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<String>,
    /// Escaped as in a corbaloc URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    components: Vec<Line>,
}

#[derive(Serialize)]
struct Line {
    name: String,
    value: String,
}

impl Command {
    pub fn run(self) -> Result<(), Failure> {
        let text = match self.reference.filter(|reference| reference != "-") {
            Some(path) if !path.contains(':') || Path::new(&path).is_file() => format!("file://{path}"),
            Some(reference) => reference,
            None => {
                let mut input = Vec::new();
                std::io::stdin().take(MAX_INPUT_BYTES).read_to_end(&mut input)?;
                String::from_utf8_lossy(&input).into_owned()
            }
        };
        let decoded = decode(resolve_url(&text).map_err(|error| Exit::Usage.because(error.to_string()))?);
        let mut out = std::io::stdout().lock();
        if self.json {
            serde_json::to_writer_pretty(&mut out, &decoded).map_err(std::io::Error::from)?;
            return Ok(writeln!(out)?);
        }
        let mut line = |name: &str, value: &str| writeln!(out, "{name:<14}{}", value.escape_debug());
        line("Type", if decoded.profiles.is_empty() { "nil" } else { &decoded.type_id })?;
        for (index, profile) in decoded.profiles.iter().enumerate() {
            line(&format!("Profile {}", index + 1), &profile.kind)?;
            profile.address.iter().try_for_each(|address| line("  Address", address))?;
            profile.key.iter().try_for_each(|key| line("  Key", key))?;
            profile
                .components
                .iter()
                .try_for_each(|Line { name, value }| line(&format!("  {name}"), value))?;
        }
        Ok(())
    }
}

fn decode(reference: ObjectRef) -> Decoded {
    let profiles = reference.profiles.iter().map(|(tag, bytes)| {
        let profile = match *tag {
            IiopProfile::TAG => IiopProfile::decode(bytes).map(|iiop| Profile {
                tag: *tag,
                kind: format!("IIOP 1.{}", iiop.minor_version),
                address: Some(address(&iiop.host, iiop.port)),
                key: Some(iiop.key.iter().copied().map(escape).collect()),
                components: iiop.components.iter().flat_map(describe).collect(),
            }),
            IiopProfile::COMPONENTS_TAG => Component::decode_list(bytes).map(|components| Profile {
                components: components.iter().flat_map(describe).collect(),
                ..named(*tag, "components only".into())
            }),
            _ => Ok(named(*tag, format!("tag {tag:#x}, {} bytes", bytes.len()))),
        };
        profile.unwrap_or_else(|error| named(*tag, format!("tag {tag:#x}, damaged: {error}")))
    });
    Decoded { profiles: profiles.collect(), type_id: reference.type_id }
}

fn named(tag: u32, kind: String) -> Profile {
    Profile { tag, kind, ..Profile::default() }
}

fn address(host: &str, port: u16) -> String {
    HostPort { host: host.to_owned(), port: Some(port) }.to_string()
}

fn escape(byte: u8) -> String {
    let plain = byte.is_ascii_alphanumeric() || b"-_.~/@".contains(&byte);
    if plain { char::from(byte).into() } else { format!("%{byte:02x}") }
}

fn describe(component: &Component) -> Vec<Line> {
    let line = |name: &str, value| Line { name: name.to_owned(), value };
    let code_sets = |ids: &[u32]| ids.iter().copied().map(code_set_name).collect::<Vec<_>>().join(", ");
    match component {
        Component::OrbType(id) => vec![line("ORB", orb_name(*id))],
        Component::CodeSets(offer) => {
            vec![line("Text", code_sets(&offer.narrow)), line("Wide text", code_sets(&offer.wide))]
        }
        Component::AlternateAddress(host, port) => vec![line("Also at", address(host, *port))],
        Component::Ssl(ssl) => {
            vec![line(
                "TLS port",
                format!("{} (supports {:#x}, requires {:#x})", ssl.port, ssl.supports, ssl.requires),
            )]
        }
        Component::SecurityMechanisms { tls, .. } if !tls.is_empty() => {
            tls.iter().map(|(host, port)| line("CSIv2 TLS", address(host, *port))).collect()
        }
        Component::SecurityMechanisms { bytes, .. } => vec![line("CSIv2", format!("{} bytes", bytes.len()))],
        Component::Other(tag, bytes) => {
            vec![line("Component", format!("tag {tag:#x}, {} bytes", bytes.len()))]
        }
    }
}

fn orb_name(id: u32) -> String {
    match id {
        0x4154_5400 => "omniORB".into(),
        0x5441_4f00 => "TAO".into(),
        0x4a41_4300 => "JacORB".into(),
        other => format!("{other:#010x}"),
    }
}
