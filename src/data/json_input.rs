//! Reads JSON objects as they come: one a line, pretty-printed, or in arrays.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;
use serde_json::Value;

use super::json_values::Counted;

/// The most bytes of one object.
const MAX_OBJECT_BYTES: u64 = 256 << 20;
/// An object within this many bytes is parsed before its values are counted. It cannot have too many.
const BUFFER_BYTES: usize = 1 << 20;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub(crate) struct BadJson {
    pub line: usize,
    pub cause: String,
}

/// Yields each object with the line that it starts on, and ends after the first error.
pub(crate) struct JsonInput<'a> {
    input: Lines<'a>,
    place: Place,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Outside,
    ArrayStart,
    AfterElement,
    AfterComma,
    Failed,
}

/// Counts the lines that have been consumed.
struct Lines<'a> {
    bytes: Box<dyn BufRead + 'a>,
    line: usize,
}

impl Read for Lines<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(into)?;
        self.line += into[..count].iter().filter(|&&byte| byte == b'\n').count();
        Ok(count)
    }
}

impl<'a> JsonInput<'a> {
    /// The input is UTF-8, or the UTF-16 that a byte-order mark announces.
    pub fn new(input: impl Read + 'a) -> Self {
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).build(input);
        Self::of_utf8(BufReader::with_capacity(BUFFER_BYTES, decoded))
    }

    /// The same for bytes in memory, which need no buffer.
    #[cfg(feature = "server")]
    pub fn of_bytes(bytes: &'a [u8]) -> Self {
        if matches!(bytes, [b'{' | b'[', ..]) { Self::of_utf8(bytes) } else { Self::new(bytes) }
    }

    fn of_utf8(input: impl BufRead + 'a) -> Self {
        Self { input: Lines { bytes: Box::new(input), line: 1 }, place: Place::Outside }
    }

    /// Passes over what lies between objects, and tells whether one follows.
    fn find_object(&mut self) -> io::Result<bool> {
        use Place::*;
        loop {
            let next = self.input.bytes.fill_buf()?.first().copied();
            self.place = match (self.place, next) {
                (Outside, None) => return Ok(false),
                (_, None) => return Err(io::Error::other("the array has no closing bracket")),
                (place, Some(b' ' | b'\t' | b'\r' | b'\n')) => place,
                // The bytes of a byte-order mark, which joined files have in their middle too.
                (Outside, Some(0xef | 0xbb | 0xbf)) => Outside,
                (Outside | ArrayStart | AfterComma, Some(b'{')) => return Ok(true),
                (Outside, Some(b'[')) => ArrayStart,
                (ArrayStart | AfterElement, Some(b']')) => Outside,
                (AfterElement, Some(b',')) => AfterComma,
                (place, Some(other)) => {
                    let expected = if place == AfterElement { "',' or ']'" } else { "a JSON object" };
                    return Err(io::Error::other(format!(
                        "expected {expected}, found '{}'",
                        other.escape_ascii()
                    )));
                }
            };
            self.input.read_exact(&mut [0])?;
        }
    }

    /// Takes the next object if it is sound and wholly in the buffer, which is much faster than reading it by bytes.
    fn buffered_object(&mut self) -> Option<Value> {
        let buffer = self.input.bytes.fill_buf().ok()?;
        let buffer = &buffer[..buffer.len().min(BUFFER_BYTES)];
        let (mut objects, mut counted) =
            (serde_json::Deserializer::from_slice(buffer).into_iter(), Counted::new(()));
        let (object, text) = (objects.next()?.ok()?, &buffer[..objects.byte_offset()]);
        counted.count(text).ok()?;
        counted.check_keys(&object).ok()?;
        self.input.line += text.iter().filter(|&&byte| byte == b'\n').count();
        let length = text.len();
        self.input.bytes.consume(length);
        Some(object)
    }

    fn read_object(&mut self) -> Result<Option<(usize, Value)>, BadJson> {
        if !self.find_object().map_err(|error| BadJson { line: self.input.line, cause: error.to_string() })? {
            return Ok(None);
        }
        let line = self.input.line;
        if self.place != Place::Outside {
            self.place = Place::AfterElement;
        }
        if let Some(object) = self.buffered_object() {
            return Ok(Some((line, object)));
        }
        let mut bounded = (&mut self.input).take(MAX_OBJECT_BYTES);
        let mut counted = Counted::new(&mut bounded);
        let error = match Value::deserialize(&mut serde_json::Deserializer::from_reader(&mut counted)) {
            Ok(object) => {
                counted.check_keys(&object).map_err(|cause| BadJson { line, cause })?;
                return Ok(Some((line, object)));
            }
            Err(error) => error,
        };
        // The parser counts lines from the object's start.
        let report = error.to_string();
        let what = report.rsplit_once(" at line ").map_or(&*report, |(what, _)| what);
        let cause = match error.line() {
            _ if bounded.limit() == 0 => format!("the object is longer than {MAX_OBJECT_BYTES} bytes"),
            _ if error.is_eof() => "the input ends inside the object".into(),
            // After a failed read the parser goes on a little, so its line may be a later one.
            _ if error.is_io() => what.into(),
            0 | 1 => what.into(),
            inner => format!("{what} on line {}, in the object that starts here", line + inner - 1),
        };
        Err(BadJson { line, cause })
    }
}

impl Iterator for JsonInput<'_> {
    type Item = Result<(usize, Value), BadJson>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.place == Place::Failed {
            return None;
        }
        self.read_object().inspect_err(|_| self.place = Place::Failed).transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(input: &[u8]) -> Vec<String> {
        let show = |(line, object)| format!("{line}: {object}");
        JsonInput::new(input).map(|next| next.map_or_else(|error| error.to_string(), show)).collect()
    }

    #[test]
    fn objects_are_found_however_they_are_laid_out() {
        let expected = [r#"1: {"a":"é"}"#, r#"3: {"b":[2]}"#];
        let lines = "\u{feff}{\"a\":\"é\"}\r\n\r\n{\"b\":[2]}\r\n";
        assert_eq!(read(lines.as_bytes()), expected);
        assert_eq!(read(&lines.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()), expected);
        assert_eq!(read("[{\"a\":\n\"é\"},\n{\"b\": [\n2]}\n] []".as_bytes()), expected);
        assert!(read(b" \n").is_empty());
    }

    #[test]
    fn objects_that_straddle_the_buffer_read_like_the_others() {
        let pad = " ".repeat(1000);
        let input: String = (0..3000).map(|number| format!("{{\"n\":\n{pad}{number}}}\n")).collect();
        let expected = (0..3000).map(|number| format!("{}: {{\"n\":{number}}}", 2 * number + 1));
        assert_eq!(read(input.as_bytes()), Vec::from_iter(expected));
    }

    #[test]
    fn a_bad_value_is_reported_with_its_line_and_ends_the_input() {
        for (input, expected) in [
            ("{}\n{\"a\": nope}\n{}", "line 2: expected ident"),
            ("{}\n{\"a\": 1\n{}\n", "line 2: expected `,` or `}` on line 3, in the object that starts here"),
            ("{}\n\n42\n{}", "line 3: expected a JSON object, found '4'"),
            ("[{}\n{}]", "line 2: expected ',' or ']', found '{'"),
            ("{}\n{\"a\": [{\"b\": 1, \"b\": \":\"}]}", "line 2: an object has the same key twice"),
            (
                "{}\n{\"a\": 18446744073709551616}\n",
                "line 2: 18446744073709551616 does not fit 64 bits; write it as text, or as a float",
            ),
            ("[{},\n", "line 2: the array has no closing bracket"),
            ("{}\n{\"a\":", "line 2: the input ends inside the object"),
        ] {
            assert_eq!(read(input.as_bytes()), ["1: {}", expected]);
        }
    }
}
