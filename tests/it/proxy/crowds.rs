//! More clients than there is room for.

use std::process::Command;

use futures::future::join_all;
use http::Version;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::stage::{Proxy, Upstream, assert_serves, soon, stage, whole};

#[tokio::test]
async fn with_few_file_descriptors_every_client_is_served_though_none_hangs_up() {
    let (mut upstream, mut limited) = (Upstream::start().await, Command::new("prlimit"));
    limited.args(["--nofile=64", env!("CARGO_BIN_EXE_foresail")]);
    let sidecar = Proxy::start_by(limited, &format!("--upstream http://{} --concurrency 200", upstream.address)).await;
    let client = async |_| {
        let (mut stream, mut status) = (TcpStream::connect(sidecar.address).await.unwrap(), [0; 12]);
        stream.write_all(b"POST / HTTP/1.1\r\ncontent-length: 0\r\n\r\n").await.unwrap();
        stream.read_exact(&mut status).await.unwrap();
        assert_eq!(&status, b"HTTP/1.1 200");
        stream
    };
    let answering = async {
        for _ in 0..200 {
            upstream.next().await.answer(200, "");
        }
    };
    soon("the answers", futures::future::join(join_all((0..200).map(client)), answering)).await;
}

#[tokio::test]
async fn stalled_small_uploads_share_a_budget_and_a_whole_request_gets_past_them() {
    let (sidecar, mut upstream) = stage("--concurrency 1 --queue-bytes 100Ki --max-body-bytes 100Ki").await;
    let start = format!("POST / HTTP/1.1\r\ncontent-length: 11000\r\n\r\n{}", "x".repeat(10 << 10));
    let mut stalled = Vec::new();
    for _ in 0..30 {
        stalled.push(TcpStream::connect(sidecar.address).await.unwrap());
        stalled.last_mut().unwrap().write_all(start.as_bytes()).await.unwrap();
    }
    sidecar.reaches("shed_total", "full", 20).await;
    assert_serves(&sidecar, &mut upstream).await;
}

#[tokio::test]
async fn the_streams_of_one_connection_count_against_the_limit_on_open_requests() {
    let (sidecar, mut upstream) = stage("--concurrency 8 --max-connections 2").await;
    let io = hyper_util::rt::TokioIo::new(TcpStream::connect(sidecar.address).await.unwrap());
    let (mut sender, connection) =
        hyper::client::conn::http2::handshake(hyper_util::rt::TokioExecutor::new(), io).await.unwrap();
    tokio::spawn(connection);
    let mut post = || sender.send_request(sidecar.request("/").version(Version::HTTP_2).body(whole("")).unwrap());
    let _open = [(post(), upstream.next().await.stream()), (post(), upstream.next().await.stream())];
    assert_eq!(soon("a refusal", post()).await.unwrap().status(), 503);
}

#[tokio::test]
async fn a_call_with_twenty_prompts_counts_as_twenty_and_holds_as_many_slots() {
    let (sidecar, mut upstream) = stage("--concurrency 8").await;
    let body = serde_json::json!({"prompt": vec!["Hello"; 20]}).to_string();
    let many = sidecar.send(sidecar.request("/v1/completions").body(whole(body)).unwrap());
    let call = upstream.next().await;
    let _next = sidecar.post("/next", "standard");
    sidecar.reaches("waiting", "", 1).await;
    assert_eq!((sidecar.count("running", "").await, sidecar.count("arrivals_total", "").await), (20, 21));

    call.answer(200, "");
    assert_eq!((many.text().await.0, upstream.next().await.path()), (200, "/next"));
    assert_eq!(sidecar.count("service_seconds_count", "").await, 20);
}
