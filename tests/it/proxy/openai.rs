//! The official `openai` Python client through the sidecar.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::json;
use tokio::sync::mpsc;

use super::stage::{Proxy, soon, stage};

/// The lines that the client prints.
fn python_client(sidecar: &Proxy, retries: u32) -> mpsc::UnboundedReceiver<String> {
    let mut command = Command::new("python3");
    command.args(["-c", include_str!("openai_client.py"), &format!("http://{}/v1", sidecar.address)]);
    command.arg(retries.to_string()).env("no_proxy", "127.0.0.1").stdout(Stdio::piped());
    let (sender, lines) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        let mut child = command.spawn().unwrap();
        for line in BufReader::new(child.stdout.take().unwrap()).lines() {
            sender.send(line.unwrap()).unwrap();
        }
        sender.send(child.wait().unwrap().to_string()).unwrap();
    });
    lines
}

fn require_openai() {
    let probe = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('openai'))";
    let found = Command::new("python3").args(["-c", probe]).status().is_ok_and(|status| status.success());
    assert!(found, "this test needs python3 with the openai package; scripts/test installs it");
}

#[tokio::test]
async fn the_openai_client_reads_a_429_backs_off_for_as_long_as_told_and_then_streams() {
    require_openai();
    let (sidecar, mut upstream) = stage("--concurrency 1 --queue-length 0").await;
    // A request of over 2 s makes Retry-After at least 3 s. Left to itself, the client waits 0.5 s.
    let (slow, call) = (sidecar.post("/", ""), upstream.next().await);
    let mut without_retries = python_client(&sidecar, 0);
    let refusal = soon("the client's error", without_retries.recv());
    let (refusal, ()) = tokio::join!(refusal, tokio::time::sleep(Duration::from_millis(2100)));
    assert_eq!(refusal.unwrap(), "rate_limit_error queue_crowded");
    call.answer(200, "");
    slow.text().await;

    let (_occupant, call) = (sidecar.post("/", ""), upstream.next().await);
    let mut lines = python_client(&sidecar, 2);
    sidecar.reaches("shed_total", "", 2).await;
    let refused = Instant::now();
    call.answer(200, "");
    let retry = upstream.next().await;
    assert!(refused.elapsed() > Duration::from_secs(2), "it came back after {:?}", refused.elapsed());
    assert_eq!(retry.path(), "/v1/chat/completions");

    let feed = retry.stream();
    for word in ["Fair", "winds"] {
        let chunk = json!({"id": "1", "object": "chat.completion.chunk", "created": 0, "model": "llama",
            "choices": [{"index": 0, "delta": {"content": word}}]});
        feed.send(format!("data: {chunk}\n\n")).await;
        assert_eq!(soon("a token", lines.recv()).await.unwrap(), word);
    }
    feed.send("data: [DONE]\n\n").await;
    drop(feed);
    assert_eq!(soon("the client's exit", lines.recv()).await.unwrap(), "exit status: 0");
    assert_eq!(sidecar.count("arrivals_total", r#"class="batch",attempt="first""#).await, 2);
    assert_eq!(sidecar.count("arrivals_total", r#"class="batch",attempt="retry""#).await, 1);
}
