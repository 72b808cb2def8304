//! Reads an event in the form in which it is printed: with its type, name, header, data, body and `types`.

use serde_json::{Map, Value as Json};

use super::convert::Converter;
use super::encode::{Node, checked_text};
use super::json_output::standard_header_type;
use super::shapes::encode;
use super::source::Source;
use super::type_text::parse_type;
use super::{Error, Header, UNSTATED_TYPE, quoted};
use crate::model::{
    Any, Encoding, Event, EventType, NamedTypes, Offered, Property, Setting, TypeCode, Value,
};

/// Keys that would be lost if they were misspelt. Others, such as `source`, tell how the event was delivered.
const KEYS: [&str; 6] = ["type", "name", "header", "data", "body", "types"];

/// The event before its shape is applied, in the native encoding. `stated_type` is for an envelope that has no
/// type or is a plain any. `common` joins the header, where that has no property of the name.
pub(crate) fn event_from_envelope(
    envelope: &Json,
    stated_type: Option<&str>,
    common: &[Property],
) -> Result<Event, Error> {
    let (envelope, data) = checked(envelope)?;
    let text = |key| match envelope.get(key) {
        None | Some(Json::Null) => Ok(None),
        Some(Json::String(text)) => Ok(Some(text.as_str())),
        Some(_) => Err(Error::mismatch("it must be text").within(key)),
    };
    let plain = EventType::new("", EventType::ANY);
    let event_type = match (text("type")?.map(|text| EventType::parse(text.trim())), stated_type) {
        (Some(own), stated) if own != plain || stated.is_none() => own,
        (_, stated) => EventType::parse(stated.unwrap_or(UNSTATED_TYPE)),
    };
    let types = |key| envelope.get("types").and_then(|types| types.get(key));
    let mut properties = match envelope.get("header") {
        None | Some(Json::Null) => Vec::new(),
        Some(Json::Object(header)) => {
            properties(header, types("header"), header_value).map_err(|error| error.within("header"))?
        }
        Some(_) => return Err(Error::mismatch("it must be an object").within("header")),
    };
    let lacking =
        common.iter().filter(|one| envelope.get("header").and_then(|header| header.get(&one.name)).is_none());
    properties.extend(lacking.cloned());
    let body = |key, value: &Json| match value {
        // An event with no fields and a null body is `{}`, so null itself needs another form.
        Json::Null if types(key).is_none() => Ok(Any { ty: TypeCode::VOID, value: Value::Null }),
        _ => Ok::<_, Error>(rebuild(value, types(key))?.0),
    };
    let (fields, body) = match (data, envelope.get("body")) {
        (Json::Object(fields), stated)
            if stated.is_some() || event_type != plain && !has_own_type(types("data")) =>
        {
            let fields =
                self::properties(fields, types("data"), |_, value, types| Ok(rebuild(value, types)?.0))?;
            (
                fields,
                stated.map_or(Ok(Any::NULL), |value| {
                    body("body", value).map_err(|error| error.within("body"))
                })?,
            )
        }
        (_, Some(_)) => {
            return Err(Error::mismatch("beside a body, it must be an object of fields").within("data"));
        }
        (_, None) => (Vec::new(), body("data", data)?),
    };
    let (domain, type_name, name) =
        (&*event_type.domain, &*event_type.name, text("name")?.unwrap_or_default());
    encode(Header { domain, type_name, name, properties: &properties }, &fields, body, Encoding::NATIVE)
}

/// The envelope and its data.
fn checked(envelope: &Json) -> Result<(&Map<String, Json>, &Json), Error> {
    let refuse = |cause: String| Err(Error::mismatch(cause));
    let Some((envelope, data)) = envelope.as_object().zip(envelope.get("data")) else {
        return refuse(
            "an envelope is an object with the key \"data\", as `cosnotify subscribe` prints it".into(),
        );
    };
    let is_misspelt = |key: &&String| {
        let is_near = |known| {
            strsim::damerau_levenshtein(&key.to_lowercase(), known) == 1 || key.eq_ignore_ascii_case(known)
        };
        key.len() < 10 && !KEYS.contains(&key.as_str()) && (KEYS.into_iter().any(is_near) || *key == "fields")
    };
    if let Some(key) = envelope.keys().find(is_misspelt) {
        return refuse(format!("an envelope has no key {}; it has {}", quoted(key), KEYS.join(", ")));
    }
    if envelope.contains_key("undecodable") || envelope.get("types").is_some_and(|types| !types.is_object()) {
        return refuse("the event could not be printed whole, so it cannot be published again".into());
    }
    Ok((envelope, data))
}

fn has_own_type(types: Option<&Json>) -> bool {
    types.is_some_and(|types| !types.is_object())
}

fn properties(
    values: &Map<String, Json>,
    types: Option<&Json>,
    read: impl Fn(&str, &Json, Option<&Json>) -> Result<Any, Error>,
) -> Result<Vec<Property>, Error> {
    let property = |(name, value): (&String, &Json)| {
        let any = read(checked_text(name)?, value, types.and_then(|types| types.get(name)));
        Ok(Property::new(name, any.map_err(|error| error.within(name))?))
    };
    values.iter().map(property).collect()
}

/// CORBA consumers expect the standard properties in their own types.
fn header_value(name: &str, value: &Json, types: Option<&Json>) -> Result<Any, Error> {
    let Some(ty) = standard_header_type(name).filter(|_| types.is_none()) else {
        return Ok(rebuild(value, types)?.0);
    };
    // As in a QoS setting, such as a Timeout of "10s". Digits alone are a 64-bit integer that is written as text.
    let worded = value.as_str().filter(|text| name != "Timeout" || text.parse::<u64>().is_err());
    let number = match worded.and_then(|text| Setting::parse(name, text).ok()) {
        Some(Setting { value: Offered::Integer(number), .. }) => {
            serde_json::Number::from_i128(number).map(Json::Number)
        }
        _ => None,
    };
    Converter::new(&NamedTypes::default()).typed(ty, Source::Json(number.as_ref().unwrap_or(value)))
}

/// A value with the types that `types` has for it and its parts, and with inferred ones elsewhere.
/// The flag says that it is the content of an any.
fn rebuild(value: &Json, types: Option<&Json>) -> Result<(Any, bool), Error> {
    let parse = |text| parse_type(text, &|_| None).map_err(Error::mismatch);
    let typed = |text, inner| {
        let (content, is_any) = rebuild(value, inner)?;
        let content = if is_any { in_any(content) } else { content };
        let source = Source::Part(&content.ty, content.ty.root(), &content.value);
        Ok((Converter::new(&NamedTypes::default()).typed(parse(text)?, source)?, true))
    };
    let part =
        |value, types| rebuild(value, types).map(|(any, is_any)| if is_any { in_any(any) } else { any });
    let any = match (types, value) {
        (None, _) => Source::Json(value).to_any()?,
        (Some(Json::String(text)), _) => return typed(text, None),
        (Some(Json::Array(pair)), _) => match &pair[..] {
            [Json::String(text), inner] => return typed(text, Some(inner)),
            [Json::Null, Json::String(text)] => {
                Any { ty: TypeCode::TYPE_CODE, value: Value::TypeCode(parse(text)?) }
            }
            _ => return Err(mismatched_types()),
        },
        (Some(Json::Object(types)), Json::Object(values))
            if values.keys().all(|name| super::encode::is_identifier(name)) =>
        {
            let field = |(name, value): (&String, _)| {
                Ok((name.clone().into(), part(value, types.get(name)).map_err(|error| error.within(name))?))
            };
            Node::Record(values.iter().map(field).collect::<Result<_, Error>>()?).into_any()
        }
        (Some(Json::Object(_)), Json::Object(values)) => {
            Any::properties(properties(values, types, |_, value, types| Ok(rebuild(value, types)?.0))?)
        }
        (Some(Json::Object(types)), Json::Array(values)) => {
            let element = |(index, value): (usize, _)| {
                let (any, _) =
                    rebuild(value, types.get(&index.to_string())).map_err(|error| error.at_index(index))?;
                Ok(in_any(any).value)
            };
            let elements = values.iter().enumerate().map(element).collect::<Result<_, Error>>()?;
            Any { ty: TypeCode::sequence(&TypeCode::ANY), value: Value::Sequence(elements) }
        }
        _ => return Err(mismatched_types()),
    };
    Ok((any, false))
}

fn in_any(content: Any) -> Any {
    Any { ty: TypeCode::ANY, value: Value::Any(Box::new(content)) }
}

fn mismatched_types() -> Error {
    Error::mismatch("the envelope's \"types\" do not match its values")
}
