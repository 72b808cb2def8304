//! IDL, and the conversion of JSON to its types.

use crate::data::{self, Header, Shapes};
use crate::idl::Idl;
use crate::model::written::TypeSettings;

/// IDL, and after a NUL perhaps JSON for its type `T`.
pub fn idl(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let (text, json) = text.split_once('\0').unwrap_or((&text, ""));
    let Ok(idl) = Idl::parse("fuzz.idl", text) else { return };
    let settings = TypeSettings { body: Some("T".into()), ..TypeSettings::default() };
    let Ok(declared) = idl.document_type("A/B", &settings) else { return };
    let (mut shapes, header) =
        (Shapes::default(), Header { domain: "A", type_name: "B", ..Header::default() });
    shapes.set(&declared.event_type, declared.shape.clone());
    let shape = declared.shape.expect("it has a body");
    drop((data::definitions(&shape), data::json_schema("A/B", &shape)));
    for json in data::example(&shape).into_iter().chain(data::parse_json(json).ok()) {
        if let Ok(event) = shapes.event_from_json(header, &json) {
            super::event::use_up(&event);
        }
    }
}
