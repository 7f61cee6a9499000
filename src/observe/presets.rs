//! What each engine calls its metrics.

use super::terms::Term;
use crate::spec::{ByBound, Engine};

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

const fn only(filter: &'static str, names: &'static [&'static str]) -> Metric {
    Metric { names, filter, scale: 1.0 }
}

const fn microseconds(names: &'static [&'static str]) -> Metric {
    Metric { names, filter: "", scale: 1e-6 }
}

pub(super) struct Preset {
    /// Also the series by which a pod is seen to report.
    pub waiting: Metric,
    /// The part of those that another replica would relieve.
    pub waiting_for_room: Option<Metric>,
    pub running: Option<Metric>,
    pub cache_usage: Option<Metric>,
    /// Labels over which a series repeats one value.
    pub repeated_over: &'static str,
    /// Its series appear only with the first request.
    pub starts_without_series: bool,
    /// The queue is in front of the engine, whose time to the first token leaves it out.
    pub waits_before_engine: bool,
    /// The calls that its web server answered without an error, those whose client left included.
    pub ended_calls: Option<Metric>,
    pub counters: &'static [(Term, Metric)],
    /// The terms for a histogram's sum and count.
    pub histograms: &'static [(Term, Term, Metric)],
    /// For each bound, a histogram with one observation for each request.
    pub bounded: ByBound<Option<Metric>>,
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
const VLLM_STREAM: Metric = named(&["vllm:request_time_per_output_token_seconds"]);

const VLLM: Preset = Preset {
    waiting: named(&["vllm:num_requests_waiting"]),
    // The rest wait for a KV transfer or a LoRA slot.
    waiting_for_room: Some(only(r#",reason="capacity""#, &["vllm:num_requests_waiting_by_reason"])),
    running: Some(named(&["vllm:num_requests_running"])),
    cache_usage: Some(named(&["vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc"])),
    repeated_over: "",
    starts_without_series: false,
    waits_before_engine: false,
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
};

/// Some gateways turn the colon into an underscore.
macro_rules! sglang {
    ($name:literal) => {
        named(&[concat!("sglang:", $name), concat!("sglang_", $name)])
    };
}

/// The routes that run the model.
macro_rules! sglang_routes {
    () => {
        concat!(
            "/(generate|encode|classify|invocations|vertex_generate|api/(chat|generate)|v1/(completions|",
            "chat/completions|responses|messages|embeddings|classify|score|rerank|decisions|systemone|audio/transcriptions))"
        )
    };
}

/// Its web server counts every path. A `ServiceMonitor` puts a port's name in `endpoint`, and renames the engine's label.
macro_rules! sglang_calls {
    ($name:literal, $filter:literal) => {
        Metric {
            filter: concat!(
                r#",method=~"POST|PUT",endpoint=~"[^/]*|"#,
                sglang_routes!(),
                r#"",exported_endpoint=~"|"#,
                sglang_routes!(),
                "\"",
                $filter
            ),
            ..sglang!($name)
        }
    };
}

/// With priority scheduling, these gauges give their total and then each priority's part of it.
const SGLANG_TOTAL: &str = r#",priority="""#;

const SGLANG: Preset = Preset {
    waiting: Metric { filter: SGLANG_TOTAL, ..sglang!("num_queue_reqs") },
    waiting_for_room: None,
    running: Some(Metric { filter: SGLANG_TOTAL, ..sglang!("num_running_reqs") }),
    cache_usage: Some(sglang!("token_usage")),
    repeated_over: "tp_rank,pp_rank,moe_ep_rank",
    starts_without_series: false,
    waits_before_engine: false,
    ended_calls: None,
    counters: &[
        (Term::Arrived, sglang_calls!("http_requests_total", "")),
        (Term::Invalid, sglang_calls!("http_responses_total", r#",status_code=~"4..",status_code!="429""#)),
        (Term::ServerErrors, sglang_calls!("http_responses_total", r#",status_code=~"5..|429""#)),
        (Term::Finished, sglang!("num_requests_total")),
        (Term::Cancelled, sglang!("num_aborted_requests_total")),
        (Term::InputTokens, sglang!("prompt_tokens_total")),
        (Term::OutputTokens, sglang!("generation_tokens_total")),
        (Term::AnswerTokens, sglang!("generation_tokens_total")),
    ],
    histograms: &[
        (Term::QueueSeconds, Term::Queued, sglang!("queue_time_seconds")),
        (Term::TotalSeconds, Term::Timed, sglang!("e2e_request_latency_seconds")),
        (Term::FirstTokenSeconds, Term::FirstTokens, sglang!("time_to_first_token_seconds")),
        (Term::InterTokenSeconds, Term::InterTokens, sglang!("inter_token_latency_seconds")),
    ],
    bounded: ByBound {
        queue_wait: Some(sglang!("queue_time_seconds")),
        time_to_first_token: Some(sglang!("time_to_first_token_seconds")),
        // Its histogram is of tokens, and says nothing of any one request.
        inter_token_latency: None,
    },
};

const TGI_WAIT: Metric = named(&["tgi_request_queue_duration"]);
const TGI_STREAM: Metric = named(&["tgi_request_mean_time_per_token_duration"]);

/// `tgi_request_count` is left out: the chat routes count each request twice.
const TGI: Preset = Preset {
    waiting: named(&["tgi_queue_size"]),
    waiting_for_room: None,
    running: Some(named(&["tgi_batch_current_size"])),
    cache_usage: None,
    repeated_over: "",
    starts_without_series: true,
    waits_before_engine: false,
    ended_calls: None,
    counters: &[
        (Term::Finished, named(&["tgi_request_success"])),
        (Term::Refused, only(r#",err!~"validation|template|dropped""#, &["tgi_request_failure"])),
        (Term::Cancelled, only(r#",err="dropped""#, &["tgi_request_failure"])),
        (Term::InputTokens, named(&["tgi_request_input_length_sum"])),
        (Term::Prompts, named(&["tgi_request_input_length_count"])),
        (Term::OutputTokens, named(&["tgi_request_generated_tokens_sum"])),
        (Term::AnswerTokens, named(&["tgi_request_generated_tokens_sum"])),
    ],
    histograms: &[
        (Term::QueueSeconds, Term::Queued, TGI_WAIT),
        (Term::TotalSeconds, Term::Timed, named(&["tgi_request_duration"])),
        (Term::InterTokenSeconds, Term::InterTokens, TGI_STREAM),
    ],
    bounded: ByBound { queue_wait: Some(TGI_WAIT), time_to_first_token: None, inter_token_latency: Some(TGI_STREAM) },
};

const TRITON: Preset = Preset {
    waiting: named(&["nv_inference_pending_request_count"]),
    waiting_for_room: None,
    running: None,
    cache_usage: None,
    repeated_over: "",
    starts_without_series: false,
    waits_before_engine: false,
    ended_calls: None,
    counters: &[
        (Term::Finished, named(&["nv_inference_request_success"])),
        (Term::Refused, only(r#",reason!="CANCELED""#, &["nv_inference_request_failure"])),
        (Term::Cancelled, only(r#",reason="CANCELED""#, &["nv_inference_request_failure"])),
        (Term::QueueSeconds, microseconds(&["nv_inference_queue_duration_us"])),
        (Term::Queued, named(&["nv_inference_request_success"])),
        (Term::TotalSeconds, microseconds(&["nv_inference_request_duration_us"])),
        (Term::Timed, named(&["nv_inference_request_success"])),
    ],
    histograms: &[],
    bounded: ByBound { queue_wait: None, time_to_first_token: None, inter_token_latency: None },
};

/// A retry is not new demand.
const FIRST: &str = r#",attempt="first""#;
/// Batch work is demand, but its wait is not held to the objective.
const URGENT: &str = r#",attempt="first",class!="batch""#;

const SIDECAR_WAIT: Metric = only(URGENT, &["foresail_sidecar_wait_seconds"]);
const ENGINE_FIRST_TOKEN: Metric = named(&["vllm:time_to_first_token_seconds", "sglang:time_to_first_token_seconds"]);

/// The sidecar sees no tokens, so those come from the engine behind it, if that is scraped too.
const SIDECAR: Preset = Preset {
    waiting: only(r#",class!="batch""#, &["foresail_sidecar_waiting"]),
    waiting_for_room: None,
    running: Some(named(&["foresail_sidecar_running"])),
    cache_usage: Some(named(&["vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc", "sglang:token_usage"])),
    repeated_over: "",
    starts_without_series: false,
    waits_before_engine: true,
    ended_calls: None,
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
};
