//! Text as editors and shells save it.

/// Reads UTF-8, or the UTF-16 that a byte-order mark announces. The error names the line.
pub(crate) fn decode_text(bytes: &[u8]) -> Result<String, String> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (text, encoding, true) => {
            let good = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
            let name = encoding.name().trim_end_matches(['L', 'B', 'E']);
            Err(format!("line {} is not valid {name}", good.matches('\n').count() + 1))
        }
    }
}

/// A file's text. The error names the file.
#[cfg(feature = "server")]
pub(crate) fn read_text(file: &std::path::Path) -> Result<String, String> {
    let bytes = std::fs::read(file).map_err(|cause| cause.to_string());
    bytes
        .and_then(|bytes| decode_text(&bytes))
        .map_err(|cause| format!("cannot read {}: {cause}", file.display()))
}
