//! Durations as Kubernetes and Prometheus users write them: `500ms`, `1h30m`, `7d`.

use jiff::{SignedDuration, Span, SpanRelativeTo};

/// The forms that the CRD lets through.
pub const DURATION_PATTERN: &str = r"^([0-9]+(\.[0-9]+)?(ms|s|m|h|d|w))+$";

/// A day is 24 hours.
pub fn parse_duration(text: &str) -> Result<SignedDuration, String> {
    text.parse::<Span>()
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
        .ok()
        .filter(|duration| !duration.is_negative())
        .ok_or_else(|| format!("{text:?} is not a duration such as 500ms, 30s, 1h30m or 7d"))
}

/// The inverse of [`parse_duration`], to the millisecond.
pub fn format_duration(duration: SignedDuration) -> String {
    let mut left = duration.as_millis().abs();
    let units = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];
    let parts = units.into_iter().filter_map(|(unit, size)| {
        let count = left / size;
        left %= size;
        (count > 0).then(|| format!("{count}{unit}"))
    });
    let text: String = parts.collect();
    if text.is_empty() { "0s".to_owned() } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_survive_a_round_trip() {
        for text in ["0s", "500ms", "5s", "1h30m", "7d", "1d2h3m4s5ms"] {
            assert_eq!(format_duration(parse_duration(text).unwrap()), text);
        }
        assert_eq!(parse_duration("1.5s"), Ok(SignedDuration::from_millis(1500)));
    }

    #[test]
    fn a_bare_number_a_negative_and_a_month_are_refused() {
        for text in ["5", "", "-5s", "1mo", "soon"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
