//! What each engine calls its metrics.

use super::terms::Term;
use crate::spec::Engine;

/// A metric by its names, newest first. A pod that has several is read by the first only.
#[derive(Clone, Copy)]
pub(super) struct Metric {
    pub names: &'static [&'static str],
    /// Further label matchers, each after a comma.
    pub filter: &'static str,
    /// Brings it to requests, tokens or seconds.
    pub scale: f64,
}

const fn named(names: &'static [&'static str]) -> Metric {
    Metric { names, filter: "", scale: 1.0 }
}

const fn microseconds(names: &'static [&'static str]) -> Metric {
    Metric { names, filter: "", scale: 1e-6 }
}

pub(super) struct Preset {
    /// Also the series by which a pod is seen to report.
    pub waiting: Metric,
    pub running: Option<Metric>,
    /// Labels over which the gauges repeat one value.
    pub repeated_over: &'static str,
    /// Its series appear only with the first request.
    pub starts_without_series: bool,
    pub counters: &'static [(Term, Metric)],
    /// The terms for a histogram's sum and count.
    pub histograms: &'static [(Term, Term, Metric)],
}

pub(super) fn preset(engine: Engine) -> &'static Preset {
    match engine {
        Engine::Vllm => &VLLM,
        Engine::Sglang => &SGLANG,
        Engine::Tgi => &TGI,
        Engine::Triton => &TRITON,
        Engine::Sidecar => &SIDECAR,
    }
}

const VLLM: Preset = Preset {
    waiting: named(&["vllm:num_requests_waiting"]),
    running: Some(named(&["vllm:num_requests_running"])),
    repeated_over: "",
    starts_without_series: false,
    counters: &[
        (Term::Finished, named(&["vllm:request_success_total"])),
        (Term::Refused, named(&["vllm:admission_rejections_total"])),
        (Term::InputTokens, named(&["vllm:prompt_tokens_total"])),
        (Term::OutputTokens, named(&["vllm:generation_tokens_total"])),
    ],
    histograms: &[
        (Term::Choices, Term::ChoiceRequests, named(&["vllm:request_params_n"])),
        (Term::QueueSeconds, Term::Queued, named(&["vllm:request_queue_time_seconds", "vllm:time_in_queue_requests"])),
        (Term::TotalSeconds, Term::Timed, named(&["vllm:e2e_request_latency_seconds"])),
        (Term::FirstTokenSeconds, Term::FirstTokens, named(&["vllm:time_to_first_token_seconds"])),
        (
            Term::InterTokenSeconds,
            Term::InterTokens,
            named(&["vllm:inter_token_latency_seconds", "vllm:time_per_output_token_seconds"]),
        ),
    ],
};

/// Some gateways turn the colon into an underscore.
macro_rules! sglang {
    ($name:literal) => {
        named(&[concat!("sglang:", $name), concat!("sglang_", $name)])
    };
}

const SGLANG: Preset = Preset {
    waiting: sglang!("num_queue_reqs"),
    running: Some(sglang!("num_running_reqs")),
    repeated_over: "tp_rank,pp_rank,moe_ep_rank",
    starts_without_series: false,
    counters: &[
        (
            Term::Arrived,
            // It counts every path. A ServiceMonitor takes the `endpoint` label for itself and renames
            // the engine's, so paths are excluded under both names rather than required under one.
            Metric {
                filter: concat!(
                    r#",method="POST",endpoint!~".*(tokenize|abort|flush|update|profile).*""#,
                    r#",exported_endpoint!~".*(tokenize|abort|flush|update|profile).*""#
                ),
                ..sglang!("http_requests_total")
            },
        ),
        (Term::Finished, sglang!("num_requests_total")),
        (Term::Refused, sglang!("num_aborted_requests_total")),
        (Term::InputTokens, sglang!("prompt_tokens_total")),
        (Term::OutputTokens, sglang!("generation_tokens_total")),
    ],
    histograms: &[
        (Term::QueueSeconds, Term::Queued, sglang!("queue_time_seconds")),
        (Term::TotalSeconds, Term::Timed, sglang!("e2e_request_latency_seconds")),
        (Term::FirstTokenSeconds, Term::FirstTokens, sglang!("time_to_first_token_seconds")),
        (Term::InterTokenSeconds, Term::InterTokens, sglang!("inter_token_latency_seconds")),
    ],
};

/// `tgi_request_count` is left out: the chat routes count each request twice.
const TGI: Preset = Preset {
    waiting: named(&["tgi_queue_size"]),
    running: Some(named(&["tgi_batch_current_size"])),
    repeated_over: "",
    starts_without_series: true,
    counters: &[
        (Term::Finished, named(&["tgi_request_success"])),
        (Term::Refused, named(&["tgi_request_failure"])),
        (Term::InputTokens, named(&["tgi_request_input_length_sum"])),
        (Term::OutputTokens, named(&["tgi_request_generated_tokens_sum"])),
    ],
    histograms: &[
        (Term::QueueSeconds, Term::Queued, named(&["tgi_request_queue_duration"])),
        (Term::TotalSeconds, Term::Timed, named(&["tgi_request_duration"])),
        (Term::InterTokenSeconds, Term::InterTokens, named(&["tgi_request_mean_time_per_token_duration"])),
    ],
};

const TRITON: Preset = Preset {
    waiting: named(&["nv_inference_pending_request_count"]),
    running: None,
    repeated_over: "",
    starts_without_series: false,
    counters: &[
        (Term::Finished, named(&["nv_inference_request_success"])),
        (Term::Refused, named(&["nv_inference_request_failure"])),
        (Term::QueueSeconds, microseconds(&["nv_inference_queue_duration_us"])),
        (Term::Queued, named(&["nv_inference_request_success"])),
        (Term::TotalSeconds, microseconds(&["nv_inference_request_duration_us"])),
        (Term::Timed, named(&["nv_inference_request_success"])),
    ],
    histograms: &[],
};

/// A retry is not new demand.
const FIRST: &str = r#",attempt="first""#;
/// Batch work is demand, but its wait is not held to the objective.
const URGENT: &str = r#",attempt="first",class!="batch""#;

const fn only(filter: &'static str, names: &'static [&'static str]) -> Metric {
    Metric { names, filter, scale: 1.0 }
}

/// The sidecar sees no tokens, so those come from the engine behind it, if that is scraped too.
const SIDECAR: Preset = Preset {
    waiting: only(r#",class!="batch""#, &["foresail_sidecar_waiting"]),
    running: Some(named(&["foresail_sidecar_running"])),
    repeated_over: "",
    starts_without_series: false,
    counters: &[
        (Term::Arrived, only(FIRST, &["foresail_sidecar_arrivals_total"])),
        (Term::Interactive, only(r#",attempt="first",class="interactive""#, &["foresail_sidecar_arrivals_total"])),
        (Term::Shed, only(URGENT, &["foresail_sidecar_shed_total"])),
        (Term::Expired, only(URGENT, &["foresail_sidecar_late_total"])),
        (Term::InputTokens, named(&["vllm:prompt_tokens_total", "sglang:prompt_tokens_total"])),
        (Term::OutputTokens, named(&["vllm:generation_tokens_total", "sglang:generation_tokens_total"])),
    ],
    histograms: &[
        (Term::QueueSeconds, Term::Queued, only(URGENT, &["foresail_sidecar_wait_seconds"])),
        (Term::ServiceSeconds, Term::Served, named(&["foresail_sidecar_service_seconds"])),
        (
            Term::FirstTokenSeconds,
            Term::FirstTokens,
            named(&["vllm:time_to_first_token_seconds", "sglang:time_to_first_token_seconds"]),
        ),
        (
            Term::InterTokenSeconds,
            Term::InterTokens,
            named(&["vllm:inter_token_latency_seconds", "sglang:inter_token_latency_seconds"]),
        ),
    ],
};
