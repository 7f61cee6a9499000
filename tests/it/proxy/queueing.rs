//! The queue's verdicts as clients, the metrics and the log show them.

use http::Version;

use super::stage::{PROTOCOLS, assert_serves, soon, stage, until, whole};

#[tokio::test]
async fn an_overload_sheds_batch_first_serves_interactive_first_and_counts_every_arrival() {
    let (sidecar, mut upstream) = stage("--concurrency 1 --queue-length 2").await;
    let _first = sidecar.post("/first", "standard");
    let running = upstream.next().await;
    let batch = sidecar.post("/batch", "batch");
    let _unknown = sidecar.post("/unknown", "urgent");
    sidecar.reaches("waiting", "", 2).await;
    assert_eq!(sidecar.count("waiting", "standard").await, 1);

    assert_eq!(sidecar.post("/", "batch").error().await, "429 queue_crowded");
    let _interactive = sidecar.post("/interactive", "interactive");
    assert_eq!(batch.error().await, "429 displaced");
    assert_eq!(sidecar.post("/", "standard").error().await, "503 queue_full");
    let retry = sidecar.request("/").header("x-stainless-retry-count", "1").body(whole("")).unwrap();
    let refused = sidecar.send(retry).response().await;
    assert_eq!(refused.status(), 429);
    assert!((1..=60).contains(&refused.headers()["retry-after"].to_str().unwrap().parse::<u32>().unwrap()));

    running.answer(200, "");
    for path in ["/interactive", "/unknown"] {
        let call = upstream.next().await;
        assert_eq!(call.path(), path);
        call.answer(200, "");
    }
    assert_eq!(sidecar.count("arrivals_total", r#"attempt="first""#).await, 6);
    assert_eq!(sidecar.count("arrivals_total", r#"attempt="retry""#).await, 1);
    assert_eq!(sidecar.count("shed_total", r#"class="batch""#).await, 2);
    until("the log", async || sidecar.log().contains(r#"class="batch" reason="displaced" requests=1"#)).await;
    assert!(!sidecar.log().contains("secret"));
}

#[tokio::test]
async fn a_clump_that_does_not_clear_is_cut_to_the_queues_length_with_no_further_arrival() {
    let (sidecar, mut upstream) = stage("--concurrency 1 --standard-deadline 10m").await;
    let (_first, _running) = (sidecar.post("/", ""), upstream.next().await);
    let _clump: Vec<_> = (0..10).map(|_| sidecar.post("/", "")).collect();
    sidecar.reaches("shed_total", r#"reason="full""#, 8).await;
    assert_eq!(sidecar.count("waiting", "").await, 2);
}

#[tokio::test]
async fn a_shed_grpc_call_is_resource_exhausted_with_a_pushback() {
    let (sidecar, mut upstream) = stage("--concurrency 1 --queue-length 0 --priority-header x-tier").await;
    let (_first, _running) = (sidecar.post("/", ""), upstream.next().await);
    let request = sidecar.request("/llm.Chat/Ask").version(Version::HTTP_2).header("x-tier", "batch");
    let response = sidecar.send(request.header("content-type", "application/grpc").body(whole("")).unwrap());
    let response = response.response().await;
    assert_eq!(response.status(), 200);
    assert_eq!(response.headers()["grpc-status"], "8");
    assert_eq!(response.headers()["grpc-retry-pushback-ms"], "1000");
}

#[tokio::test]
async fn a_request_is_answered_at_its_deadline_and_never_sent() {
    let (sidecar, mut upstream) = stage("--concurrency 1 --standard-deadline 100ms").await;
    let (first, running) = (sidecar.post("/", "standard"), upstream.next().await);
    assert_eq!(sidecar.post("/late", "standard").error().await, "504 deadline_exceeded");
    assert_eq!(sidecar.count("late_total", "").await, 1);
    running.answer(200, "");
    first.text().await;
    assert_serves(&sidecar, &mut upstream).await;
}

#[tokio::test]
async fn health_and_metrics_skip_a_full_queue_and_are_not_demand() {
    let (sidecar, mut upstream) = stage("--concurrency 1 --queue-length 0 --bypass /jobs/*/status").await;
    let (_first, _running) = (sidecar.post("/", "standard"), upstream.next().await);
    for path in ["/health", "/metrics", "/tokenize?x=1", "/v1/loads", "/jobs/7/status"] {
        let client = sidecar.get(path);
        upstream.next().await.answer(200, path);
        assert_eq!(client.text().await, (200, path.into()));
    }
    assert_eq!(sidecar.count("arrivals_total", "").await, 1);
    assert_eq!(sidecar.get("/health/../v1/completions").error().await, "503 queue_full");
}

#[tokio::test]
async fn a_client_that_leaves_frees_its_place_or_cancels_its_upstream_request() {
    for version in PROTOCOLS {
        let (sidecar, mut upstream) = stage("--concurrency 1").await;
        let (unanswered, mut call) = (sidecar.post_over(version, "/", ""), upstream.next().await);
        let large = sidecar.request("/gone").version(version).body(whole(vec![0; 1 << 20]));
        let waiting = sidecar.send(large.unwrap());
        sidecar.reaches("waiting", "", 1).await;
        drop(waiting);
        sidecar.reaches("waiting", "", 0).await;

        drop(unanswered);
        soon("the cancellation before the headers", call.reply.closed()).await;

        let streaming = sidecar.post_over(version, "/", "");
        let feed = upstream.next().await.stream();
        drop(streaming.response().await);
        soon("the cancellation of a silent stream", feed.0.closed()).await;

        assert_serves(&sidecar, &mut upstream).await;
        assert_eq!(sidecar.count("abandoned_total", r#"stage="waiting""#).await, 1);
        assert_eq!(sidecar.count("abandoned_total", r#"stage="running""#).await, 2);
    }
}
