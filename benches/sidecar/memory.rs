//! The gateway's memory, with 10,000 requests held and with the largest batch.

use std::{net::SocketAddr, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use axum::{Router, routing::post};
use bytes::Bytes;
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, net::TcpStream, time::sleep};

use crate::stage::{Proxy, free_address, start_upstream};

const HELD: usize = 10_000;
const BODY_BYTES: usize = 1000;
const LINES: usize = 50_000;
const LINE_BYTES: usize = 4000;
const MOST_MEBIBYTES: f64 = 200.0;
const KEY: &str = "AQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyA=";

/// Whether the targets were met.
pub async fn run() -> Result<bool> {
    foresail::internal::observe::install_tls_provider();
    let http = reqwest::Client::builder().no_proxy().build()?;
    let held = hold(&http).await?;
    println!("{HELD} requests held: {held:.0} MiB beyond their bodies");
    let began = std::time::Instant::now();
    let batch = run_batch(&http).await?;
    println!(
        "a batch of {LINES} lines and 200 MB, uploaded, run and read back in {:.0?}: {batch:.0} MiB",
        began.elapsed()
    );
    Ok(held.max(batch) <= MOST_MEBIBYTES)
}

async fn hold(http: &reqwest::Client) -> Result<f64> {
    let gateway = Proxy::gateway(&[free_address()?], "--concurrency 1 --standard-deadline 10m", &[])?;
    let head = format!("POST /v1/completions HTTP/1.1\r\nhost: llama\r\ncontent-length: {BODY_BYTES}\r\n\r\n");
    let (request, mut clients) = (head + &"x".repeat(BODY_BYTES), Vec::new());
    for _ in 0..HELD {
        let mut client = TcpStream::connect(gateway.address).await?;
        client.write_all(request.as_bytes()).await?;
        clients.push(client);
    }
    sleep(Duration::from_secs(2)).await;
    let page = http.get(format!("http://{}/foresail/metrics", gateway.address)).send().await?.text().await?;
    ensure!(page.contains(&format!("foresail_gateway_waiting{{class=\"standard\"}} {HELD}")), "not all are held");
    Ok(gateway.peak_mebibytes()? - (HELD * BODY_BYTES) as f64 / f64::from(1 << 20))
}

async fn run_batch(http: &reqwest::Client) -> Result<f64> {
    let (folder, address) = (tempfile::tempdir()?, free_address()?);
    let mut redis = Command::new("redis-server");
    redis.args(["--bind", "127.0.0.1", "--appendonly", "yes", "--save", "", "--logfile", "log"]).current_dir(&folder);
    let _redis = Proxy::start("Redis", address, redis.args(["--port", &address.port().to_string()]))?;
    let answer = json!({"choices": [{"text": "word ".repeat(200)}]}).to_string();
    let upstream: SocketAddr =
        start_upstream(Router::new().route("/v1/completions", post(|_: Bytes| async { answer })))?;
    let gateway = Proxy::gateway(
        &[upstream],
        &format!("--concurrency 64 --redis redis://{address}"),
        &[("FORESAIL_STORE_KEY", KEY)],
    )?;
    let url = |path: &str| format!("http://{}/v1/{path}", gateway.address);
    let call = async |request: reqwest::RequestBuilder| -> Result<Value> {
        Ok(serde_json::from_slice(&request.send().await?.error_for_status()?.bytes().await?)?)
    };

    let upload = http.post(url("files")).header("content-type", "multipart/form-data; boundary=cut");
    let file = call(upload.body(form())).await?;
    ensure!(file["bytes"] == LINES * LINE_BYTES, "{file}");
    let creation = json!({"input_file_id": file["id"], "endpoint": "/v1/completions", "completion_window": "24h"});
    let mut batch = call(http.post(url("batches")).body(creation.to_string())).await?;
    while batch["status"] == "in_progress" {
        sleep(Duration::from_millis(200)).await;
        batch = call(http.get(url(&format!("batches/{}", batch["id"].as_str().context("no id")?)))).await?;
    }
    for id in [&file["id"], &batch["output_file_id"]] {
        let content = url(&format!("files/{}/content", id.as_str().with_context(|| batch.to_string())?));
        ensure!(http.get(content).send().await?.text().await?.lines().count() == LINES, "lines were lost");
    }
    gateway.peak_mebibytes()
}

fn form() -> String {
    let part = |name: &str| format!("--cut\r\ncontent-disposition: form-data; name=\"{name}\"\r\n\r\n");
    let mut form = part("purpose") + "batch\r\n" + &part("file");
    for number in 0..LINES {
        let start = format!(r#"{{"custom_id":"{number}","method":"POST","url":"/v1/completions","body":{{"prompt":""#);
        form.extend([&start, &"x".repeat(LINE_BYTES - start.len() - 4), "\"}}\n"]);
    }
    form + "\r\n--cut--\r\n"
}
