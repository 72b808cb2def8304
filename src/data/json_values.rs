//! Checks JSON before it is parsed. Each value then takes dozens of times its text, so they are counted. And the
//! parser would round an integer beyond 64 bits, so such a one is refused.

use std::io::{self, Read};

/// The fields and elements in one document, at any depth. An empty array or object counts twice.
const MAX_JSON_VALUES: usize = 1 << 20;

/// Fails once too many values have been read through it.
pub(super) struct Counted<R> {
    input: R,
    values: usize,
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
        Self { input, values: 0, in_string: false, escaped: false, number: Number::default() }
    }
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(into)?;
        for byte in &into[..count] {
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
                    self.number.end()?;
                }
            }
        }
        if count == 0 {
            self.number.end()?;
        }
        if self.values > MAX_JSON_VALUES {
            return Err(io::Error::other(format!("the JSON has more than {MAX_JSON_VALUES} values")));
        }
        Ok(count)
    }
}

/// `serde_json::from_str`, within the bound.
pub(crate) fn parse_json<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, String> {
    io::copy(&mut Counted::new(text.as_bytes()), &mut io::sink()).map_err(|error| error.to_string())?;
    serde_json::from_str(text).map_err(|error| error.to_string())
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
