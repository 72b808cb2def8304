//! Checks JSON before it is parsed. Each value then takes dozens of times its text, so they are counted. And the
//! parser would round an integer beyond 64 bits, so such a one is refused.

use std::io::{self, Read};

use serde_json::Value;

/// The fields and elements in one document, at any depth. An empty array or object counts twice.
const MAX_JSON_VALUES: usize = 1 << 20;

/// Fails once too many values have been read through it.
pub(super) struct Counted<R> {
    input: R,
    values: usize,
    /// The colons outside strings, one for each key.
    keys: usize,
    in_string: bool,
    escaped: bool,
    number: Number,
}

/// The number that is being read.
#[derive(Default)]
struct Number {
    negative: bool,
    magnitude: u128,
    is_float: bool,
}

impl Number {
    fn end(&mut self) -> io::Result<()> {
        let Self { negative, magnitude, is_float } = std::mem::take(self);
        if is_float || magnitude <= if negative { 1 << 63 } else { u64::MAX.into() } {
            return Ok(());
        }
        let sign = if negative { "-" } else { "" };
        let shown = if magnitude == u128::MAX { "an integer".into() } else { format!("{sign}{magnitude}") };
        Err(io::Error::other(format!("{shown} does not fit 64 bits; write it as text, or as a float")))
    }
}

impl<R> Counted<R> {
    pub fn new(input: R) -> Self {
        Self { input, values: 0, keys: 0, in_string: false, escaped: false, number: Number::default() }
    }

    /// The parser keeps only the last value of a key that an object has twice.
    pub fn check_keys(&self, parsed: &Value) -> Result<(), String> {
        fn keys_in(value: &Value) -> usize {
            match value {
                Value::Object(fields) => fields.len() + fields.values().map(keys_in).sum::<usize>(),
                Value::Array(elements) => elements.iter().map(keys_in).sum(),
                _ => 0,
            }
        }
        if keys_in(parsed) == self.keys { Ok(()) } else { Err("an object has the same key twice".into()) }
    }

    /// No bytes stand for the end.
    pub fn count(&mut self, bytes: &[u8]) -> io::Result<()> {
        for byte in bytes {
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' => self.escaped = true,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => {}
                b'0'..=b'9' => {
                    let shifted = self.number.magnitude.saturating_mul(10);
                    self.number.magnitude = shifted.saturating_add((byte - b'0').into());
                }
                b'-' => self.number.negative = true,
                b'.' | b'e' | b'E' | b'+' => self.number.is_float = true,
                _ => {
                    self.values += usize::from(matches!(byte, b',' | b'[' | b'{'));
                    self.keys += usize::from(*byte == b':');
                    self.number.end()?;
                }
            }
        }
        if bytes.is_empty() {
            self.number.end()?;
        }
        if self.values > MAX_JSON_VALUES {
            return Err(io::Error::other(format!("the JSON has more than {MAX_JSON_VALUES} values")));
        }
        Ok(())
    }
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(into)?;
        self.count(&into[..count]).map(|()| count)
    }
}

/// `serde_json::from_str`, within the bound.
pub(crate) fn parse_json<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, String> {
    io::copy(&mut Counted::new(text.as_bytes()), &mut io::sink()).map_err(|error| error.to_string())?;
    serde_json::from_str(text).map_err(|error| error.to_string())
}

/// The same for an event's data, of which nothing may be dropped.
pub(crate) fn parse_data(text: &str) -> Result<Value, String> {
    let mut counted = Counted::new(text.as_bytes());
    io::copy(&mut counted, &mut io::sink()).map_err(|error| error.to_string())?;
    let value = serde_json::from_str(text).map_err(|error| error.to_string())?;
    counted.check_keys(&value).map(|()| value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_integer_beyond_64_bits_is_refused() {
        let parse = parse_json::<serde_json::Value>;
        for fits in ["18446744073709551615", "-9223372036854775808", "100000000000000000000.0", "1e-30"] {
            assert!(parse(&format!("[true,{fits},\"99999999999999999999\"]")).is_ok(), "{fits}");
        }
        for beyond in ["18446744073709551616", "-9223372036854775809"] {
            for text in [beyond.to_owned(), format!("{{\"a\":[false,{beyond}]}}")] {
                assert!(parse(&text).unwrap_err().starts_with(&format!("{beyond} does not fit 64 bits")));
            }
        }
    }

    #[test]
    fn punctuation_in_strings_does_not_count() {
        let mut counted = Counted::new(&br#"{"a,\",[{\\": [1, 2], "b": ","}"#[..]);
        io::copy(&mut counted, &mut io::sink()).unwrap();
        assert_eq!(counted.values, 4);
    }
}
