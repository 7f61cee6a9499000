//! An overload through the sidecar, seen by the real Prometheus and acted on by the real HPA.

use std::time::Duration;

use futures::{StreamExt, stream};
use serde_json::json;
use tokio::time::{interval, sleep};

use super::stage::{Proxy, Upstream, stage, whole};
use crate::rig::{NAMESPACE, Rig, block_on, stays, wait_until};

/// With 4 slots, a replica serves 4 requests a second.
const SERVICE: Duration = Duration::from_secs(1);
const OFFERED_PER_SECOND: u32 = 24;

#[test]
fn the_deployment_scales_to_the_offered_load_and_not_to_the_served_load() {
    let rig = Rig::start();
    let cluster = &rig.cluster;
    cluster.deploy("llama", 1);
    // New replicas stay loading, so what is served cannot rise and pull the fleet up after it.
    cluster.kubelet.set_startup(Duration::from_hours(1));
    let (sidecar, upstream) = block_on(stage("--concurrency 4"));
    let labels =
        json!({"namespace": NAMESPACE, "pod": cluster.ready_pods("llama")[0], "__metrics_path__": "/foresail/metrics"});
    rig.prometheus.scrape(&[(sidecar.address.port(), labels)]);
    let _serve = rig.serve(&[]);
    let replica = json!({"concurrency": 4, "maxRequestsPerSecond": 4, "startupTime": "5m"});
    cluster.add_scaler("llama", &json!({"metrics": {"engine": "sidecar"}, "replica": replica}));

    std::thread::scope(|scope| {
        // Dropped when the checks end, or fail.
        let (_running, stopped) = tokio::sync::oneshot::channel::<()>();
        scope.spawn(|| {
            block_on(async {
                tokio::select! {
                    _ = async { tokio::join!(offer(&sidecar), work(upstream)) } => {}
                    _ = stopped => {}
                }
            });
        });
        let rate = |series: &str| {
            rig.prometheus.query(&format!("sum(rate(foresail_sidecar_{series}[1m]))")).first().copied().unwrap_or(0.0)
        };
        let offered = f64::from(OFFERED_PER_SECOND);
        wait_until("a minute of load", || rate(r#"arrivals_total{attempt="first"}"#), |rate| *rate > 0.97 * offered);
        assert!(rate("service_seconds_count") < 4.2);
        assert!(rate(r#"arrivals_total{attempt="retry"}"#) > 15.0);

        // The offered load needs 6 replicas and a margin, the served load 1, and with retries it would be 11.
        let sized_for_the_offer = |replicas: &u64| (6..=10).contains(replicas);
        wait_until("the HPA to scale up", || cluster.replicas("llama"), sized_for_the_offer);
        stays("a fleet for the offered load", 5, || cluster.replicas("llama"), sized_for_the_offer);
        println!("{} replicas: {}", cluster.replicas("llama"), cluster.status("llama")["decision"]);
    });

    // This cluster has no Prometheus Operator.
    let example = include_str!("../../../deploy/examples/vllm-sidecar.yaml");
    for object in example.split("\n---\n").filter(|object| !object.contains("kind: PodMonitor")) {
        cluster.apply(object);
    }
}

/// Each client that is turned away tries once more.
async fn offer(sidecar: &Proxy) {
    let ticks = stream::unfold(interval(Duration::from_secs(1) / OFFERED_PER_SECOND), |mut ticks| async {
        Some((ticks.tick().await, ticks))
    });
    let client = |_| async {
        for retries in 0..2 {
            let request = sidecar.request("/v1/completions").header("x-retry-count", retries);
            if sidecar.send(request.body(whole("")).unwrap()).text().await.0 == 200 {
                break;
            }
        }
    };
    ticks.for_each_concurrent(None, client).await;
}

async fn work(mut upstream: Upstream) {
    while let Some(call) = upstream.calls.recv().await {
        tokio::spawn(async {
            sleep(SERVICE).await;
            call.answer(200, "");
        });
    }
}
