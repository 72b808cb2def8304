//! Counts the values in JSON before they are parsed, since each then takes dozens of times its text.

use std::io::{self, Read};

/// The fields and elements in one document, at any depth. An empty array or object counts twice.
const MAX_JSON_VALUES: usize = 1 << 20;

/// Fails once too many values have been read through it.
pub(super) struct Counted<R> {
    input: R,
    values: usize,
    in_string: bool,
    escaped: bool,
}

impl<R> Counted<R> {
    pub fn new(input: R) -> Self {
        Self { input, values: 0, in_string: false, escaped: false }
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
                b',' | b'[' | b'{' if !self.in_string => self.values += 1,
                _ => {}
            }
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
    fn punctuation_in_strings_does_not_count() {
        let mut counted = Counted::new(&br#"{"a,\",[{\\": [1, 2], "b": ","}"#[..]);
        io::copy(&mut counted, &mut io::sink()).unwrap();
        assert_eq!(counted.values, 4);
    }
}
