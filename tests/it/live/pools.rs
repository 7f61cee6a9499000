//! Reserved, spot and on-demand pools on labelled nodes.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    capacity::node::GpuNode,
    command::stdout,
    rig::{Cluster, Engine, Load, Rig, history, now, stays, wait_until},
};

const POOLS: [&str; 3] = ["reserved", "spot", "on-demand"];
const APPS: [&str; 3] = ["llama-reserved", "llama-spot", "llama-on-demand"];

fn add_node(cluster: &Cluster, name: &str, capacity_type: &str, gpus: u32) {
    cluster.add_node(name, &json!({"karpenter.sh/capacity-type": capacity_type}), gpus);
}

/// Four reserved GPUs, of which one is in use, and no spot node yet.
pub fn pooled_service(rig: &Rig, load: Load) -> Engine {
    add_node(&rig.cluster, "reserved", "reserved", 4);
    add_node(&rig.cluster, "on-demand", "on-demand", 64);
    for (app, pool) in APPS.into_iter().zip(POOLS) {
        rig.cluster.deploy_on(app, (pool == "reserved").into(), &json!({"karpenter.sh/capacity-type": pool}));
    }
    Engine::start(rig, &APPS, load)
}

pub fn pools() -> Value {
    let pool = |index: usize, kind: &str, price: &str, most: u32| {
        let target = json!({"kind": "Deployment", "name": APPS[index]});
        json!({"name": POOLS[index], "capacityType": kind, "pricePerHour": price, "maxReplicas": most, "scaleTargetRef": target})
    };
    json!({
        "pools": [pool(0, "Reserved", "2.50", 4), pool(1, "Spot", "1.00", 32), pool(2, "OnDemand", "4.00", 32)],
        "spot": {"maxPercent": 100, "protectedPercent": 0},
        "replica": {"concurrency": 16, "maxRequestsPerSecond": 1.6, "startupTime": "10s"},
    })
}

fn sizes(cluster: &Cluster) -> [u64; 3] {
    APPS.map(|app| cluster.replicas(app))
}

fn set_floor(cluster: &Cluster, replicas: u32) {
    cluster.patch_scaler("llama", &json!({"spec": {"minReplicas": replicas}}));
}

#[test]
fn a_spot_node_that_is_drained_without_a_taint_counts_as_an_interruption_and_a_cordon_alone_does_not() {
    let rig = Rig::start();
    let (cluster, _engine, _serve) = (&rig.cluster, pooled_service(&rig, Load::steady(0.5)), rig.serve(&[]));
    add_node(cluster, "spot-a", "spot", 16);
    cluster.add_scaler("llama", &pools());
    set_floor(cluster, 8);
    let spot = || cluster.status("llama")["pools"][1].clone();
    wait_until("spot replicas", spot, |pool| pool["readyReplicas"].as_u64() >= Some(4));
    let rate = || spot()["weight"]["interruptionsPerReplicaHour"].as_f64().unwrap();
    let calm = rate();

    add_node(cluster, "spot-b", "spot", 16);
    cluster.kubelet.set_startup(Duration::from_secs(3));
    cluster.kubectl(&["cordon", "spot-a"]);
    set_floor(cluster, 9);
    stays("no interruption", 5, rate, |rate| *rate <= calm);
    cluster.kubectl(&["delete", "pods", "-n", "serving", "--field-selector=spec.nodeName=spot-a", "--wait=false"]);
    wait_until("an interruption", rate, |rate| *rate > calm);
}

#[test]
fn reserved_fills_first_and_a_spot_notice_orders_replacements_before_the_node_goes() {
    let rig = Rig::start();
    let (cluster, _engine, _serve) = (&rig.cluster, pooled_service(&rig, Load::steady(0.5)), rig.serve(&[]));
    add_node(cluster, "spot-a", "spot", 16);
    cluster.add_scaler("llama", &pools());
    set_floor(cluster, 3);
    wait_until("reserved alone", || sizes(cluster), |sizes| *sizes == [3, 0, 0]);
    set_floor(cluster, 10);
    let [_, spot, _] =
        wait_until("spot to wake", || sizes(cluster), |sizes| sizes[0] == 4 && sizes[1] >= 6 && sizes[2] == 0);
    wait_until("them to be ready", || cluster.status("llama")["readyReplicas"].clone(), |ready| *ready == 4 + spot);
    assert_eq!(cluster.metric("scaler=llama,pool=spot").1["items"][0]["value"], spot.to_string());
    assert_eq!(cluster.hpas().len(), 3);
    cluster.wait_for_condition("llama", "PoolsPlaced", "AsDeclared");

    add_node(cluster, "spot-b", "spot", 16);
    cluster.kubelet.set_startup(Duration::from_secs(3));
    let taint = json!({"spec": {"taints": [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]}});
    cluster.api.write(Method::PATCH, "/api/v1/nodes/spot-a", &taint);
    wait_until("replacements", || sizes(cluster), |sizes| sizes[1] + sizes[2] >= spot + 6);
    assert!(cluster.api.get("/api/v1/nodes/spot-a").is_object());
    let explained = stdout(cluster.foresail().args(["explain", "llama", "-n", "serving"]));
    assert!(explained.contains("Pool spot") && explained.contains("per 1,000 requests"), "{explained}");
    println!("{explained}");
}

#[test]
fn unschedulable_spot_spills_to_on_demand_and_returns_once_its_replicas_are_ready() {
    let rig = Rig::start();
    let (cluster, _engine, _serve) = (&rig.cluster, pooled_service(&rig, Load::steady(0.5)), rig.serve(&[]));
    cluster.add_scaler("llama", &pools());
    set_floor(cluster, 8);
    wait_until("on-demand to cover", || sizes(cluster), |sizes| sizes[0] == 4 && sizes[2] >= 4);
    let ready = || APPS.map(|app| cluster.ready_pods(app).len());
    wait_until("the cover to be ready", ready, |ready| ready.iter().sum::<usize>() >= 8);

    add_node(cluster, "spot-a", "spot", 16);
    wait_until("the return to spot", ready, |ready| {
        assert!(ready.iter().sum::<usize>() >= 8, "an old replica went before its successor was ready: {ready:?}");
        ready[1] >= 4 && ready[2] == 0
    });
    stays("on-demand parked at zero", 3, || cluster.replicas(APPS[2]), |replicas| *replicas == 0);
}

#[test]
fn a_throttled_gpu_reported_by_the_agent_adds_a_replica_and_history_survives_the_move_to_pools() {
    let rig = Rig::start();
    let cluster = &rig.cluster;
    // More than three replicas can serve, so the fourth does not depend on the margin.
    let rate = 5.0;
    rig.prometheus.write(&history("llama", now() - 86_400..now() - Engine::WARM_SECONDS, |_| rate));
    cluster.deploy("llama", 1);
    add_node(cluster, "spot-a", "spot", 16);
    let _engine = pooled_service(&rig, Load::steady(rate));
    let plain = rig.serve(&[]);
    cluster.add_scaler("llama", &json!({}));
    cluster.wait_for_condition("llama", "Ready", "Scaling");
    let mut spec = pools();
    spec["scaleTargetRef"] = Value::Null;
    cluster.patch_scaler("llama", &json!({"spec": spec}));
    wait_until(
        "the old target on record",
        || cluster.status("llama")["formerTargets"][0]["target"]["name"].clone(),
        |name| name == "llama",
    );
    // Only the status can tell a new process whose traffic came before.
    plain.process.signal("TERM");
    let _serve = rig.serve(&[]);
    set_floor(cluster, 2);
    wait_until(
        "the new process to forecast",
        || cluster.status("llama"),
        |status| {
            status["observedGeneration"] == 3
                && status["forecast"]["history"]
                    .as_str()
                    .is_some_and(|it| it.starts_with("23h") || it.starts_with("1d"))
        },
    );
    wait_until("reserved to fill", || cluster.ready_pods(APPS[0]).len(), |ready| *ready == 4);
    assert!(cluster.hpas().iter().all(|hpa| hpa["spec"]["scaleTargetRef"]["name"] != "llama"));
    let before: u64 = sizes(cluster).iter().sum();

    let node = GpuNode::new(4);
    for (index, pod) in cluster.ready_pods(APPS[0]).iter().enumerate() {
        node.assign("serving", pod, &format!("GPU-{index}"));
    }
    node.script("0.throttle 0x40; 0.clock 990; 1.throttle 0x40; 1.clock 990; 2.throttle 0x40; 2.clock 990");
    let agent = node.start_agent();
    rig.prometheus.scrape(&[(agent.address.port(), json!({}))]);
    wait_until("more replicas", || sizes(cluster).iter().sum::<u64>(), |total| *total > before);
    let health = || cluster.status("llama")["pools"][0]["weight"]["health"].as_f64().unwrap();
    wait_until("the pool's weight to show it", health, |health| *health < 0.8);
}

#[test]
fn going_back_to_a_plain_target_wakes_it_and_names_the_pool_that_is_left_running() {
    let rig = Rig::start();
    let (cluster, _engine, _serve) = (&rig.cluster, pooled_service(&rig, Load::steady(0.5)), rig.serve(&[]));
    cluster.add_scaler("llama", &pools());
    wait_until(
        "on-demand to be empty",
        || cluster.status("llama")["pools"][2]["desiredReplicas"].clone(),
        |it| *it == 0,
    );

    let target = json!({"kind": "Deployment", "name": APPS[2]});
    cluster.patch_scaler("llama", &json!({"spec": {"pools": null, "spot": null, "scaleTargetRef": target}}));
    wait_until("it to wake", || sizes(cluster), |sizes| sizes[2] >= 1);
    let events = || cluster.kubectl(&["get", "events", "-n", "serving", "--field-selector=reason=WorkloadLeft"]);
    wait_until("a warning", events, |events| events.contains("llama-reserved is no longer scaled"));

    cluster.wait_for_condition("llama", "Ready", "Scaling");
    wait_until("its pod", || cluster.status("llama")["readyReplicas"].as_u64(), |ready| *ready >= Some(1));
    cluster.patch_deployment(APPS[2], &json!({"spec": {"replicas": 0}}));
    cluster.wait_for_condition("llama", "Ready", "ScaledToZero");
}
