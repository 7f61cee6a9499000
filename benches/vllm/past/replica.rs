//! A model of one of these vLLM servers, step by step. It only writes history and sizes fleets: no result is taken
//! from it.

use std::collections::VecDeque;

use super::metrics::Metrics;
use crate::{
    engine::{BATCH_SIZE, SECONDS_PER_PROMPT_TOKEN, SECONDS_PER_SEQUENCE, STEP_SECONDS, TOKENS_PER_STEP},
    load::Request,
};

/// As in the sleeping worker.
const CACHE_TOKENS: f64 = 65_536.0;

struct Sequence {
    request: Request,
    scheduled_at: f64,
    first_token_at: f64,
    unread_tokens: u32,
    generated_tokens: u32,
}

pub struct Replica {
    pub metrics: Metrics,
    now: f64,
    /// In order of arrival, with those that are yet to arrive.
    queue: VecDeque<Request>,
    batch: Vec<Sequence>,
}

impl Replica {
    pub fn new(now: f64) -> Self {
        Self { metrics: Metrics::new(), now, queue: VecDeque::new(), batch: Vec::new() }
    }

    /// Takes the requests that arrive before `end`, and runs until then.
    pub fn run(&mut self, requests: Vec<Request>, end: f64) {
        self.queue.extend(requests);
        while self.now < end {
            if self.batch.is_empty() {
                let Some(next) = self.queue.front() else { break };
                self.now = self.now.max(next.at);
            }
            self.step();
        }
        let cached = self.batch.iter().map(|sequence| sequence.request.length.input_tokens + sequence.generated_tokens);
        self.metrics.cache_usage = f64::from(cached.sum::<u32>()) / CACHE_TOKENS;
        self.metrics.running = self.batch.len() as f64;
        self.metrics.waiting = self.queue.len() as f64;
    }

    fn step(&mut self) {
        self.admit();
        let sequences = self.batch.len() as u32;
        let mut prompt_tokens = 0;
        for sequence in &mut self.batch {
            let read = sequence.unread_tokens.min(TOKENS_PER_STEP - sequences - prompt_tokens);
            sequence.unread_tokens -= read;
            prompt_tokens += read;
        }
        self.now += STEP_SECONDS
            + SECONDS_PER_SEQUENCE * f64::from(sequences)
            + SECONDS_PER_PROMPT_TOKEN * f64::from(prompt_tokens);

        let (now, metrics) = (self.now, &mut self.metrics);
        self.batch.retain_mut(|sequence| {
            if sequence.unread_tokens == 0 {
                sequence.generate_token(now, metrics);
            }
            sequence.generated_tokens < sequence.request.length.output_tokens
        });
    }

    fn admit(&mut self) {
        while let Some(&request) = self.queue.front() {
            let client_has_left = self.now - request.at > request.patience;
            if client_has_left {
                self.metrics.http_requests += 1.0;
            } else if request.at <= self.now && self.batch.len() < BATCH_SIZE {
                self.batch.push(Sequence {
                    request,
                    scheduled_at: self.now,
                    first_token_at: self.now,
                    unread_tokens: request.length.input_tokens,
                    generated_tokens: 0,
                });
            } else {
                return;
            }
            self.queue.pop_front();
        }
    }
}

impl Sequence {
    fn generate_token(&mut self, now: f64, metrics: &mut Metrics) {
        let Request { at: arrived_at, length, .. } = self.request;
        self.generated_tokens += 1;
        metrics.output_tokens += 1.0;
        if self.generated_tokens == 1 {
            self.first_token_at = now;
            metrics.input_tokens += f64::from(length.input_tokens);
            metrics.first_token.observe(now - arrived_at);
        }
        if self.generated_tokens == length.output_tokens {
            let wait = self.scheduled_at - arrived_at;
            metrics.complete(length, wait, self.first_token_at - self.scheduled_at, now - self.first_token_at);
        }
    }
}
