//! Which replica gets a request, and what happens when one fails.

use futures::future::select_all;

use super::{body_of, complete, start};
use crate::proxy::stage::{Call, Upstream, soon};

async fn next_at(upstreams: &mut [Upstream]) -> (usize, Call) {
    let (call, index, _) =
        soon("a request", select_all(upstreams.iter_mut().map(|it| Box::pin(it.calls.recv())))).await;
    (index, call.unwrap())
}

#[tokio::test]
async fn one_queue_feeds_whichever_replica_has_room_by_class() {
    let mut upstreams = [Upstream::start().await, Upstream::start().await];
    let gateway = start(&upstreams.each_ref(), "--concurrency 1", "", &[]).await;
    let _running = [gateway.post("/a", "standard"), gateway.post("/b", "standard")];
    let (_held, freed) = (upstreams[0].next().await, upstreams[1].next().await);
    let _waiting = [gateway.post("/later", "standard"), gateway.post("/sooner", "interactive")];
    gateway.reaches("waiting", "", 2).await;
    freed.answer(200, "");
    let next = upstreams[1].next().await;
    assert_eq!(next.path(), "/sooner");
    next.answer(200, "");
    assert_eq!(upstreams[1].next().await.path(), "/later");
}

#[tokio::test]
async fn a_session_and_a_long_prefix_stay_on_a_replica_and_short_prompts_take_turns() {
    let mut upstreams = [Upstream::start().await, Upstream::start().await, Upstream::start().await];
    let gateway = start(&upstreams.each_ref(), "--concurrency 4", "", &[]).await;
    let document = "a long document ".repeat(100);
    for (headers, prefix, replicas) in [(&[][..], "", 3), (&[("x-session-id", "7")], "", 1), (&[], &document, 1)] {
        let mut used = std::collections::BTreeSet::new();
        for question in 0..6 {
            let client = complete(&gateway, headers, &format!(r#"{{"prompt": "{prefix}{question}"}}"#));
            let (index, call) = next_at(&mut upstreams).await;
            call.answer(200, "");
            client.text().await;
            used.insert(index);
        }
        assert_eq!(used.len(), replicas, "{headers:?} {}", prefix.len());
    }
}

#[tokio::test]
async fn a_request_goes_elsewhere_only_if_none_of_it_was_sent() {
    let (dead, mut alive) = (Upstream::start().await, Upstream::start().await);
    let gateway = start(&[&dead, &alive], "--concurrency 4", "", &[]).await;
    let address = dead.address;
    dead.kill().await;
    for _ in 0..4 {
        let client = complete(&gateway, &[], "the whole body");
        let mut call = alive.next().await;
        assert_eq!(body_of(&mut call).await, "the whole body");
        call.answer(200, "");
        assert_eq!(client.text().await.0, 200);
    }
    assert_eq!((gateway.count("wait_seconds_count", "").await, gateway.count("replicas", "set_aside").await), (4, 1));

    let mut upstreams = [Upstream::start_on(address).await, alive];
    gateway.reaches("replicas", "serving", 2).await;
    let client = complete(&gateway, &[], "");
    drop(next_at(&mut upstreams).await);
    assert_eq!(client.error().await, "502 upstream_unavailable");
    assert!(upstreams.iter_mut().all(|upstream| upstream.calls.try_recv().is_err()));
}

#[tokio::test]
async fn a_replica_that_keeps_failing_is_set_aside_but_never_the_last() {
    let mut upstreams = [Upstream::start().await, Upstream::start().await];
    let gateway = start(&upstreams.each_ref(), "--concurrency 4", "", &[]).await;
    let mut reached = Vec::new();
    for _ in 0..16 {
        let client = complete(&gateway, &[], "");
        let (index, call) = next_at(&mut upstreams).await;
        call.answer(500, "");
        assert_eq!(client.text().await.0, 500);
        reached.push(index);
    }
    assert!(reached[6..].iter().all(|index| *index == reached[6]), "{reached:?}");
}

#[tokio::test]
async fn with_no_replica_up_a_request_waits_for_one_or_for_its_deadline() {
    let upstream = Upstream::start().await;
    let gateway = start(&[&upstream], "--concurrency 1 --interactive-deadline 200ms", "", &[]).await;
    let address = upstream.address;
    upstream.kill().await;
    let patient = gateway.post("/", "standard");
    assert_eq!(gateway.post("/", "interactive").error().await, "504 deadline_exceeded");
    assert_eq!(gateway.get("/v1/models").error().await, "503 no_replica");
    assert_eq!(gateway.get("/foresail/ready").text().await.0, 200);
    let mut upstream = Upstream::start_on(address).await;
    upstream.next().await.answer(200, "at last");
    assert_eq!(patient.text().await, (200, "at last".into()));
}

#[tokio::test]
async fn without_a_stated_concurrency_the_engines_queue_sets_the_room() {
    const LIMIT: usize = 20;
    let mut upstream = Upstream::start().await;
    let gateway = start(&[&upstream], "--standard-deadline 5m", "", &[]).await;
    let _clients: Vec<_> = (0..100).map(|_| gateway.post("/", "standard")).collect();
    let (mut open, mut looks_at_a_queue) = (Vec::new(), 0);
    while looks_at_a_queue < 3 {
        let call = upstream.next().await;
        if call.path() == "/metrics" {
            let (running, waiting) = (open.len().min(LIMIT), open.len().saturating_sub(LIMIT));
            call.answer(200, &format!("vllm:num_requests_running {running}\nvllm:num_requests_waiting {waiting}\n"));
            looks_at_a_queue += usize::from(waiting > 0);
        } else {
            open.push(call);
        }
    }
    let sent = open.len();
    assert!((LIMIT + 1..=2 * LIMIT).contains(&sent), "{sent}");
    open.drain(LIMIT..).for_each(|call| call.answer(200, ""));
    gateway.reaches("service_seconds_count", "", (sent - LIMIT) as u64).await;
    assert_eq!(gateway.count("concurrency_limit", "").await, LIMIT as u64);
    assert_eq!(gateway.count("waiting", "").await, (100 - sent) as u64);
}
