//! A modelled replica's metrics, under vLLM's names and with its buckets.

use crate::{engine::MODEL_NAME, load::Length};

const INFINITY: f64 = f64::INFINITY;
const FIRST_TOKEN_EDGES: &[f64] = &[
    0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5, 10.0, 20.0, 40.0, 80.0,
    160.0, 640.0, 2560.0, INFINITY,
];
const QUEUE_EDGES: &[f64] = &[
    0.3, 0.5, 0.8, 1.0, 1.5, 2.0, 2.5, 5.0, 10.0, 15.0, 20.0, 30.0, 40.0, 50.0, 60.0, 120.0, 240.0, 480.0, 960.0,
    1920.0, 7680.0, INFINITY,
];
/// Only the sum and the count are kept of a histogram that the objective does not bound.
const NO_EDGES: &[f64] = &[];

type Labels = &'static [(&'static str, &'static str)];
const ENGINE: Labels = &[("engine", "0"), ("model_name", MODEL_NAME)];
const FINISHED: Labels = &[("engine", "0"), ("model_name", MODEL_NAME), ("finished_reason", "length")];
const FOR_ROOM: Labels = &[("engine", "0"), ("model_name", MODEL_NAME), ("reason", "capacity")];
const HTTP: Labels = &[("handler", "/v1/completions"), ("method", "POST"), ("status", "2xx")];

/// One line of a scrape.
#[derive(Clone, Copy)]
pub struct Line {
    pub family: &'static str,
    pub suffix: &'static str,
    pub labels: Labels,
    pub bucket_edge: Option<f64>,
    pub value: f64,
}

impl Line {
    fn new(family: &'static str, labels: Labels, value: f64) -> Self {
        Self { family, suffix: "", labels, bucket_edge: None, value }
    }
}

pub struct Histogram {
    family: &'static str,
    edges: &'static [f64],
    at_most: Vec<f64>,
    sum: f64,
    count: f64,
}

impl Histogram {
    fn new(family: &'static str, edges: &'static [f64]) -> Self {
        Self { family, edges, at_most: vec![0.0; edges.len()], sum: 0.0, count: 0.0 }
    }

    pub fn observe(&mut self, value: f64) {
        self.sum += value;
        self.count += 1.0;
        for (edge, count) in self.edges.iter().zip(&mut self.at_most) {
            if value <= *edge {
                *count += 1.0;
            }
        }
    }

    /// The observations above one of its edges.
    fn above(&self, edge: f64) -> f64 {
        self.count - self.at_most[self.edges.partition_point(|lower| *lower < edge)]
    }

    fn write(&self, lines: &mut Vec<Line>) {
        let line = |suffix, value| Line { suffix, ..Line::new(self.family, ENGINE, value) };
        lines.extend([line("_sum", self.sum), line("_count", self.count)]);
        for (edge, count) in self.edges.iter().zip(&self.at_most) {
            lines.push(Line { bucket_edge: Some(*edge), ..line("_bucket", *count) });
        }
    }
}

pub struct Metrics {
    pub waiting: f64,
    pub running: f64,
    pub cache_usage: f64,
    /// Counted at their end, also where the client left.
    pub http_requests: f64,
    pub input_tokens: f64,
    pub output_tokens: f64,
    pub first_token: Histogram,
    completed: f64,
    choices: Histogram,
    prompt_length: Histogram,
    answer_length: Histogram,
    wait: Histogram,
    prefill: Histogram,
    decode: Histogram,
    inference: Histogram,
    end_to_end: Histogram,
    time_per_token: Histogram,
    inter_token: Histogram,
}

impl Metrics {
    pub fn new() -> Self {
        Self {
            waiting: 0.0,
            running: 0.0,
            cache_usage: 0.0,
            http_requests: 0.0,
            input_tokens: 0.0,
            output_tokens: 0.0,
            first_token: Histogram::new("vllm:time_to_first_token_seconds", FIRST_TOKEN_EDGES),
            completed: 0.0,
            choices: Histogram::new("vllm:request_params_n", NO_EDGES),
            prompt_length: Histogram::new("vllm:request_prompt_tokens", NO_EDGES),
            answer_length: Histogram::new("vllm:request_generation_tokens", NO_EDGES),
            wait: Histogram::new("vllm:request_queue_time_seconds", QUEUE_EDGES),
            prefill: Histogram::new("vllm:request_prefill_time_seconds", NO_EDGES),
            decode: Histogram::new("vllm:request_decode_time_seconds", NO_EDGES),
            inference: Histogram::new("vllm:request_inference_time_seconds", NO_EDGES),
            end_to_end: Histogram::new("vllm:e2e_request_latency_seconds", NO_EDGES),
            time_per_token: Histogram::new("vllm:request_time_per_output_token_seconds", NO_EDGES),
            inter_token: Histogram::new("vllm:inter_token_latency_seconds", NO_EDGES),
        }
    }

    /// Records a completed request, from the seconds that its three stages took.
    pub fn complete(&mut self, length: Length, wait: f64, prefill: f64, decode: f64) {
        let gaps = f64::from(length.output_tokens - 1);
        self.http_requests += 1.0;
        self.completed += 1.0;
        self.choices.observe(1.0);
        self.prompt_length.observe(length.input_tokens.into());
        self.answer_length.observe(length.output_tokens.into());
        self.wait.observe(wait);
        self.prefill.observe(prefill);
        self.decode.observe(decode);
        self.inference.observe(prefill + decode);
        self.end_to_end.observe(wait + prefill + decode);
        self.time_per_token.observe(decode / gaps.max(1.0));
        self.inter_token.sum += decode;
        self.inter_token.count += gaps;
    }

    /// The share of requests whose client left, or whose first token took longer than this bucket edge.
    pub fn late_share(&self, first_token_seconds: f64) -> f64 {
        let abandoned = self.http_requests - self.completed;
        (abandoned + self.first_token.above(first_token_seconds)) / self.http_requests
    }

    /// Always the same lines, in the same order.
    pub fn scrape(&self) -> Vec<Line> {
        let mut lines = vec![
            Line::new("up", &[], 1.0),
            Line::new("http_requests_total", HTTP, self.http_requests),
            Line::new("vllm:num_requests_waiting", ENGINE, self.waiting),
            Line::new("vllm:num_requests_waiting_by_reason", FOR_ROOM, self.waiting),
            Line::new("vllm:num_requests_running", ENGINE, self.running),
            Line::new("vllm:kv_cache_usage_perc", ENGINE, self.cache_usage),
            Line::new("vllm:prompt_tokens_total", ENGINE, self.input_tokens),
            Line::new("vllm:generation_tokens_total", ENGINE, self.output_tokens),
            Line::new("vllm:request_success_total", FINISHED, self.completed),
        ];
        let histograms = [
            &self.first_token,
            &self.choices,
            &self.prompt_length,
            &self.answer_length,
            &self.wait,
            &self.prefill,
            &self.decode,
            &self.inference,
            &self.end_to_end,
            &self.time_per_token,
            &self.inter_token,
        ];
        for histogram in histograms {
            histogram.write(&mut lines);
        }
        lines
    }
}
