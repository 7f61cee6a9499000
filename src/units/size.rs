//! Sizes in bytes, written as in Kubernetes.

pub fn parse_size(text: &str) -> Result<usize, &'static str> {
    let text = text.strip_suffix('B').unwrap_or(text);
    let suffixed = [("Ki", 1 << 10), ("Mi", 1 << 20), ("Gi", 1 << 30)]
        .into_iter()
        .find_map(|(suffix, unit)| Some((text.strip_suffix(suffix)?, unit)));
    let (count, unit) = suffixed.unwrap_or((text, 1));
    let bytes = count.parse::<usize>().ok().and_then(|count| count.checked_mul(unit));
    bytes.filter(|&bytes| bytes > 0).ok_or("expected a size above zero, such as 4096, 64Ki, 16Mi or 1Gi")
}

#[cfg(test)]
mod tests {
    use super::parse_size as size;

    #[test]
    fn sizes_are_written_as_in_kubernetes() {
        assert_eq!([size("100"), size("64Ki"), size("16MiB")], [Ok(100), Ok(65_536), Ok(16 << 20)]);
        for text in ["", "0", "-1", "1.5Gi", "16MB", "99999999999999Gi"] {
            assert!(size(text).is_err(), "{text}");
        }
    }
}
