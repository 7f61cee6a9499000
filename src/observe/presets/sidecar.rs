//! The sidecar's metrics, with those of the engine behind it.

use super::{FIRST, Metric, Preset, Term, URGENT, named, only, vllm::VLLM_STREAM, with_queue};
use crate::spec::ByBound;

const SIDECAR_WAIT: Metric = only(URGENT, &["foresail_sidecar_wait_seconds"]);
const ENGINE_FIRST_TOKEN: Metric = named(&["vllm:time_to_first_token_seconds", "sglang:time_to_first_token_seconds"]);

/// The sidecar sees no tokens, so those come from the engine behind it, if that is scraped too.
pub(super) const SIDECAR: Preset = Preset {
    running: Some(named(&["foresail_sidecar_running"])),
    cache_usage: Some(named(&["vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc", "sglang:token_usage"])),
    waits_before_engine: true,
    counters: &[
        (Term::Arrived, only(FIRST, &["foresail_sidecar_arrivals_total"])),
        (Term::Interactive, only(r#",attempt="first",class="interactive""#, &["foresail_sidecar_arrivals_total"])),
        (Term::Refused, only(URGENT, &["foresail_sidecar_shed_total"])),
        (Term::Expired, only(URGENT, &["foresail_sidecar_late_total"])),
        (Term::Failed, only(r#",class!="batch",reason="upstream""#, &["foresail_sidecar_failed_total"])),
        (Term::LeftQueue, only(r#",class!="batch",stage="waiting""#, &["foresail_sidecar_abandoned_total"])),
        (Term::InputTokens, named(&["vllm:prompt_tokens_total", "sglang:prompt_tokens_total"])),
        (Term::OutputTokens, named(&["vllm:generation_tokens_total", "sglang:generation_tokens_total"])),
        (
            Term::AnswerTokens,
            named(&[
                "vllm:request_generation_tokens_sum",
                "vllm:generation_tokens_total",
                "sglang:generation_tokens_total",
            ]),
        ),
    ],
    histograms: &[
        (Term::QueueSeconds, Term::Queued, SIDECAR_WAIT),
        (Term::ServiceSeconds, Term::Served, named(&["foresail_sidecar_service_seconds"])),
        (Term::FirstTokenSeconds, Term::FirstTokens, ENGINE_FIRST_TOKEN),
        (
            Term::InterTokenSeconds,
            Term::InterTokens,
            named(&["vllm:inter_token_latency_seconds", "sglang:inter_token_latency_seconds"]),
        ),
    ],
    bounded: ByBound {
        queue_wait: Some(SIDECAR_WAIT),
        time_to_first_token: Some(ENGINE_FIRST_TOKEN),
        inter_token_latency: Some(VLLM_STREAM),
    },
    ..with_queue(only(r#",class!="batch""#, &["foresail_sidecar_waiting"]))
};
