//! Numbers and times as people read them, on pages and in the terminal.

use jiff::Timestamp;
use thousands::Separable;

/// At least three significant digits, with thousands apart: `0.0123`, `12.3`, `12,345`.
pub fn number(value: f64) -> String {
    if !value.is_finite() {
        return "n/a".to_owned();
    }
    if value.abs() >= 100.0 {
        return format!("{value:.0}").separate_with_commas();
    }
    if value.abs() < 1e-9 {
        return "0".to_owned();
    }
    let decimals = (2.0 - value.abs().log10().floor()) as usize;
    format!("{value:.decimals$}").trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// A share of one as `0.42%`.
pub fn percent(share: f64) -> String {
    if share.is_finite() { format!("{:.2}%", 100.0 * share) } else { "n/a".to_owned() }
}

pub fn minute(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M UTC").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_digits_and_group_thousands() {
        let cases = [(0.0, "0"), (0.01234, "0.0123"), (20.0, "20"), (99.99, "100"), (-1_234_567.8, "-1,234,568")];
        for (value, text) in cases {
            assert_eq!(number(value), text);
        }
        assert_eq!(number(f64::NAN), "n/a");
    }
}
