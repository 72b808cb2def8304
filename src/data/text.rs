//! Text as editors and shells save it.

/// Whether the text is UTF-16, and if so whether big-endian. Without a mark, an ASCII first letter tells.
pub(super) fn utf16_is_big_endian(start: &[u8]) -> Option<bool> {
    match start {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => Some(false),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => Some(true),
        _ => None,
    }
}

/// Reads UTF-8 or UTF-16, with or without a byte-order mark. The error names the line.
pub(crate) fn decode_text(bytes: &[u8]) -> Result<String, String> {
    let fault =
        |good: &str, encoding| format!("line {} is not valid {encoding}", good.matches('\n').count() + 1);
    let mut text = String::new();
    match utf16_is_big_endian(bytes) {
        Some(big_endian) => {
            let (pairs, odd) = bytes.as_chunks();
            let unit = if big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
            for letter in char::decode_utf16(pairs.iter().copied().map(unit)) {
                text.push(letter.map_err(|_| fault(&text, "UTF-16"))?);
            }
            if !odd.is_empty() {
                return Err(fault(&text, "UTF-16"));
            }
        }
        None => {
            for chunk in bytes.utf8_chunks() {
                text.push_str(chunk.valid());
                if !chunk.invalid().is_empty() {
                    return Err(fault(&text, "UTF-8"));
                }
            }
        }
    }
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
