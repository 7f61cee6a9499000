//! What passes through, on each protocol.

use http::{Response, Version};
use http_body_util::BodyExt;
use tonic::{Code, transport::Endpoint};
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};

use super::stage::{Feed, PROTOCOLS, Proxy, Upstream, next_frame, soon, stage, text, whole};

#[tokio::test]
async fn method_target_headers_status_and_large_bodies_pass_unchanged() {
    let (sidecar, mut upstream) = stage("--concurrency 1").await;
    let large = "0123456789é".repeat(200_000);
    for version in PROTOCOLS {
        let request = sidecar.request("/v1/a%20b?x=1").method("PUT").version(version).header("authorization", "key");
        let client = sidecar.send(request.body(whole(large.clone())).unwrap());
        let mut call = upstream.next().await;
        let request = &mut call.request;
        let line = format!("{} {} {:?}", request.method(), request.uri(), request.version());
        assert_eq!(line, "PUT /v1/a%20b?x=1 HTTP/1.1");
        assert_eq!(request.headers()["authorization"], "key");
        assert!(request.headers().contains_key("host"));
        assert!(text(request.body_mut()).await == large);

        let reply = Response::builder().status(418).header("set-cookie", "a").header("set-cookie", "b");
        call.reply.send(reply.body(whole(large.clone())).unwrap()).unwrap();
        let response = client.response().await;
        assert_eq!((response.status().as_u16(), response.headers().get_all("set-cookie").iter().count()), (418, 2));
        assert!(text(response.into_body()).await == large);
    }
    assert_eq!(sidecar.count("failed_total", r#"reason="status""#).await, 2);
    assert_eq!(sidecar.count("service_seconds_count", "").await, 0);
}

#[tokio::test]
async fn each_token_arrives_before_the_next_is_made_and_the_slot_is_held_to_the_last() {
    let (sidecar, mut upstream) = stage("--concurrency 1").await;
    for version in PROTOCOLS {
        let client = sidecar.post_over(version, "/", "standard");
        let feed = upstream.next().await.stream();
        let mut body = client.response().await.into_body();
        for token in ["data: a\n\n", "data: b\n\n"] {
            feed.send(token).await;
            assert_eq!(next_frame(&mut body).await.into_data().unwrap(), token);
        }
        assert_eq!(sidecar.count("running", "").await, 1);
        drop(feed);
        assert_eq!(text(body).await, "");
        assert_eq!(sidecar.count("running", "").await, 0);
    }
    assert_eq!(sidecar.count("service_seconds_count", "").await, 2);
}

#[tokio::test]
async fn responses_without_a_body_count_as_served() {
    let (sidecar, mut upstream) = stage("--concurrency 1").await;
    for version in PROTOCOLS {
        for (method, status, body) in [("POST", 204, ""), ("HEAD", 200, "not sent")] {
            let client = sidecar.send(sidecar.request("/").method(method).version(version).body(whole("")).unwrap());
            upstream.next().await.answer(status, body);
            assert_eq!(client.text().await, (status, String::new()));
        }
    }
    assert_eq!(sidecar.count("service_seconds_count", "").await, 4);
}

#[tokio::test]
async fn trailers_pass_both_ways() {
    let (sidecar, mut upstream) = stage("--concurrency 1").await;
    for version in PROTOCOLS {
        let (feed, body) = Feed::new();
        let request = sidecar.request("/").version(version).header("te", "trailers").header("trailer", "x-sum");
        let client = sidecar.send(request.body(body).unwrap());
        feed.send("question").await;
        feed.end_with("x-sum", "1").await;
        let call = upstream.next().await;
        assert_eq!(call.request.collect().await.unwrap().trailers().unwrap()["x-sum"], "1");

        let (feed, body) = Feed::new();
        call.reply.send(Response::builder().header("trailer", "x-usage").body(body).unwrap()).unwrap();
        feed.send("answer").await;
        feed.end_with("x-usage", "2").await;
        assert_eq!(client.response().await.collect().await.unwrap().trailers().unwrap()["x-usage"], "2");
    }
}

#[tokio::test]
async fn a_grpc_call_streams_both_ways_at_once_and_keeps_its_status() {
    let (sidecar, mut upstream) = stage("--concurrency 1").await;
    let (questions, body) = Feed::new();
    let request = sidecar.request("/llm.Chat/Talk").version(Version::HTTP_2).header("content-type", "application/grpc");
    let client = sidecar.send(request.header("te", "trailers").body(body).unwrap());
    let mut call = upstream.next().await;
    assert_eq!((call.request.version(), call.request.headers()["te"].as_bytes()), (Version::HTTP_2, &b"trailers"[..]));
    let (answers, body) = Feed::new();
    call.reply.send(Response::new(body)).unwrap();
    let mut response = client.response().await.into_body();
    for turn in ["one", "two"] {
        questions.send(turn).await;
        answers.send(next_frame(call.request.body_mut()).await.into_data().unwrap()).await;
        assert_eq!(next_frame(&mut response).await.into_data().unwrap(), turn);
    }
    answers.end_with("grpc-status", "5").await;
    assert_eq!(next_frame(&mut response).await.into_trailers().unwrap()["grpc-status"], "5");
    assert_eq!(sidecar.count("failed_total", r#"reason="status""#).await, 1);
}

#[tokio::test]
async fn a_real_grpc_client_reaches_a_real_server_and_understands_the_sidecars_own_errors() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let sidecar = Proxy::start(&format!("--concurrency 1 --upstream http://{}", listener.local_addr().unwrap())).await;
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let server = tonic::transport::Server::builder().add_service(tonic_health::server::health_reporter().1);
    let incoming = tokio_stream::wrappers::TcpListenerStream::new(listener);
    let server = tokio::spawn(server.serve_with_incoming_shutdown(incoming, async { stopped.await.unwrap() }));
    let channel = Endpoint::try_from(format!("http://{}", sidecar.address)).unwrap().connect().await.unwrap();
    let mut client = HealthClient::new(channel);
    let mut check = async |service: &str| client.check(HealthCheckRequest { service: service.into() }).await;

    assert_eq!(check("").await.unwrap().into_inner().status(), ServingStatus::Serving);
    assert_eq!(check("other").await.unwrap_err().code(), Code::NotFound);
    stop.send(()).unwrap();
    soon("the server's end", server).await.unwrap().unwrap();
    let error = check("").await.unwrap_err();
    assert_eq!((error.code(), error.message()), (Code::Unavailable, "The model server did not answer."));
}

#[tokio::test]
async fn an_h2c_upstream_gets_everything_over_http2() {
    let mut upstream = Upstream::start().await;
    let sidecar = Proxy::start(&format!("--concurrency 1 --upstream h2c://{}", upstream.address)).await;
    let client = sidecar.post("/v1/completions", "standard");
    let call = upstream.next().await;
    assert_eq!(call.request.version(), Version::HTTP_2);
    assert_eq!(call.request.uri(), "http://llama/v1/completions");
    call.answer(200, "fine");
    assert_eq!(client.text().await, (200, "fine".into()));
}
