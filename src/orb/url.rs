//! References as people write them: `IOR:`, `corbaloc:`, `iioploc://` and `file://`.

use std::io::Read;

use super::ior::{ENCODING, read_object};
use super::profile::{Component, IiopProfile, SslPort};
use crate::cdr::{self, Reader};
use crate::model::ObjectRef;

const DEFAULT_PORT: u16 = 2809;
const MAX_FILE_BYTES: u64 = 1 << 20;
/// Each address gets a copy of the key, so the cost grows with the square of this.
const MAX_LOCATION_BYTES: usize = 8 << 10;

#[derive(Debug, thiserror::Error)]
pub(crate) enum UrlError {
    #[error("a reference starts with IOR:, corbaloc:, iioploc:// or file://, and {0:?} does not")]
    Scheme(String),
    #[error("the IOR has a character that is not a hexadecimal digit, or an odd number of them")]
    Hex,
    #[error("the IOR is damaged: {0}")]
    Damaged(#[from] cdr::Error),
    #[error("{0:?} is not an address of the form [iiop]:[1.2@]HOST[:PORT]")]
    Address(String),
    #[error("{0:?} has a % that two hexadecimal digits do not follow")]
    Escape(String),
    #[error("the addresses and the key are longer than {MAX_LOCATION_BYTES} bytes")]
    TooLong,
    #[error("cannot read {path}: {source}")]
    File { path: String, source: std::io::Error },
}

/// Surrounding white space and a byte-order mark are ignored, in the text and in a file that it names.
pub(crate) fn resolve_url(text: &str) -> Result<ObjectRef, UrlError> {
    let Some(path) = after(trim(text), "file://") else { return parse(text) };
    let mut contents = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut contents))
        .map_err(|source| UrlError::File { path: path.to_owned(), source })?;
    // A reference is ASCII, so this is all it takes to read UTF-16 too. C programs may write a NUL.
    contents.retain(|byte| (1..0x80).contains(byte));
    parse(&String::from_utf8_lossy(&contents))
}

fn parse(text: &str) -> Result<ObjectRef, UrlError> {
    let text = trim(text);
    if let Some(hex) = after(text, "IOR:") {
        // Mail and terminals wrap long references.
        let digits: Vec<u8> = hex.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect();
        let bytes = digits.chunks(2).map(hex_byte).collect::<Option<Vec<u8>>>().ok_or(UrlError::Hex)?;
        Ok(read_object(&mut Reader::encapsulated(&bytes, ENCODING)?)?)
    } else if let Some(location) = after(text, "corbaloc:") {
        locate(location, "")
    } else if let Some(location) = after(text, "iioploc://") {
        locate(location, ":")
    } else {
        Err(UrlError::Scheme(text.chars().take(40).collect()))
    }
}

fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}

fn after<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    text.split_at_checked(prefix.len())
        .filter(|(head, _)| head.eq_ignore_ascii_case(prefix))
        .map(|(_, rest)| rest)
}

fn hex_byte(pair: &[u8]) -> Option<u8> {
    let digit = |byte: u8| char::from(byte).to_digit(16);
    let &[high, low] = pair else { return None };
    u8::try_from(digit(high)? << 4 | digit(low)?).ok()
}

fn locate(location: &str, implied_protocol: &str) -> Result<ObjectRef, UrlError> {
    if location.len() > MAX_LOCATION_BYTES {
        return Err(UrlError::TooLong);
    }
    let (addresses, key) = location.split_once('/').unwrap_or((location, ""));
    let key = unescape(key).ok_or_else(|| UrlError::Escape(key.to_owned()))?;
    let profiles = addresses.split(',').map(|address| {
        let profile = profile(&format!("{implied_protocol}{address}"), &key);
        profile.map(|profile| profile.encode()).ok_or_else(|| UrlError::Address(address.to_owned()))
    });
    Ok(ObjectRef { type_id: String::new(), profiles: profiles.collect::<Result<_, _>>()? })
}

fn unescape(text: &str) -> Option<Vec<u8>> {
    let mut pieces = text.as_bytes().split(|&byte| byte == b'%');
    let mut bytes = pieces.next()?.to_vec();
    for piece in pieces {
        let (pair, rest) = piece.split_at_checked(2)?;
        bytes.push(hex_byte(pair)?);
        bytes.extend_from_slice(rest);
    }
    Some(bytes)
}

fn profile(address: &str, key: &[u8]) -> Option<IiopProfile> {
    let (protocol, rest) = address.split_once(':')?;
    let (minor_version, rest) = match rest.split_once('@') {
        Some((version, rest)) => (version.strip_prefix("1.")?.parse().ok()?, rest),
        None => (0, rest),
    };
    let (host, port) = match rest.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once(']')?,
        None => rest.split_at(rest.find(':').unwrap_or(rest.len())),
    };
    let port = match port {
        "" | ":" => DEFAULT_PORT,
        _ => port.strip_prefix(':')?.parse().ok().filter(|&port| port != 0)?,
    };
    let host = if host.is_empty() { "localhost" } else { host }.to_owned();
    let plain = IiopProfile { minor_version, host, port, key: key.to_vec(), components: Vec::new() };
    match protocol.to_ascii_lowercase().as_str() {
        "" | "iiop" => Some(plain),
        "ssliop" => Some(IiopProfile {
            minor_version: minor_version.max(1),
            port: 0,
            components: vec![Component::Ssl(SslPort::new(port))],
            ..plain
        }),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::orb::ior_text;

    fn places(url: &str) -> Vec<(u8, String, u16, Vec<u8>)> {
        let decode = |(_, bytes): &(u32, Vec<u8>)| IiopProfile::decode(bytes).unwrap();
        let profiles = resolve_url(url).unwrap().profiles;
        profiles.iter().map(decode).map(|p| (p.minor_version, p.host, p.port, p.key)).collect()
    }

    #[test]
    fn corbaloc_has_defaults_lists_and_escapes() {
        assert_eq!(
            places("corbaloc::a,iiop:1.2@[::1]:7/x%2fy/z"),
            [(0, "a".into(), 2809, b"x/y/z".to_vec()), (2, "::1".into(), 7, b"x/y/z".to_vec())]
        );
        assert_eq!(places("iioploc://1.1@b:9/K"), [(1, "b".into(), 9, b"K".to_vec())]);
    }

    #[test]
    fn the_length_of_a_corbaloc_is_bounded() {
        let with_length = |bytes: usize| resolve_url(&format!("corbaloc::/{}", "k".repeat(bytes - 2)));
        assert!(with_length(MAX_LOCATION_BYTES).is_ok());
        assert!(matches!(with_length(MAX_LOCATION_BYTES + 1), Err(UrlError::TooLong)));
    }

    #[test]
    fn an_ior_is_read_as_editors_and_programs_save_it() {
        let reference = resolve_url("corbaloc::a:1/key").unwrap();
        let text = ior_text(&reference);
        let utf16: Vec<u8> =
            format!("\u{feff}{text}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let file = tempfile::NamedTempFile::new().unwrap();
        for contents in
            [format!("{text}\n").into(), format!("\u{feff}{}\r\n", text.to_uppercase()).into(), utf16]
        {
            std::fs::write::<_, Vec<u8>>(&file, contents).unwrap();
            assert_eq!(resolve_url(&format!("file://{}", file.path().display())).unwrap(), reference);
        }
    }

    #[test]
    fn errors_name_what_is_wrong() {
        for (url, expected) in [
            ("http//x", "\"http//x\" does not"),
            ("IOR:0", "odd number"),
            ("IOR:00000000000000ff", "damaged"),
            ("corbaloc:rir:/NameService", "\"rir:\" is not an address"),
            ("corbaloc::host:99999/K", "\":host:99999\" is not an address"),
            ("corbaloc::host/K%2", "\"K%2\" has a %"),
            ("file:///no/such/file", "cannot read /no/such/file"),
        ] {
            let message = resolve_url(url).unwrap_err().to_string();
            assert!(message.contains(expected), "{url}: {message}");
        }
    }
}
