//! vLLM's metrics.

use super::{Metric, Preset, Term, named, only, with_queue};
use crate::spec::ByBound;

/// The calls with a status of this class to the routes that run the model.
macro_rules! vllm_calls {
    ($status:literal) => {
        only(
            concat!(
                r#",method="POST",status=~""#,
                $status,
                r#"",handler=~"(/v[12])?/(completions|chat/completions(/batch)?|responses|messages|audio/.*|"#,
                r#"embeddings|embed|score|rerank|classify|pooling|invocations|inference/v1/generate)""#
            ),
            &["http_requests_total"],
        )
    };
}

const VLLM_WAIT: Metric = named(&["vllm:request_queue_time_seconds", "vllm:time_in_queue_requests"]);
const VLLM_FIRST_TOKEN: Metric = named(&["vllm:time_to_first_token_seconds"]);
pub(super) const VLLM_STREAM: Metric = named(&["vllm:request_time_per_output_token_seconds"]);

pub(super) const VLLM: Preset = Preset {
    // The rest wait for a KV transfer or a LoRA slot.
    waiting_for_room: Some(only(r#",reason="capacity""#, &["vllm:num_requests_waiting_by_reason"])),
    running: Some(named(&["vllm:num_requests_running"])),
    cache_usage: Some(named(&["vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc"])),
    ended_calls: Some(vllm_calls!("2..")),
    counters: &[
        (Term::Finished, named(&["vllm:request_success_total"])),
        (Term::Failed, only(r#",finished_reason=~"error|abort""#, &["vllm:request_success_total"])),
        (Term::Refused, named(&["vllm:admission_rejections_total"])),
        (Term::ServerErrors, vllm_calls!("5..")),
        (Term::InputTokens, named(&["vllm:prompt_tokens_total"])),
        (Term::Prompts, named(&["vllm:time_to_first_token_seconds_count"])),
        (Term::OutputTokens, named(&["vllm:generation_tokens_total"])),
        (Term::AnswerTokens, named(&["vllm:request_generation_tokens_sum", "vllm:generation_tokens_total"])),
        (Term::DecodeSeconds, named(&["vllm:request_decode_time_seconds_sum"])),
    ],
    histograms: &[
        (Term::Choices, Term::ChoiceRequests, named(&["vllm:request_params_n"])),
        (Term::QueueSeconds, Term::Queued, VLLM_WAIT),
        (Term::TotalSeconds, Term::Timed, named(&["vllm:e2e_request_latency_seconds"])),
        (Term::FirstTokenSeconds, Term::FirstTokens, VLLM_FIRST_TOKEN),
        (
            Term::InterTokenSeconds,
            Term::InterTokens,
            named(&["vllm:inter_token_latency_seconds", "vllm:time_per_output_token_seconds"]),
        ),
    ],
    bounded: ByBound {
        queue_wait: Some(VLLM_WAIT),
        time_to_first_token: Some(VLLM_FIRST_TOKEN),
        inter_token_latency: Some(VLLM_STREAM),
    },
    ..with_queue(named(&["vllm:num_requests_waiting"]))
};
