//! Single stored requests, the cache, and what the store promises.

use super::{answer_at, body_of, call, complete, defer, json, stage, start, start_storing};
use crate::{
    proxy::stage::{Proxy, Upstream, soon, until},
    rig::{Redis, STORE_KEY},
};

const ASYNC: [(&str, &str); 1] = [("prefer", "respond-async")];
const SECOND_KEY: &str = "ISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0A=";

async fn refusal(gateway: &Proxy) -> String {
    let (status, text) = complete(gateway, &ASYNC, "").text().await;
    assert_eq!(status, 503, "{text}");
    text
}

#[tokio::test]
async fn a_stored_request_is_polled_for_by_its_tenant_alone_and_nothing_of_it_is_legible_or_kept_for_ever() {
    let (gateway, mut upstream, redis) = stage("").await;
    let location = defer(&gateway, &[("authorization", "Bearer secret-key")], "secret prompt").await;
    let mut stored = upstream.next().await;
    assert_eq!(stored.request.headers()["authorization"], "Bearer secret-key");
    assert_eq!(body_of(&mut stored).await, "secret prompt");
    assert_eq!(gateway.get(&location).text().await.0, 202);
    gateway.reaches("stored_due_requests", "", 1).await;
    let keys_while_open: Vec<String> = redis.ask(&["KEYS", "*"]);
    stored.answer(418, "secret answer");

    assert_eq!(answer_at(&gateway, &location).await, (418, "secret answer".into()));
    assert_eq!(call(&gateway, "GET", &location, &[("x-tenant", "other")], "").error().await, "404 not_found");
    assert_eq!(gateway.count("arrivals_total", "").await, 0, "stored work is no demand");
    let log = std::fs::read(redis.folder.path().join("appendonlydir/appendonly.aof.1.incr.aof")).unwrap();
    assert!(log.len() > 500 && !String::from_utf8_lossy(&log).contains("secret") && !gateway.log().contains("secret"));
    for key in keys_while_open.iter().chain(&redis.ask::<Vec<String>>(&["KEYS", "*"])) {
        assert_ne!(redis.ask::<i64>(&["TTL", key]), -1, "{key}");
    }
}

#[tokio::test]
async fn a_repeat_with_its_idempotency_key_joins_the_first_call() {
    let (gateway, _upstream, _redis) = stage("").await;
    let key = ("idempotency-key", "k");
    let first = defer(&gateway, &[key], "one").await;
    assert_eq!(defer(&gateway, &[key], "one").await, first);
    assert_ne!(defer(&gateway, &[key, ("x-tenant", "other")], "one").await, first);
    assert_eq!(complete(&gateway, &[key, ASYNC[0]], "two").error().await, "422 idempotency_key_reused");
    gateway.reaches("stored_requests", "", 2).await;
}

#[tokio::test]
async fn stored_work_gives_its_slot_to_a_live_request_and_runs_again_after_it_and_after_a_replicas_failure() {
    let (gateway, mut upstream, _redis) = stage("").await;
    let location = defer(&gateway, &[], "stored").await;
    let mut interrupted = upstream.next().await;
    let live = gateway.post("/live", "standard");
    let call = upstream.next().await;
    assert_eq!(call.path(), "/live");
    soon("the stored request to be dropped", interrupted.reply.closed()).await;
    call.answer(200, "");
    live.text().await;
    drop(upstream.next().await);
    upstream.next().await.answer(200, "done");
    assert_eq!(answer_at(&gateway, &location).await, (200, "done".into()));
    assert_eq!(gateway.count("stored_recalled_total", "").await, 1);
}

#[tokio::test]
async fn another_gateway_takes_over_from_one_that_stops_and_the_first_answer_is_kept() {
    let (frozen, mut upstream, mut redis) = stage("").await;
    let location = defer(&frozen, &[], "").await;
    let first_run = upstream.next().await;
    frozen.signal("STOP");
    redis.crash_and_restart();
    let other = start_storing(&upstream, &redis, "--concurrency 1", "").await;
    upstream.next().await.answer(200, "first");
    assert_eq!(answer_at(&other, &location).await.1, "first");

    first_run.answer(200, "second");
    frozen.signal("CONT");
    drop(other);
    let next = until_stored(&frozen).await;
    upstream.next().await.answer(200, "");
    answer_at(&frozen, &next).await;
    assert_eq!(answer_at(&frozen, &location).await.1, "first");
}

/// A call that finds its connection broken is refused, and the next finds a new one.
async fn until_stored(gateway: &Proxy) -> String {
    let key = ("idempotency-key", "again");
    until("a 202", async || complete(gateway, &[key, ASYNC[0]], "").response().await.status() == 202).await;
    defer(gateway, &[key], "").await
}

#[tokio::test]
async fn with_redis_away_live_traffic_flows_and_nothing_is_promised() {
    let (gateway, mut upstream, mut redis) = stage("everyTenant: {cacheFor: 1h, tokensPerMonth: 1000}").await;
    redis.process.kill();
    assert!(refusal(&gateway).await.contains("store_unavailable"));
    let client = complete(&gateway, &[], r#"{"temperature": 0}"#);
    upstream.next().await.answer(200, "live");
    assert_eq!(client.text().await, (200, "live".into()));
    redis.restart();
    until_stored(&gateway).await;
}

#[tokio::test]
async fn what_would_lose_work_is_named_at_the_start_and_in_each_refusal() {
    let (upstream, forgetful) =
        (Upstream::start().await, Redis::start_with("--maxmemory 100mb --maxmemory-policy volatile-lru"));
    let gateway = start_storing(&upstream, &forgetful, "", "").await;
    for text in [gateway.log(), refusal(&gateway).await] {
        assert!(text.contains("appendonly yes") && text.contains("noeviction"), "{text}");
    }
    assert_eq!(forgetful.ask::<Vec<String>>(&["KEYS", "*:job:*"]), [""; 0]);
    let keyless = start(&[&upstream], &format!("--redis {}", forgetful.url()), "", &[]).await;
    assert!(keyless.log().contains("FORESAIL_STORE_KEY") && refusal(&keyless).await.contains("FORESAIL_STORE_KEY"));
    assert!(refusal(&start(&[&upstream], "", "", &[]).await).await.contains("--redis"));
    defer(&start_storing(&upstream, &forgetful, "--redis-may-lose-work", "").await, &[], "").await;
}

#[tokio::test]
async fn no_202_is_given_for_a_write_that_redis_has_not_synced() {
    let (upstream, never_syncing) = (Upstream::start().await, Redis::start_with("--appendonly yes --appendfsync no"));
    let gateway = start_storing(&upstream, &never_syncing, "--concurrency 1", "").await;
    assert!(refusal(&gateway).await.contains("could not confirm"));
}

#[tokio::test]
async fn a_class_overflows_into_the_store_only_when_its_caller_accepts_that() {
    let (mut upstream, redis) = (Upstream::start().await, Redis::start());
    let gateway = start_storing(&upstream, &redis, "--concurrency 1 --queue-length 0", "overflow: [standard]").await;
    let willing = [("prefer", "respond-async, wait=30")];
    let (served_live, occupant) = (complete(&gateway, &willing, ""), upstream.next().await);
    assert_eq!(complete(&gateway, &[], "").error().await, "503 queue_full");
    let overflowed = json(complete(&gateway, &willing, "")).await;
    occupant.answer(200, "now");
    assert_eq!(served_live.text().await, (200, "now".into()));
    upstream.next().await.answer(200, "later");
    assert_eq!(answer_at(&gateway, overflowed["location"].as_str().unwrap()).await.1, "later");
}

#[tokio::test]
async fn the_cache_answers_only_the_same_tenants_same_deterministic_request() {
    let (gateway, mut upstream, redis) = stage("tenants: {a: {cacheFor: 1h}, b: {cacheFor: 1h}}").await;
    let (of_a, greedy) = (("x-tenant", "a"), r#"{"prompt": "x", "temperature": 0}"#);
    let reaches_the_replica = [
        (&[of_a][..], greedy),
        (&[("x-tenant", "b")], greedy),
        (&[of_a, ("authorization", "Bearer other")], greedy),
        (&[of_a, ("cache-control", "no-cache")], greedy),
        (&[of_a], r#"{"prompt": "x"}"#),
        (&[of_a], r#"{"prompt": "x"}"#),
        (&[], greedy),
        (&[], greedy),
    ];
    for (number, (headers, body)) in reaches_the_replica.into_iter().enumerate() {
        let client = complete(&gateway, headers, body);
        upstream.next().await.answer(200, &number.to_string());
        assert_eq!(client.text().await.1, number.to_string());
        until("the cache", async || !redis.ask::<Vec<String>>(&["KEYS", "*:cache:*"]).is_empty()).await;
    }
    assert_eq!(complete(&gateway, &[of_a], greedy).text().await, (200, "0".into()));
    assert_eq!(gateway.count("arrivals_total", "").await, 8);
}

#[tokio::test]
async fn a_tenant_past_its_stored_bytes_is_refused_until_its_work_has_run() {
    let (gateway, mut upstream, _redis) = stage("everyTenant: {storedBytes: 16Ki}").await;
    let body = "x".repeat(10_000);
    let location = defer(&gateway, &[], &body).await;
    assert_eq!(complete(&gateway, &ASYNC, &body).error().await, "429 store_full");
    let mut stored = upstream.next().await;
    defer(&gateway, &[("x-tenant", "other")], &body).await;
    body_of(&mut stored).await;
    stored.answer(200, "");
    answer_at(&gateway, &location).await;
    defer(&gateway, &[], &body).await;
}

/// The fixture is what the first release stored under `STORE_KEY`, less its expiry. It is never regenerated.
#[tokio::test]
async fn what_the_first_format_stored_opens_whole_and_runs_after_a_change_of_key() {
    let (mut upstream, redis) = (Upstream::start().await, Redis::start());
    let fixture: serde_json::Value = serde_json::from_str(include_str!("../../fixtures/store-v1.json")).unwrap();
    for command in fixture["commands"].as_array().unwrap() {
        let word = |word: &serde_json::Value| match word["hex"].as_str() {
            Some(bytes) => hex::decode(bytes).unwrap(),
            None => word.as_str().unwrap().into(),
        };
        redis.ask::<()>(&command.as_array().unwrap().iter().map(word).collect::<Vec<_>>());
    }
    let keys = [("FORESAIL_STORE_KEY", SECOND_KEY), ("FORESAIL_STORE_OLD_KEYS", STORE_KEY)];
    let gateway = start(&[&upstream], &format!("--concurrency 1 --redis {}", redis.url()), "", &keys).await;
    for (path, expected) in fixture["answers"].as_object().unwrap() {
        assert_eq!(gateway.get(path).text().await, (200, expected.as_str().unwrap().to_owned()), "{path}");
    }
    let mut unfinished = upstream.next().await;
    assert_eq!(body_of(&mut unfinished).await, r#"{"prompt": "unfinished"}"#);
    unfinished.answer(200, "finished");
    assert_eq!(answer_at(&gateway, fixture["unfinished"].as_str().unwrap()).await.1, "finished");
}

#[tokio::test]
async fn every_metric_that_an_alert_names_is_exported_before_anything_happens() {
    let (gateway, _upstream, _redis) = stage("").await;
    let exported = gateway.get("/foresail/metrics").text().await.1;
    let alerts = include_str!("../../../deploy/chart/files/alerts.yaml");
    let names: Vec<_> = regex::Regex::new("foresail_gateway_[a-z_]+").unwrap().find_iter(alerts).collect();
    assert!(!names.is_empty());
    for name in names.iter().map(regex::Match::as_str) {
        assert!(exported.lines().any(|line| line.starts_with(name)), "{name} is not exported");
    }
}
