//! How many requests an engine makes of one call: one for each prompt and choice.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

/// The API's own limit on the inputs of a call. A larger claim must not hold the queue up or flood the counts.
const MOST_SEQUENCES: usize = 2048;

#[derive(Deserialize)]
struct Call<'a> {
    #[serde(borrow, alias = "input")]
    prompt: Option<&'a RawValue>,
    n: Option<usize>,
}

/// One for any other route, and for a body that the engine will refuse.
pub(super) fn count(path: &str, body: &[u8]) -> usize {
    if !path.ends_with("/completions") && !path.ends_with("/embeddings") {
        return 1;
    }
    let Ok(call) = serde_json::from_slice::<Call>(body) else { return 1 };
    call.prompt.map_or(1, count_prompts).saturating_mul(call.n.unwrap_or(1)).clamp(1, MOST_SEQUENCES)
}

fn count_prompts(prompts: &RawValue) -> usize {
    // A list of numbers is the tokens of one prompt.
    let items = prompts.get().strip_prefix('[').map(str::trim_start);
    if items.is_some_and(|items| items.starts_with(['"', '['])) {
        serde_json::from_str::<Vec<IgnoredAny>>(prompts.get()).map_or(1, |prompts| prompts.len())
    } else {
        1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prompts_and_choices_multiply_and_tokens_or_messages_do_not() {
        for (path, body, sequences) in [
            ("/v1/completions", r#"{"prompt": [ "a", "b", "c"], "n": 2}"#, 6),
            ("/v1/completions", r#"{"prompt": [1, 2, 3], "n": null}"#, 1),
            ("/v1/completions", r#"{"prompt": [[1, 2, 3], [4]]}"#, 2),
            ("/v1/completions", r#"{"prompt": "[a, b]", "n": 0}"#, 1),
            ("/v1/chat/completions", r#"{"messages": [{}, {}], "n": 1000000}"#, MOST_SEQUENCES),
            ("/v1/embeddings", r#"{"input": ["a", "b"]}"#, 2),
            ("/v1/responses", r#"{"input": ["a", "b"]}"#, 1),
            ("/v1/completions", "{", 1),
        ] {
            assert_eq!(count(path, body.as_bytes()), sequences, "{body}");
        }
    }
}
