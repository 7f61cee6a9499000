//! Clients that stream completions and note what they felt. None retries.

use std::{path::Path, sync::Arc, time::Duration};

use rand::{Rng, SeedableRng};
use reqwest::{Response, StatusCode};
use serde::Serialize;
use serde_json::json;
use tokio::time::timeout;

use crate::{
    engine::MODEL_NAME,
    load::{Clock, Random, Request},
    rig::{block_on, http_client},
};

/// The tokenizer's ordinary tokens.
const VOCABULARY: std::ops::Range<u32> = 100..49_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Completed,
    LeftBeforeFirstToken,
    LeftAfterFirstToken,
    /// 503, from the engine's admission.
    Refused,
    /// 4xx.
    Invalid,
    /// Any other failure, such as no replica or a broken stream.
    Dropped,
}

/// One request as its client saw it. Times are in seconds from the start of the load.
#[derive(Clone, Copy, Serialize)]
pub struct Answer {
    pub sent: f64,
    pub first_token: Option<f64>,
    pub ended: f64,
    pub outcome: Outcome,
    pub input_tokens: u32,
    pub output_tokens: u32,
}

impl Answer {
    pub fn misses_first_token(&self, bound_seconds: f64) -> bool {
        match self.outcome {
            Outcome::Invalid => false,
            Outcome::Dropped => true,
            _ => self.first_token.is_none_or(|first_token| first_token - self.sent > bound_seconds),
        }
    }

    /// The mean time between the tokens of a completed answer.
    pub fn inter_token_seconds(&self) -> Option<f64> {
        let has_gaps = self.outcome == Outcome::Completed && self.output_tokens > 1;
        has_gaps.then_some((self.ended - self.first_token?) / f64::from(self.output_tokens - 1))
    }
}

/// A replica's port. Each request holds a copy while it lasts, so their count tells when a replica has drained.
pub type Endpoint = Arc<u16>;

/// Sends each request at its time to the endpoint that `route` gives, and returns when all have ended.
pub fn send_all(
    requests: &[Request],
    clock: Clock,
    route: impl Fn(&mut Random) -> Option<Endpoint>,
) -> anyhow::Result<Vec<Answer>> {
    // A server may close an idle connection just as it is reused, which would pass for a dropped request.
    let http = http_client(None).timeout(Duration::from_mins(10)).pool_max_idle_per_host(0).build()?;
    block_on(async {
        let mut clients = Vec::new();
        for &request in requests {
            let mut random = Random::seed_from_u64(request.seed);
            let body = completion_body(&request, &mut random);
            tokio::time::sleep(clock.time_until(request.at)).await;
            let client = Client { http: http.clone(), clock, request, first_token: None };
            clients.push(tokio::spawn(client.run(route(&mut random), body)));
        }
        Ok(futures::future::try_join_all(clients).await?)
    })
}

/// The prompt is random, so that the prefix cache saves nothing.
fn completion_body(request: &Request, random: &mut Random) -> String {
    let prompt: Vec<u32> = (0..request.length.input_tokens).map(|_| random.random_range(VOCABULARY)).collect();
    let max_tokens = request.length.output_tokens;
    json!({"model": MODEL_NAME, "prompt": prompt, "max_tokens": max_tokens, "ignore_eos": true, "stream": true})
        .to_string()
}

struct Client {
    http: reqwest::Client,
    clock: Clock,
    request: Request,
    first_token: Option<f64>,
}

impl Client {
    async fn run(mut self, endpoint: Option<Endpoint>, body: String) -> Answer {
        let sent = self.clock.now();
        let outcome = match &endpoint {
            Some(port) => self.ask(**port, body).await,
            None => Outcome::Dropped,
        };
        Answer {
            sent,
            first_token: self.first_token,
            ended: self.clock.now(),
            outcome,
            input_tokens: self.request.length.input_tokens,
            output_tokens: self.request.length.output_tokens,
        }
    }

    async fn ask(&mut self, port: u16, body: String) -> Outcome {
        let patience = Duration::from_secs_f64(self.request.patience);
        let stream = match timeout(patience, self.read_first_token(port, body)).await {
            Ok(Ok(stream)) => stream,
            Ok(Err(failure)) => return failure,
            Err(_elapsed) => return Outcome::LeftBeforeFirstToken,
        };
        self.first_token = Some(self.clock.now());
        let Some(attention) = self.request.attention else { return stream.read_to_end().await };
        timeout(Duration::from_secs_f64(attention), stream.read_to_end()).await.unwrap_or(Outcome::LeftAfterFirstToken)
    }

    async fn read_first_token(&self, port: u16, body: String) -> Result<EventStream, Outcome> {
        let call = self.http.post(format!("http://127.0.0.1:{port}/v1/completions"));
        let response = call.header("content-type", "application/json").body(body).send().await;
        let response = response.map_err(|_| Outcome::Dropped)?;
        match response.status() {
            StatusCode::OK => {}
            StatusCode::SERVICE_UNAVAILABLE => return Err(Outcome::Refused),
            status if status.is_client_error() => return Err(Outcome::Invalid),
            _ => return Err(Outcome::Dropped),
        }
        let mut stream = EventStream { response, text: String::new() };
        while !stream.text.contains(r#""choices""#) {
            if !stream.read_more().await {
                // A refusal can also come as an event, after the status has been sent.
                let refused = stream.text.replace(' ', "").contains(r#""code":503"#);
                return Err(if refused { Outcome::Refused } else { Outcome::Dropped });
            }
        }
        Ok(stream)
    }
}

struct EventStream {
    response: Response,
    text: String,
}

impl EventStream {
    /// False once the stream has ended or broken.
    async fn read_more(&mut self) -> bool {
        let Ok(Some(chunk)) = self.response.chunk().await else { return false };
        self.text.push_str(&String::from_utf8_lossy(&chunk));
        true
    }

    async fn read_to_end(mut self) -> Outcome {
        while self.read_more().await {}
        if self.text.contains(r#""finish_reason":"length""#) { Outcome::Completed } else { Outcome::Dropped }
    }
}

pub fn write_csv<Row: Serialize>(path: &Path, rows: impl IntoIterator<Item = Row>) -> anyhow::Result<()> {
    let mut writer = csv::Writer::from_path(path)?;
    for row in rows {
        writer.serialize(row)?;
    }
    Ok(writer.flush()?)
}
