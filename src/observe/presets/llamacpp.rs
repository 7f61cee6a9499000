//! The metrics of llama.cpp's server, which counts tokens and no requests.

use super::{Metric, Preset, Term, named, with_queue};

const PROMPT_TOKENS: Metric = named(&["llamacpp:prompt_tokens_total"]);
const ANSWER_TOKENS: Metric = named(&["llamacpp:tokens_predicted_total"]);
const PROMPT_SECONDS: Metric = named(&["llamacpp:prompt_seconds_total"]);
const ANSWER_SECONDS: Metric = named(&["llamacpp:tokens_predicted_seconds_total"]);

/// A thousand tokens, about a turn of a chat, stand for a request.
const fn as_requests(tokens: Metric) -> Metric {
    Metric { scale: 1e-3, ..tokens }
}

pub(super) const LLAMACPP: Preset = Preset {
    running: Some(named(&["llamacpp:requests_processing"])),
    counters: &[
        (Term::Finished, as_requests(PROMPT_TOKENS)),
        (Term::Finished, as_requests(ANSWER_TOKENS)),
        (Term::Timed, as_requests(PROMPT_TOKENS)),
        (Term::Timed, as_requests(ANSWER_TOKENS)),
        (Term::TotalSeconds, PROMPT_SECONDS),
        (Term::TotalSeconds, ANSWER_SECONDS),
        (Term::DecodeSeconds, ANSWER_SECONDS),
        (Term::InputTokens, PROMPT_TOKENS),
        (Term::OutputTokens, ANSWER_TOKENS),
        (Term::AnswerTokens, ANSWER_TOKENS),
        (Term::InterTokenSeconds, ANSWER_SECONDS),
        (Term::InterTokens, ANSWER_TOKENS),
    ],
    ..with_queue(named(&["llamacpp:requests_deferred"]))
};
