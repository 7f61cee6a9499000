//! What a request's body says of the work that it asks for.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

/// The API's own limit on the inputs of a call. A larger claim must not hold the queue up or flood the counts.
const MOST_SEQUENCES: usize = 2048;

static KEYS_OF_CHOICES: LazyLock<[Finder; 2]> = LazyLock::new(|| [r#""n""#, r#""\u006"#].map(Finder::new));

#[derive(Debug)]
pub struct Call<'a> {
    pub bytes: usize,
    /// The requests that an engine makes of it: one for each prompt and choice.
    pub sequences: usize,
    /// The JSON of its prompt or messages. Empty if it has none that can be read.
    pub prompt: &'a str,
    /// The same call always has the same answer, and gets it whole.
    pub is_repeatable: bool,
}

#[derive(Default, Deserialize)]
struct Fields<'a> {
    #[serde(borrow, alias = "input")]
    prompt: Option<&'a RawValue>,
    #[serde(borrow)]
    messages: Option<&'a RawValue>,
    n: Option<usize>,
    temperature: Option<f64>,
    stream: Option<bool>,
}

impl<'a> Call<'a> {
    /// For a caller that needs only the size and the sequences. Most bodies can be seen to hold one sequence many times
    /// sooner than they can be parsed.
    pub fn count(path: &str, body: &'a [u8]) -> Self {
        let may_list_prompts = !path.ends_with("/chat/completions") && memchr::memchr(b'[', body).is_some();
        // The key may be written with an escape.
        let may_have_choices = KEYS_OF_CHOICES.iter().any(|key| key.find(body).is_some());
        if may_list_prompts || may_have_choices {
            return Self::read(path, body);
        }
        Self { bytes: body.len(), sequences: 1, prompt: "", is_repeatable: false }
    }

    /// A call to any other route is one request, and so is one with a body that the engine will refuse.
    pub fn read(path: &str, body: &'a [u8]) -> Self {
        let is_embedding = path.ends_with("/embeddings");
        let takes_many = is_embedding || path.ends_with("/completions");
        let has_prompt = takes_many || path.ends_with("/responses") || path.ends_with("/messages");
        let fields: Fields = has_prompt.then(|| serde_json::from_slice(body).ok()).flatten().unwrap_or_default();
        let sequences = fields.prompt.map_or(1, count_prompts).saturating_mul(fields.n.unwrap_or(1));
        Self {
            bytes: body.len(),
            sequences: if takes_many { sequences.clamp(1, MOST_SEQUENCES) } else { 1 },
            prompt: fields.messages.or(fields.prompt).map_or("", RawValue::get),
            is_repeatable: takes_many
                && (is_embedding || fields.temperature == Some(0.0))
                && fields.stream != Some(true),
        }
    }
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
            ("/v1/chat/completions", r#"{"\u006e": 3}"#, 3),
        ] {
            assert_eq!(Call::read(path, body.as_bytes()).sequences, sequences, "{body}");
            assert_eq!(Call::count(path, body.as_bytes()).sequences, sequences, "{body}");
        }
    }
}
