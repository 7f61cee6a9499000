//! SGLang's metrics.

use super::{Metric, Preset, Term, named, only, with_queue};
use crate::spec::ByBound;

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
            ..named(&[$name])
        }
    };
}

/// With priority scheduling, these gauges give their total and then each priority's part of it.
const SGLANG_TOTAL: &str = r#",priority="""#;

pub(super) const SGLANG: Preset = Preset {
    running: Some(only(SGLANG_TOTAL, &["sglang:num_running_reqs"])),
    cache_usage: Some(named(&["sglang:token_usage"])),
    repeated_over: "tp_rank,pp_rank,moe_ep_rank",
    counters: &[
        (Term::Arrived, sglang_calls!("sglang:http_requests_total", "")),
        (Term::Invalid, sglang_calls!("sglang:http_responses_total", r#",status_code=~"4..",status_code!="429""#)),
        (Term::ServerErrors, sglang_calls!("sglang:http_responses_total", r#",status_code=~"5..|429""#)),
        (Term::Finished, named(&["sglang:num_requests_total"])),
        (Term::Cancelled, named(&["sglang:num_aborted_requests_total"])),
        (Term::InputTokens, named(&["sglang:prompt_tokens_total"])),
        (Term::OutputTokens, named(&["sglang:generation_tokens_total"])),
        (Term::AnswerTokens, named(&["sglang:generation_tokens_total"])),
    ],
    histograms: &[
        (Term::QueueSeconds, Term::Queued, named(&["sglang:queue_time_seconds"])),
        (Term::TotalSeconds, Term::Timed, named(&["sglang:e2e_request_latency_seconds"])),
        (Term::FirstTokenSeconds, Term::FirstTokens, named(&["sglang:time_to_first_token_seconds"])),
        (Term::InterTokenSeconds, Term::InterTokens, named(&["sglang:inter_token_latency_seconds"])),
    ],
    bounded: ByBound {
        queue_wait: Some(named(&["sglang:queue_time_seconds"])),
        time_to_first_token: Some(named(&["sglang:time_to_first_token_seconds"])),
        // Its histogram is of tokens, and says nothing of any one request.
        inter_token_latency: None,
    },
    ..with_queue(only(SGLANG_TOTAL, &["sglang:num_queue_reqs"]))
};
