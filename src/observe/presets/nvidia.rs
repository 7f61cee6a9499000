//! The metrics of Triton, and of TensorRT-LLM's own server.

use super::{Metric, Preset, Term, named, only, with_queue};
use crate::spec::ByBound;

const fn microseconds(names: &'static [&'static str]) -> Metric {
    Metric { names, filter: "", scale: 1e-6 }
}

pub(super) const TRITON: Preset = Preset {
    counters: &[
        (Term::Finished, named(&["nv_inference_request_success"])),
        (Term::Refused, only(r#",reason!="CANCELED""#, &["nv_inference_request_failure"])),
        (Term::Cancelled, only(r#",reason="CANCELED""#, &["nv_inference_request_failure"])),
        (Term::QueueSeconds, microseconds(&["nv_inference_queue_duration_us"])),
        (Term::Queued, named(&["nv_inference_request_success"])),
        (Term::TotalSeconds, microseconds(&["nv_inference_request_duration_us"])),
        (Term::Timed, named(&["nv_inference_request_success"])),
    ],
    ..with_queue(named(&["nv_inference_pending_request_count"]))
};

const TRTLLM_WAIT: Metric = named(&["trtllm_request_queue_time_seconds"]);
const TRTLLM_FIRST_TOKEN: Metric = named(&["trtllm_time_to_first_token_seconds"]);
const TRTLLM_STREAM: Metric = named(&["trtllm_time_per_output_token_seconds"]);

pub(super) const TRTLLM: Preset = Preset {
    running: Some(named(&["trtllm_num_requests_running"])),
    cache_usage: Some(named(&["trtllm_kv_cache_utilization"])),
    starts_without_series: true,
    counters: &[
        (Term::Finished, named(&["trtllm_request_success_total"])),
        (Term::Refused, only(r#",http_code=~"5..|429""#, &["trtllm_request_error_total"])),
        (Term::InputTokens, named(&["trtllm_prompt_tokens_total"])),
        (Term::OutputTokens, named(&["trtllm_generation_tokens_total"])),
        (Term::AnswerTokens, named(&["trtllm_generation_tokens_total"])),
    ],
    histograms: &[
        (Term::QueueSeconds, Term::Queued, TRTLLM_WAIT),
        (Term::TotalSeconds, Term::Timed, named(&["trtllm_e2e_request_latency_seconds"])),
        (Term::FirstTokenSeconds, Term::FirstTokens, TRTLLM_FIRST_TOKEN),
        (Term::InterTokenSeconds, Term::InterTokens, TRTLLM_STREAM),
    ],
    bounded: ByBound {
        queue_wait: Some(TRTLLM_WAIT),
        time_to_first_token: Some(TRTLLM_FIRST_TOKEN),
        inter_token_latency: Some(TRTLLM_STREAM),
    },
    ..with_queue(named(&["trtllm_num_requests_waiting"]))
};
