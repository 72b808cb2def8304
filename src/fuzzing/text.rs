//! The small parsers of what people write.

use serde_json::Value;

use crate::corba::Name;
use crate::data::{self, Contents, Header, JsonInput};
use crate::model::{HostPort, Setting};
use crate::store::Location;

/// A letter that chooses the parser, and its input.
pub fn text(data: &[u8]) {
    let [parser, bytes @ ..] = data else { return };
    if *parser == b'j' {
        return JsonInput::new(bytes).flatten().for_each(|(_, object)| json_comes_back(&object));
    }
    let Ok(text) = data::decode_text(bytes) else { return };
    match parser {
        b'n' => text
            .parse::<Name>()
            .iter()
            .for_each(|name| assert_eq!(name.to_string().parse().as_ref(), Ok(name))),
        b'h' => drop(text.parse::<HostPort>().map(|address| address.to_string())),
        b'p' => drop(Location::parse(&text).map(|location| location.to_string())),
        b'q' => drop(text.split_once('=').map(|(name, value)| Setting::parse(name, value))),
        b't' => crate::cli::fuzzing::svc_conf(&text),
        b'o' => crate::cli::fuzzing::omninotify_files(&text),
        _ => {}
    }
}

fn json_comes_back(object: &Value) {
    let _ = data::event_from_envelope(object, None, &[]);
    if let Ok(event) = data::event_from_json(Header::default(), object) {
        assert_eq!(Contents::of(&event).and_then(|contents| contents.data()).as_ref(), Ok(object));
    }
}
