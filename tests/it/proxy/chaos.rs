//! Seeded mixes of disconnects, upstream crashes and deadlines, ending in a shutdown.

use std::{collections::HashSet, time::Duration};

use futures::future::join_all;
use http_body_util::BodyExt;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;
use tokio::time::{sleep, timeout};

use super::stage::{Call, PROTOCOLS, Proxy, Upstream, stage, until};

const CONCURRENCY: u64 = 4;
const REQUESTS: usize = 300;

#[tokio::test]
async fn every_request_ends_exactly_once_and_no_slot_leaks() {
    for seed in 0..3 {
        let mut random = Pcg64::seed_from_u64(seed);
        let flags = format!("--concurrency {CONCURRENCY} --standard-deadline 15ms --interactive-deadline 1m");
        let (mut sidecar, mut upstream) = stage(&flags).await;
        let clients = join_all((0..REQUESTS).map(|id| client(&sidecar, id, Pcg64::from_rng(&mut random))));
        tokio::select! {
            () = async { clients.await; settled(&sidecar).await } => {}
            () = misbehave(&mut upstream, &mut random) => {}
        }

        // Every slot and every place is still there, and a shutdown serves them all.
        let accepted: Vec<_> = (0..3 * CONCURRENCY).map(|_| sidecar.post("/last", "interactive")).collect();
        sidecar.reaches("running", "", CONCURRENCY).await;
        sidecar.reaches("waiting", "", 2 * CONCURRENCY).await;
        sidecar.terminate();
        tokio::spawn(async move {
            while let Some(call) = upstream.calls.recv().await {
                call.answer(200, "whole");
            }
        });
        for client in accepted {
            assert_eq!(client.text().await, (200, "whole".into()), "seed {seed}");
        }
        assert!(sidecar.exit().await.success());
        assert!(!sidecar.log().contains("panicked"), "{}", sidecar.log());
    }
}

async fn client(sidecar: &Proxy, id: usize, mut random: Pcg64) {
    sleep(Duration::from_millis(random.random_range(0..400))).await;
    let class = ["interactive", "standard", "batch"][random.random_range(0..3)];
    let pending = sidecar.post_over(PROTOCOLS[random.random_range(0..2)], &format!("/{id}"), class);
    let exchange = async {
        // A crash may break a response, but may not pass for a short one.
        if let Ok(response) = pending.try_response().await
            && response.status() == 200
            && let Ok(body) = response.collect().await
        {
            assert_eq!(body.to_bytes(), "first second");
        }
    };
    let patience = if random.random_bool(0.4) { random.random_range(0..25) } else { 60_000 };
    let _ = timeout(Duration::from_millis(patience), exchange).await;
}

/// Never returns.
async fn misbehave(upstream: &mut Upstream, random: &mut Pcg64) {
    let mut seen = HashSet::new();
    while let Some(call) = upstream.calls.recv().await {
        assert!(seen.insert(call.path().to_owned()), "{} was sent twice", call.path());
        tokio::spawn(answer_or_crash(call, Pcg64::from_rng(random)));
    }
}

async fn answer_or_crash(call: Call, mut random: Pcg64) {
    sleep(Duration::from_millis(random.random_range(0..8))).await;
    if random.random_bool(0.1) {
        return;
    }
    let feed = call.stream();
    feed.send("first ").await;
    sleep(Duration::from_millis(random.random_range(0..8))).await;
    if random.random_bool(0.1) {
        feed.crash().await;
    } else {
        feed.send("second").await;
    }
}

async fn settled(sidecar: &Proxy) {
    sidecar.reaches("waiting", "", 0).await;
    sidecar.reaches("running", "", 0).await;
    let balanced = async || {
        let mut ends = 0;
        for end in ["service_seconds_count", "shed_total", "late_total", "abandoned_total", "failed_total"] {
            ends += sidecar.count(end, "").await;
        }
        ends > 0 && ends == sidecar.count("arrivals_total", "").await
    };
    until("as many ends as arrivals", balanced).await;
}
