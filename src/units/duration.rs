//! Durations as Kubernetes and Prometheus users write them: `500ms`, `1h30m`, `7d`.

use jiff::{
    SignedDuration, Span, SpanRelativeTo, SpanRound, Unit,
    fmt::friendly::{Spacing, SpanPrinter},
};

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
    const PRINTER: SpanPrinter = SpanPrinter::new().spacing(Spacing::None);
    let in_days = SpanRound::new().largest(Unit::Day).days_are_24_hours();
    let span = Span::new().try_milliseconds(duration.as_millis().abs() as i64).and_then(|span| span.round(in_days));
    span.map_or_else(|_| PRINTER.duration_to_string(&duration), |span| PRINTER.span_to_string(&span))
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
