//! Which columns count tokens, under the names that engines, gateways and public traces give them.

use super::table::{Table, words};

pub const INPUT_NAMES: &[&str] = &["input tokens", "prompt tokens", "context tokens", "request tokens", "tokens in"];
pub const OUTPUT_NAMES: &[&str] =
    &["output tokens", "completion tokens", "generated tokens", "generation tokens", "response tokens", "tokens out"];
/// Only where a row is one request: of many requests, a length would be their mean.
pub const INPUT_LENGTH: &str = "input length";
pub const OUTPUT_LENGTH: &str = "output length";

/// No request is longer, so a larger count is a fault in the source.
pub const MOST_TOKENS_A_REQUEST: f64 = 1e8;

/// Words that may stand beside a name, as in `sum(rate(vllm:prompt_tokens_total[1m]))`. Any other,
/// such as `mean` or `cached`, makes it a different quantity.
const HARMLESS_WORDS: &[&str] = &[
    "total", "sum", "count", "num", "usage", "rate", "irate", "increase", "per", "s", "sec", "second", "min", "minute",
    "h", "hour", "vllm", "sglang",
];

/// The columns that have one of these names.
pub fn named(table: &Table, names: &[&str]) -> Vec<usize> {
    let header = table.header();
    (0..header.len()).filter(|&column| names.iter().any(|name| spells(&header[column], name))).collect()
}

fn spells(header: &str, name: &str) -> bool {
    let without_labels = header.split('{').next().unwrap_or(header);
    let header = words(without_labels);
    let is_window = |word: &str| word.starts_with(|letter: char| letter.is_ascii_digit());
    // Joined with no spaces, so that `ContextTokens` matches too.
    let telling: String = header.split(' ').filter(|word| !HARMLESS_WORDS.contains(word) && !is_window(word)).collect();
    let name = name.replace(' ', "");
    telling == name || telling == name.replace("tokens", "token")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_known_in_any_spelling_but_not_as_another_quantity() {
        for header in ["Prompt Tokens", "promptTokens", "prompt_token_count", "rate(vllm:prompt_tokens_total{a=b}[1m])"]
        {
            assert!(spells(header, "prompt tokens"), "{header}");
        }
        for header in ["mean_prompt_tokens", "cached_prompt_tokens", "prompt_tokens_per_request", "prompt_tokens_p95"] {
            assert!(!spells(header, "prompt tokens"), "{header}");
        }
    }
}
