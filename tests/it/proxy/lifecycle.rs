//! Coming into service, and leaving it.

use http::Version;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::stage::{soon, stage, text, until};

#[tokio::test]
async fn it_turns_ready_only_after_every_sample_has_succeeded() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let samples = "{\"path\": \"/v1/completions\", \"headers\": {\"Authorization\": \"key\"}, \"body\": {\"n\": 1}}\n\
                   {\"path\": \"/v1/embeddings\", \"body\": {}}\n";
    std::fs::write(&file, samples).unwrap();
    let (sidecar, mut upstream) = stage(&format!("--concurrency 1 --warm-up {}", file.path().display())).await;
    let readiness = async || sidecar.get("/foresail/ready").text().await;

    upstream.next().await.answer(500, "");
    let mut again = upstream.next().await;
    assert!(sidecar.log().contains("warm-up request 1 failed"));
    assert_eq!(again.request.headers()["authorization"], "key");
    assert_eq!(text(again.request.body_mut()).await, r#"{"n":1}"#);
    again.answer(200, "");
    let last = upstream.next().await;
    assert_eq!(last.path(), "/v1/embeddings");
    assert_eq!(readiness().await, (503, "warming up\n".into()));
    last.answer(200, "");
    until("readiness", async || readiness().await.0 == 200).await;
    assert_eq!(sidecar.count("arrivals_total", "").await, 0);
}

#[tokio::test]
async fn the_ramp_starts_from_a_quarter_once_the_upstream_is_healthy() {
    let (sidecar, mut upstream) = stage("--concurrency 8 --ramp 200ms --health-path /up").await;
    upstream.next().await.answer(503, "loading");
    let check = upstream.next().await;
    assert_eq!(check.path(), "/up");
    assert_eq!(sidecar.count("concurrency_limit", "").await, 2);
    let probe = sidecar.get("/foresail/ready");
    upstream.next().await.answer(503, "loading");
    assert_eq!(probe.text().await, (503, "upstream: it answered 503 Service Unavailable\n".into()));
    check.answer(200, "");
    sidecar.reaches("concurrency_limit", "", 8).await;
}

#[tokio::test]
async fn on_sigterm_it_turns_unready_finishes_what_it_accepted_and_exits() {
    let (mut sidecar, mut upstream) = stage("--concurrency 1").await;
    let _idle = TcpStream::connect(sidecar.address).await.unwrap();
    let (streaming, feed) = (sidecar.post("/", ""), upstream.next().await.stream());
    let waiting = sidecar.post_over(Version::HTTP_2, "/", "");
    sidecar.reaches("waiting", "", 1).await;

    sidecar.terminate();
    until("the drain", async || sidecar.log().contains("draining")).await;
    assert_eq!(sidecar.get("/foresail/ready").text().await, (503, "draining\n".into()));
    assert_eq!(sidecar.get("/health").error().await, "503 draining");
    assert_eq!(sidecar.post("/", "interactive").error().await, "503 draining");
    assert_eq!(sidecar.count("shed_total", "draining").await, 1);

    feed.send("last token").await;
    drop(feed);
    assert_eq!(streaming.text().await, (200, "last token".into()));
    upstream.next().await.answer(200, "served");
    assert_eq!(waiting.text().await, (200, "served".into()));
    assert!(sidecar.exit().await.success());
}

#[tokio::test]
async fn a_request_that_was_on_its_way_at_sigterm_gets_an_answer() {
    let (mut sidecar, _upstream) = stage("--concurrency 1").await;
    let mut client = TcpStream::connect(sidecar.address).await.unwrap();
    // Connections are accepted in turn, so an answer on a later one shows that this one was.
    assert_eq!(sidecar.count("running", "").await, 0);
    sidecar.terminate();
    until("the drain", async || sidecar.log().contains("draining")).await;

    client.write_all(b"POST / HTTP/1.1\r\nhost: engine\r\ncontent-length: 0\r\n\r\n").await.unwrap();
    let mut answer = String::new();
    soon("the answer", client.read_to_string(&mut answer)).await.unwrap();
    assert!(answer.starts_with("HTTP/1.1 503"), "{answer}");
    assert!(sidecar.exit().await.success());
}

#[tokio::test]
async fn a_second_signal_ends_the_drain() {
    let (mut sidecar, mut upstream) = stage("--concurrency 1").await;
    let (_client, _call) = (sidecar.post("/", ""), upstream.next().await);
    sidecar.terminate();
    until("the drain", async || sidecar.log().contains("draining")).await;
    sidecar.terminate();
    assert_eq!(sidecar.exit().await.code(), Some(1));
}
