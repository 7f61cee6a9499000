//! Throughput, added latency and memory, beside `HAProxy` with one thread.

use std::{convert::Infallible, fs, net::SocketAddr, path::Path, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use axum::{Router, body::Body, routing::post};
use bytes::Bytes;
use futures::{StreamExt, future::try_join_all, stream};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::stage::{Proxy, output_of, start_upstream};

const ROUNDS: usize = 7;
const CONNECTIONS: usize = 64;
const STREAMS: usize = 2000;
const TOKENS: usize = 60;
const TOKEN: &str = "data: {\"id\":\"cmpl-1\",\"object\":\"text_completion\",\"created\":1767225600,\"model\":\"llama\",\
                     \"choices\":[{\"index\":0,\"text\":\" word\",\"logprobs\":null,\"finish_reason\":null}]}\n\n";
const WRK_SCRIPT: &str = r#"
wrk.method = "POST"
wrk.headers["Content-Type"] = "application/json"
wrk.headers["Authorization"] = "Bearer key"
wrk.headers["X-Priority"] = "interactive"
wrk.body = '{"model":"llama","prompt":"' .. string.rep("word ", 200) .. '"}'
function done(summary, latency)
  local e = summary.errors
  print(summary.requests, summary.duration, latency:percentile(50), e.connect + e.read + e.write + e.status + e.timeout)
end
"#;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Sidecar,
    /// Before four replicas.
    Gateway,
}

/// Whether the targets were met. It blocks its thread while `wrk` runs.
pub async fn run(subject: Subject) -> Result<bool> {
    let folder = tempfile::tempdir()?;
    let script = folder.path().join("post.lua");
    fs::write(&script, WRK_SCRIPT)?;
    let replicas = if subject == Subject::Gateway { 4 } else { 1 };
    let upstreams = (0..replicas).map(|_| start_upstream(routes())).collect::<Result<Vec<_>>>()?;
    let (upstream, room) = (upstreams[0], STREAMS / replicas);
    let own = match subject {
        Subject::Sidecar => Proxy::sidecar(upstream, room)?,
        Subject::Gateway => Proxy::gateway(&upstreams, &format!("--concurrency {room}"), &[])?,
    };
    let proxies = [Proxy::haproxy(&upstreams, room, folder.path())?, own];

    // The proxies take turns, so that a noisy moment cannot favour one.
    let mut rounds = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        let direct = wrk(&script, upstream, 1, "1s")?;
        for (proxy, rounds) in proxies.iter().zip(&mut rounds) {
            let cpu_before = proxy.cpu_micros()?;
            let load = wrk(&script, proxy.address, CONNECTIONS, "2s")?;
            let cpu = (proxy.cpu_micros()? - cpu_before) / load.requests;
            let added = wrk(&script, proxy.address, 1, "1s")?.median_micros - direct.median_micros;
            rounds.push([load.requests / load.seconds, cpu, added / 1000.0]);
        }
    }

    println!("medians of {ROUNDS} rounds   requests/s   CPU us/request   added ms   peak MiB, {STREAMS} streams");
    let mut results = Vec::new();
    for (proxy, rounds) in proxies.iter().zip(&rounds) {
        hold_streams(proxy.address).await?;
        let [rate, cpu, added] = [0, 1, 2].map(|column| median(rounds.iter().map(|round| round[column])));
        let memory = proxy.peak_mebibytes()?;
        println!("{:<20} {rate:>11.0} {cpu:>16.1} {added:>10.3} {memory:>24.1}", proxy.name);
        // An idle proxy was waiting for the load, and any two proxies look alike then.
        ensure!(rate * cpu > 0.8e6, "{} was not kept busy: measure again on a quiet machine", proxy.name);
        results.push((rate, added, memory));
    }
    let ((peer_rate, ..), (rate, added, memory)) = (results[0], results[1]);
    let (targets, met) = match subject {
        Subject::Sidecar => ("0.85, 0.3 ms, 100 MiB", rate >= 0.85 * peer_rate && added < 0.3 && memory < 100.0),
        Subject::Gateway => ("0.8", rate >= 0.8 * peer_rate),
    };
    println!("{:.2} of HAProxy's rate; targets ({targets}) met: {met}", rate / peer_rate);
    Ok(met)
}

fn routes() -> Router {
    let tokens = |_: Bytes| async {
        Body::from_stream(stream::iter(0..TOKENS).then(|_| async {
            tokio::time::sleep(Duration::from_millis(100)).await;
            Ok::<_, Infallible>(TOKEN)
        }))
    };
    Router::new().route("/v1/completions", post(|_: Bytes| async { TOKEN })).route("/stream", post(tokens))
}

/// Opens every stream with a 4 kB prompt, then reads them all to the end.
async fn hold_streams(address: SocketAddr) -> Result<()> {
    let request =
        format!("POST /stream HTTP/1.1\r\nhost: llama\r\ncontent-length: 4000\r\n\r\n{}", "word ".repeat(800));
    let mut sockets = Vec::new();
    for _ in 0..STREAMS {
        sockets.push(TcpStream::connect(address).await?);
    }
    let streams = sockets.iter_mut().map(|socket| async {
        socket.write_all(request.as_bytes()).await?;
        let mut response = Vec::new();
        while !response.ends_with(b"\r\n0\r\n\r\n") {
            ensure!(socket.read_buf(&mut response).await? > 0, "a stream was cut short");
        }
        ensure!(String::from_utf8(response)?.matches("data: ").count() == TOKENS, "a stream lost tokens");
        Ok(())
    });
    // One stream lasts 6 s, so any that had to wait for another would be seen here.
    let all = tokio::time::timeout(Duration::from_secs(11), try_join_all(streams));
    all.await.context("the streams were not all open at once")?.map(drop)
}

struct Load {
    requests: f64,
    seconds: f64,
    median_micros: f64,
}

fn wrk(script: &Path, address: SocketAddr, connections: usize, duration: &str) -> Result<Load> {
    let flags =
        format!("--threads 1 --connections {connections} --duration {duration} http://{address}/v1/completions");
    let report = output_of(Command::new("wrk").arg("--script").arg(script).args(flags.split(' ')))?;
    let figures = report.lines().last().unwrap_or_default().split_whitespace().map(str::parse);
    let [requests, micros, median_micros, errors] = figures.collect::<Result<Vec<f64>, _>>()?[..] else {
        anyhow::bail!("unexpected output from wrk:\n{report}");
    };
    ensure!(errors < 1.0, "requests to {address} failed:\n{report}");
    Ok(Load { requests, seconds: micros / 1e6, median_micros })
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
