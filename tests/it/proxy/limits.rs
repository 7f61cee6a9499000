//! Clients and upstreams that misbehave get the right status, and harm nobody else.

use http::Version;
use http_body_util::BodyExt;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::stage::{Feed, PROTOCOLS, Upstream, assert_serves, next_frame, soon, stage, text, whole};
use crate::command::{failure, foresail};

#[tokio::test]
async fn an_oversized_body_is_413_whether_or_not_it_declares_its_length() {
    let (sidecar, mut upstream) = stage("--concurrency 1 --max-body-bytes 1Ki").await;
    for version in PROTOCOLS {
        let post = |body| sidecar.send(sidecar.request("/").version(version).body(body).unwrap());
        assert_eq!(post(whole(vec![0; 1025])).error().await, "413 request_too_large");
        let (feed, body) = Feed::new();
        let client = post(body);
        feed.send(vec![0; 1000]).await;
        feed.send(vec![0; 1000]).await;
        assert_eq!(client.error().await, "413 request_too_large");
    }
    // A client that writes everything before it reads still gets the answer, not a reset.
    let upload = format!("POST / HTTP/1.1\r\ncontent-length: 20000000\r\n\r\n{}", "x".repeat(20_000_000));
    assert!(sidecar.raw(upload.as_bytes()).await.starts_with("HTTP/1.1 413"));
    assert_serves(&sidecar, &mut upstream).await;
}

#[tokio::test]
async fn oversized_headers_are_431_and_nonsense_is_400() {
    let (sidecar, mut upstream) = stage("--concurrency 1").await;
    for version in PROTOCOLS {
        let request = sidecar.request("/").version(version).header("x-large", "x".repeat(70_000));
        assert_eq!(sidecar.send(request.body(whole("")).unwrap()).response().await.status(), 431);
    }
    for nonsense in [
        "\x16\x03\x01 hello\r\n\r\n",
        "CONNECT llama:80 HTTP/1.1\r\nconnection: close\r\n\r\n",
        "POST / HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\nzz\r\n",
    ] {
        assert!(sidecar.raw(nonsense.as_bytes()).await.starts_with("HTTP/1.1 400"), "{nonsense:?}");
    }
    assert_serves(&sidecar, &mut upstream).await;
}

#[tokio::test]
async fn a_client_that_stops_sending_is_408_and_never_holds_a_slot() {
    let (sidecar, mut upstream) = stage("--concurrency 1 --client-timeout 1s").await;
    let (_feed, body) = Feed::new();
    let over_http2 = sidecar.send(sidecar.request("/").version(Version::HTTP_2).body(body).unwrap());
    let (silent, in_headers, in_body, ()) = tokio::join!(
        sidecar.raw(b""),
        sidecar.raw(b"POST / HTTP/1.1\r\nhost: ll"),
        sidecar.raw(b"POST / HTTP/1.1\r\ncontent-length: 9\r\n\r\nhalf"),
        assert_serves(&sidecar, &mut upstream),
    );
    assert_eq!(silent, "");
    assert!(in_headers.starts_with("HTTP/1.1 408") && in_body.starts_with("HTTP/1.1 408"), "{in_headers}{in_body}");
    assert_eq!(over_http2.error().await, "408 request_timeout");
}

#[tokio::test]
async fn an_idle_connection_outlasts_the_client_timeout_but_its_next_headers_do_not() {
    const PROBE: &[u8] = b"GET /foresail/live HTTP/1.1\r\n\r\n";
    let (sidecar, _upstream) = stage("--concurrency 1 --client-timeout 500ms").await;
    let (mut stream, mut answers) = (TcpStream::connect(sidecar.address).await.unwrap(), String::new());
    stream.write_all(PROBE).await.unwrap();
    for next in [PROBE, b"GET /half"] {
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        stream.write_all(next).await.unwrap();
    }
    soon("the close", stream.read_to_string(&mut answers)).await.unwrap();
    assert!(answers.matches("200 OK").count() == 2 && answers.contains("408"), "{answers}");

    let (impatient, _upstream) = stage("--concurrency 1 --idle-timeout 100ms --client-timeout 10m").await;
    assert!(impatient.raw(PROBE).await.ends_with("alive\n"));
}

#[tokio::test]
async fn a_client_that_stops_reading_loses_its_slot_and_sees_a_broken_response() {
    for version in PROTOCOLS {
        let (sidecar, mut upstream) = stage("--concurrency 1 --client-timeout 1s").await;
        let client = sidecar.post_over(version, "/", "");
        let feed = upstream.next().await.stream();
        let unread = client.response().await;
        soon("the cancellation", async { while feed.send(vec![0; 1 << 16]).await {} }).await;
        assert_serves(&sidecar, &mut upstream).await;
        assert!(unread.collect().await.is_err());
    }
}

#[tokio::test]
async fn large_uploads_share_a_budget_that_small_requests_do_not_need() {
    let (sidecar, mut upstream) = stage("--concurrency 1 --queue-bytes 1Mi --max-body-bytes 1Mi").await;
    let mut uploads = Vec::new();
    let mut feeds = Vec::new();
    for _ in 0..2 {
        let (feed, body) = Feed::new();
        uploads.push(Box::pin(sidecar.send(sidecar.request("/").body(body).unwrap()).error()));
        feed.send(vec![0; 900_000]).await;
        feeds.push(feed);
    }
    let (refused, _, _still_uploading) = futures::future::select_all(uploads).await;
    assert_eq!(refused, "503 too_many_uploads");
    assert_serves(&sidecar, &mut upstream).await;
}

#[tokio::test]
async fn a_dead_upstream_is_502_and_service_resumes_when_it_returns() {
    let (sidecar, mut upstream) = stage("--concurrency 2").await;
    let streaming = sidecar.post("/", "");
    let feed = upstream.next().await.stream();
    feed.send("token").await;
    let mut stream = streaming.response().await.into_body();
    next_frame(&mut stream).await;
    let (unanswered, _call) = (sidecar.post("/", ""), upstream.next().await);
    let waiting = sidecar.post("/", "");
    sidecar.reaches("waiting", "", 1).await;

    let address = upstream.address;
    upstream.kill().await;
    assert!(stream.collect().await.is_err());
    assert_eq!(unanswered.error().await, "502 upstream_unavailable");
    assert_eq!(waiting.error().await, "502 upstream_unavailable");
    assert_eq!(sidecar.count("failed_total", r#"reason="upstream""#).await, 3);
    assert_eq!(sidecar.get("/foresail/ready").text().await.0, 503);
    assert_eq!(sidecar.get("/foresail/live").text().await.0, 200);

    assert_serves(&sidecar, &mut Upstream::start_on(address).await).await;
    assert_eq!(sidecar.get("/foresail/ready").text().await.0, 200);
}

#[tokio::test]
async fn a_client_of_http_1_0_gets_a_reset_for_a_cut_stream_and_a_close_for_a_whole_one() {
    let (sidecar, mut upstream) = stage("--concurrency 1").await;
    for is_cut in [true, false] {
        let mut stream = TcpStream::connect(sidecar.address).await.unwrap();
        stream.write_all(b"POST / HTTP/1.0\r\ncontent-length: 0\r\n\r\n").await.unwrap();
        let feed = upstream.next().await.stream();
        feed.send("token").await;
        soon("the headers", stream.read_u8()).await.unwrap();
        if is_cut {
            feed.crash().await;
        } else {
            drop(feed);
        }
        assert_eq!(soon("the end", stream.read_to_end(&mut Vec::new())).await.is_err(), is_cut);
    }
}

#[tokio::test]
async fn an_answer_that_comes_before_a_large_body_is_read_reaches_the_client() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let flags = format!("--concurrency 1 --upstream http://{}", listener.local_addr().unwrap());
    let sidecar = super::stage::Proxy::start(&flags).await;
    for _ in 0..10 {
        let client = sidecar.send(sidecar.request("/").body(whole(vec![0; 8 << 20])).unwrap());
        let (mut stream, _) = listener.accept().await.unwrap();
        stream.read_u8().await.unwrap();
        stream.write_all(b"HTTP/1.1 401 Unauthorized\r\ncontent-length: 6\r\n\r\nno key").await.unwrap();
        drop(stream);
        assert_eq!(client.text().await, (401, "no key".into()));
    }
}

#[tokio::test]
async fn a_client_that_leaves_as_it_uploads_ends_in_one_counter() {
    let (sidecar, _upstream) = stage("--concurrency 100").await;
    let upload = format!("POST / HTTP/1.1\r\ncontent-length: 70000\r\n\r\n{}", "x".repeat(70_000));
    for _ in 0..100 {
        TcpStream::connect(sidecar.address).await.unwrap().write_all(upload.as_bytes()).await.unwrap();
    }
    sidecar.reaches("arrivals_total", "", 100).await;
    let ended = async || sidecar.count("abandoned_total", "").await + sidecar.count("failed_total", "").await;
    super::stage::until("every arrival to end", async || ended().await == 100).await;
}

#[tokio::test]
async fn hundreds_of_small_headers_are_accepted() {
    let (sidecar, _upstream) = stage("--concurrency 1").await;
    let request = format!("GET /foresail/live HTTP/1.1\r\n{}connection: close\r\n\r\n", "x-hop: 1\r\n".repeat(500));
    assert!(sidecar.raw(request.as_bytes()).await.starts_with("HTTP/1.1 200"));
}

#[tokio::test]
async fn a_silent_upstream_is_504_before_its_headers_and_a_broken_response_after() {
    let (sidecar, mut upstream) = stage("--concurrency 2 --upstream-timeout 1s").await;
    let (unanswered, _call) = (sidecar.post("/", ""), upstream.next().await);
    let (streaming, _feed) = (sidecar.post("/", ""), upstream.next().await.stream());
    assert_eq!(unanswered.error().await, "504 upstream_timeout");
    assert!(streaming.response().await.collect().await.is_err());
    assert_serves(&sidecar, &mut upstream).await;
}

#[tokio::test]
async fn a_stream_that_keeps_moving_outlives_both_timeouts() {
    let (sidecar, mut upstream) = stage("--concurrency 1 --upstream-timeout 1s --client-timeout 1s").await;
    let (client, feed) = (sidecar.post("/", ""), upstream.next().await.stream());
    for _ in 0..15 {
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        feed.send(".").await;
    }
    drop(feed);
    assert_eq!(text(client.response().await).await.len(), 15);
}

#[test]
fn bad_flags_and_files_are_named() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("bad"), "{\"path\":\"/a\",\"body\":1}\n{\"path\":\"/b\",\"bdy\":1}").unwrap();
    std::fs::write(folder.path().join("empty"), "\n").unwrap();
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let start = format!("sidecar --listen {} --upstream http://127.0.0.1:1", taken.local_addr().unwrap());
    for (flags, status, expected) in [
        ("--concurrency 0", 2, "--concurrency"),
        ("--concurrency 1 --queue-bytes 5MB", 2, "such as 4096, 64Ki"),
        ("--concurrency 1 --batch-deadline 0s", 2, "above zero"),
        ("--concurrency 1 --interactive-rate NaN", 2, "above zero"),
        ("--concurrency 1 --warm-up bad", 1, "warm-up file bad: request 2: unknown field `bdy`"),
        ("--concurrency 1 --warm-up empty", 1, "holds no request"),
        ("--concurrency 1", 1, "cannot listen on 127.0.0.1"),
    ] {
        let message = failure(foresail().current_dir(&folder).args(start.split(' ')).args(flags.split(' ')), status);
        assert!(message.contains(expected), "{message}");
    }
}
