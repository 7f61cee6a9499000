//! The calls that use no GPU. They skip the queue, and are no demand.

use http::Method;

/// What the common model servers answer to a GET without running the model. A POST to some of them runs it.
const READS: [&str; 25] = [
    "/load",
    "/get_load",
    "/v1/loads",
    "/info",
    "/props",
    "/slots",
    "/server_info",
    "/get_server_info",
    "/model_info",
    "/get_model_info",
    "/tokenizer_info",
    "/is_sleeping",
    "/openapi.json",
    "/api/tags",
    "/v1/metadata",
    "/v1/models/*",
    "/v1/models/*/*",
    "/v1/responses/*",
    "/v2",
    "/v2/models/*",
    "/v2/models/*/ready",
    "/v2/models/*/config",
    "/v2/models/*/stats",
    "/v2/models/*/versions/*",
    "/v2/models/*/versions/*/ready",
];

pub(super) const METRICS: [&str; 2] = ["/metrics", "/v1/metrics"];

/// The same as the reads, whatever the method.
const CALLS: [&str; 33] = [
    "/health",
    "/healthz",
    "/livez",
    "/ready",
    "/readyz",
    "/ping",
    "/version",
    "/v1/models",
    "/v1/health/live",
    "/v1/health/ready",
    "/v2/health/live",
    "/v2/health/ready",
    "/tokenize",
    "/detokenize",
    "/chat_tokenize",
    "/apply-template",
    "/v1/tokenize",
    "/v1/detokenize",
    "/v1/messages/count_tokens",
    "/v1/*/render",
    "/v1/chat/completions/render",
    "/v1/responses/*/cancel",
    "/abort_request",
    "/parse_function_call",
    "/separate_reasoning",
    "/api/show",
    "/grpc.health.v1.Health/Check",
    "/grpc.health.v1.Health/Watch",
    "/inference.GRPCInferenceService/ServerLive",
    "/inference.GRPCInferenceService/ServerReady",
    "/inference.GRPCInferenceService/ServerMetadata",
    "/inference.GRPCInferenceService/ModelReady",
    "/inference.GRPCInferenceService/ModelMetadata",
];

/// Most requests are these, and need not be tried against every pattern.
const USUAL_WORK: [&str; 3] = ["/v1/chat/completions", "/v1/completions", "/v1/embeddings"];

pub(super) fn uses_no_gpu(method: &Method, path: &str) -> bool {
    let is_among = |patterns: &[&str]| patterns.iter().any(|pattern| matches(pattern, path));
    match *method {
        Method::POST if USUAL_WORK.contains(&path) => false,
        Method::OPTIONS => true,
        Method::GET | Method::HEAD => is_among(&METRICS) || is_among(&CALLS) || is_among(&READS),
        _ => is_among(&METRICS) || is_among(&CALLS),
    }
}

/// A path matches whole, and `*` stands for one segment that no server could resolve to another place.
pub(super) fn matches(pattern: &str, path: &str) -> bool {
    // Nearly every pattern is ruled out within a few bytes.
    let same =
        pattern.bytes().zip(path.bytes()).take_while(|(wanted, found)| wanted == found && *wanted != b'*').count();
    if pattern.as_bytes().get(same) != Some(&b'*') {
        return same == pattern.len() && same == path.len();
    }
    let (after, rest) = (&pattern[same + 1..], &path[same..]);
    let (segment, rest) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let is_plain = !matches!(segment, "" | "." | "..") && !segment.contains(['%', '\\']);
    is_plain && matches(after, rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn status_and_token_counting_are_told_from_inference() {
        for (method, path, is_free) in [
            (Method::GET, "/v1/loads", true),
            (Method::GET, "/v1/models/meta-llama/Llama-3.1-8B", true),
            (Method::POST, "/v1/responses/resp_1/cancel", true),
            (Method::POST, "/v1/completions/render", true),
            (Method::OPTIONS, "/v1/completions", true),
            (Method::POST, "/v1/models/llama:predict", false),
            (Method::POST, "/v2/models/llama/infer", false),
            (Method::GET, "/v1/models/../completions", false),
            (Method::GET, "/v1/models/..%2Fcompletions", false),
            (Method::GET, "/health_generate", false),
        ] {
            assert_eq!(uses_no_gpu(&method, path), is_free, "{method} {path}");
        }
    }
}
