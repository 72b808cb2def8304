//! Sizes as people write them.

/// Reads `4096`, `256MiB`, `1.5 GB` or `64k`, in any letter case. A lone letter is a power of 1,024.
pub(crate) fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let number = text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let unit = &text[number.len()..];
    let factor = match unit.as_bytes() {
        [] | [b'b'] => 1,
        [prefix, rest @ ..] => {
            let power = b"kmgt".iter().position(|known| known == prefix)? as u32 + 1;
            match rest {
                b"" | b"ib" => 1024_u64.pow(power),
                b"b" => 1000_u64.pow(power),
                _ => return None,
            }
        }
    };
    match number.trim().parse::<u64>() {
        Ok(whole) => whole.checked_mul(factor),
        Err(_) => {
            let bytes = number.trim().parse::<f64>().ok()? * factor as f64;
            (0.0..u64::MAX as f64).contains(&bytes).then_some(bytes as u64)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn sizes_are_read_with_their_units() {
        let sizes = ["4096", "256MiB", "1.5 GB", "64k", "-1", "3 parsecs", "99999999999TiB"].map(parse_size);
        assert_eq!(sizes, [Some(4096), Some(256 << 20), Some(1_500_000_000), Some(65_536), None, None, None]);
    }
}
