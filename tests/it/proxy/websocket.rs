//! A WebSocket passes both ways, holds one slot, and outlives the start of a drain.

use http::Response;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::stage::{Proxy, Upstream, assert_serves, soon, stage, until, whole};

type End = TokioIo<Upgraded>;

/// The client's end and the engine's.
async fn connect(sidecar: &Proxy, upstream: &mut Upstream) -> (End, End) {
    let request = sidecar.request("/v1/realtime").method("GET").header("sec-websocket-key", "key");
    let request = request.header("connection", "keep-alive, Upgrade").header("upgrade", "WebSocket");
    let client = sidecar.send(request.body(whole("")).unwrap());
    let mut call = upstream.next().await;
    assert_eq!(call.request.headers()["sec-websocket-key"], "key");
    let engine = hyper::upgrade::on(&mut call.request);
    let agreement = Response::builder().status(101).header("connection", "upgrade").header("upgrade", "websocket");
    call.reply.send(agreement.body(whole("")).unwrap()).unwrap();
    let response = client.response().await;
    assert_eq!((response.status().as_u16(), response.headers()["upgrade"].to_str().unwrap()), (101, "websocket"));
    (TokioIo::new(hyper::upgrade::on(response).await.unwrap()), TokioIo::new(engine.await.unwrap()))
}

async fn pass(from: &mut End, to: &mut End) {
    let (sent, mut received) = (vec![7; 300_000], vec![0; 300_000]);
    soon("the bytes", async { tokio::try_join!(from.write_all(&sent), to.read_exact(&mut received)) }).await.unwrap();
    assert!(sent == received);
}

#[tokio::test]
async fn frames_pass_both_ways_and_the_session_holds_a_slot_until_it_closes() {
    let (sidecar, mut upstream) = stage("--concurrency 1").await;
    let (mut client, mut engine) = connect(&sidecar, &mut upstream).await;
    pass(&mut client, &mut engine).await;
    pass(&mut engine, &mut client).await;
    assert_eq!(sidecar.count("running", "").await, 1);
    drop(client);
    assert_eq!(soon("the close", engine.read(&mut [0])).await.unwrap(), 0);
    assert_serves(&sidecar, &mut upstream).await;
}

#[tokio::test]
async fn a_drain_waits_for_the_session() {
    let (mut sidecar, mut upstream) = stage("--concurrency 1").await;
    let (mut client, mut engine) = connect(&sidecar, &mut upstream).await;
    sidecar.terminate();
    until("the drain", async || sidecar.get("/foresail/ready").text().await.0 == 503).await;
    pass(&mut engine, &mut client).await;
    drop(engine);
    assert!(sidecar.exit().await.success());
}

#[tokio::test]
async fn a_silent_session_gives_its_slot_back() {
    let (sidecar, mut upstream) = stage("--concurrency 1 --upstream-timeout 1s").await;
    let _ends = connect(&sidecar, &mut upstream).await;
    sidecar.reaches("failed_total", r#"reason="upstream""#, 1).await;
    assert_serves(&sidecar, &mut upstream).await;
}
