//! Sizes as people write them.

/// Reads `4096`, `256MiB`, `1.5 GB` or `64k`, in any letter case. A lone letter is a power of 1,024.
pub(crate) fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim();
    let binary = if text.ends_with(['k', 'm', 'g', 't', 'K', 'M', 'G', 'T']) { "iB" } else { "" };
    let bytes = format!("{text}{binary}").parse::<bytesize::ByteSize>().ok()?.as_u64();
    // That is what an overflow gives.
    (bytes < u64::MAX).then_some(bytes)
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
