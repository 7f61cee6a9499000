//! A GpuBudget on the real control plane.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use serde_json::{Value, json};

use super::{holds_lease, known_replica, pin, pools};
use crate::{
    command::stdout,
    rig::{Cluster, Engine, Load, Rig, Serve, free_port, get, history, now, process::Repeating, stays, wait_until},
};

const DAY: i64 = 86_400;

fn budget(gpus: u32) -> Value {
    let member = |name, priority| json!({"namespace": "serving", "scaler": name, "priority": priority});
    json!({"gpus": gpus, "members": [member("high", 100), member("low", 10)]})
}

fn sizes(cluster: &Cluster) -> [usize; 2] {
    ["high", "low"].map(|name| cluster.ready_pods(name).len())
}

fn events(cluster: &Cluster) -> String {
    cluster.kubectl(&["get", "events", "--all-namespaces"])
}

/// The most pods that there have been at once, whatever their state.
fn count_pods(cluster: &Cluster) -> (Arc<AtomicUsize>, Repeating) {
    let (api, most) = (cluster.api.clone(), Arc::new(AtomicUsize::new(0)));
    let seen = Arc::clone(&most);
    let counting = Repeating::every(Duration::from_millis(250), move || {
        seen.fetch_max(api.get("/api/v1/namespaces/serving/pods")["items"].as_array().unwrap().len(), Relaxed);
    });
    (most, counting)
}

#[test]
fn a_borrower_gives_gpus_back_before_a_forecast_rise_and_across_a_takeover_and_gets_them_again() {
    const GPUS: usize = 12;
    let rig = Rig::start();
    let (cluster, start) = (&rig.cluster, now());
    let rise = (start + 330) / 60 * 60;
    let fall = rise + 240;
    let rate = |time: i64| if (time - rise).rem_euclid(DAY) < fall - rise { 12.0 } else { 2.0 };
    let week = start - 7 * DAY..start - Engine::WARM_SECONDS;
    rig.prometheus.write(&[history("high", week.clone(), rate), history("low", week, |_| 1.0)].concat());
    let h100 = json!({"gpu": "h100"});
    cluster.add_node("h100", &h100, GPUS as u32);
    cluster.deploy_on("high", 2, &h100);
    cluster.deploy_on("low", 2, &h100);
    cluster.kubelet.set_startup(Duration::from_secs(10));
    cluster.kubelet.set_drain(Duration::from_secs(25));
    let (high, _low) =
        (Engine::start(&rig, &["high"], Load::steady(2.0)), Engine::start(&rig, &["low"], Load::steady(1.0)));
    let (most_pods, _counting) = count_pods(cluster);

    cluster.try_budget("h100", &budget(GPUS as u32)).unwrap();
    let replica = json!({"concurrency": 16, "maxRequestsPerSecond": 1.6, "startupTime": "30s"});
    cluster.add_scaler("high", &json!({"replica": replica, "forecast": {"lead": "Startup"}}));
    cluster.add_scaler("low", &json!({"replica": replica, "minReplicas": 9}));
    let mut first = Serve::start(cluster, &rig.prometheus.url(), &[]);
    wait_until("a holder", || holds_lease(&first), |held| *held);
    let second = rig.serve(&[]);
    wait_until("low to borrow", || sizes(cluster), |[_, low]| *low == 9);
    wait_until("a warning", || events(cluster), |events| events.contains("ShortageForecast"));

    wait_until("the time", now, |now| *now >= rise - 200);
    wait_until("low to give GPUs back", || cluster.replicas("low"), |low| *low < 9);
    first.process.kill();
    // 12 requests a second fill 7.5 replicas.
    wait_until("high to have them", || sizes(cluster), |[high, _]| *high >= 8);
    assert!(now() < rise, "its replicas were ready {} s into the rise", now() - rise);
    assert!(holds_lease(&second));
    let refusal = cluster.wait_for_condition("low", "BudgetGranted", "BudgetExhausted");
    assert!(refusal["message"].as_str().unwrap().contains("serving/high has"), "{refusal}");

    for (time, rate) in [(rise, 12.0), (fall, 2.0)] {
        std::thread::sleep(Duration::from_secs((time - now()).max(0) as u64));
        assert!(sizes(cluster)[0] >= 8, "{}", cluster.status("high"));
        high.set(Load::steady(rate));
    }
    // They come back one a minute, since the forecast blurs so short a peak.
    wait_until("low to get GPUs again", || sizes(cluster), |[_, low]| *low > GPUS - 8);
    assert!(most_pods.load(Relaxed) <= GPUS, "there were {most_pods:?} pods");
    assert!(!events(cluster).contains("FailedScheduling"), "{}", events(cluster));
}

/// Two services, pinned at the 4 replicas that each has.
fn pinned_pair(rig: &Rig) -> [Engine; 2] {
    let (names, day) = (["high", "low"], now() - DAY..now() - Engine::WARM_SECONDS);
    rig.prometheus.write(&names.map(|name| history(name, day.clone(), |_| 1.0)).concat());
    names.map(|name| {
        rig.cluster.deploy(name, 4);
        rig.cluster.add_scaler(name, &known_replica());
        pin(&rig.cluster, name, 4);
        Engine::start(rig, &[name], Load::steady(1.0))
    })
}

#[test]
fn a_lowered_budget_is_drained_and_shown_everywhere_and_a_deleted_one_frees_its_members() {
    let rig = Rig::start();
    let (cluster, _engines, page) = (&rig.cluster, pinned_pair(&rig), format!("127.0.0.1:{}", free_port()));
    cluster.try_budget("h100", &budget(10)).unwrap();
    let serve = rig.serve(&["--status-listen", &page]);
    wait_until("idle GPUs", || serve.own_metric("foresail_budget_idle_gpus"), |idle| *idle == Some(2.0));

    cluster.kubelet.set_drain(Duration::from_mins(10));
    cluster.try_budget("h100", &budget(6)).unwrap();
    wait_until("low to shrink", || sizes(cluster), |sizes| *sizes == [4, 2]);
    assert_eq!(cluster.budget_status("h100")["excessGpus"].as_f64(), Some(2.0));
    cluster.kubelet.set_drain(Duration::ZERO);
    let status = wait_until("the drain", || cluster.budget_status("h100"), |it| it["excessGpus"].as_f64() == Some(0.0));
    let low = &status["members"][1];
    assert_eq!([&low["wantedGpus"], &low["grantedGpus"]].map(Value::as_f64), [Some(4.0), Some(2.0)], "{status}");

    let gauge = r#"foresail_budget_wanted_gpus{budget="h100",scaler_namespace="serving",scaler="low""#;
    assert_eq!(serve.own_metric(gauge), Some(4.0));
    let explained = stdout(cluster.foresail().args(["explain", "low", "-n", "serving"]));
    let (overview, detail) = (get(&format!("http://{page}/")).1, get(&format!("http://{page}/scalers/serving/low")).1);
    for shown in [explained, detail] {
        assert!(shown.contains("4 GPUs wanted, 2 granted") && shown.contains("serving/high has 4"), "{shown}");
    }
    assert!(overview.contains("h100"), "{overview}");
    wait_until("an Event", || events(cluster), |events| events.contains("BudgetExhausted"));

    cluster.kubectl(&["delete", "gpubudget", "h100"]);
    wait_until("low to be free", || sizes(cluster), |sizes| *sizes == [4, 4]);
    wait_until("its status", || cluster.status("low").to_string(), |status| !status.contains("BudgetGranted"));
    assert!(!events(cluster).contains("Scaled down replica set high"));
}

#[test]
fn a_bad_member_is_told_why_and_holds_only_itself() {
    let rig = Rig::start();
    let (cluster, _engines) = (&rig.cluster, pinned_pair(&rig));
    let overpromised = json!({"gpus": 4, "members": [{"namespace": "serving", "guaranteedGpus": 5}]});
    assert!(cluster.try_budget("h100", &overpromised).unwrap_err().contains("guaranteedGpus"));

    cluster.create_deployment("unseen", 0, &json!({}));
    cluster.add_scaler("unseen", &json!({}));
    cluster.try_budget("h100", &json!({"gpus": 20, "members": [{"namespace": "serving"}]})).unwrap();
    cluster.try_budget("a100", &json!({"gpus": 20, "members": [{"namespace": "serving", "scaler": "low"}]})).unwrap();
    let _serve = rig.serve(&[]);
    for (scaler, reason, field) in
        [("low", "InTwoBudgets", "spec.members"), ("unseen", "UnknownGpus", "spec.replica.gpus")]
    {
        let condition = cluster.wait_for_condition(scaler, "BudgetGranted", reason);
        assert!(condition["message"].as_str().unwrap().contains(field), "{condition}");
    }
    pin(cluster, "low", 6);
    pin(cluster, "high", 6);
    wait_until("high to grow", || sizes(cluster), |[high, _]| *high == 6);
    stays("low to be held", 3, || cluster.replicas("low"), |low| *low == 4);

    cluster.kubectl(&["delete", "gpubudget", "a100"]);
    wait_until("low to grow", || sizes(cluster), |sizes| *sizes == [6, 6]);
}

#[test]
fn what_one_pool_is_refused_goes_to_another_and_a_shadows_pods_only_count() {
    let rig = Rig::start();
    let (cluster, _engine) = (&rig.cluster, pools::pooled_service(&rig, Load::steady(0.5)));
    let mut spec = pools::pools();
    spec["pools"].as_array_mut().unwrap().remove(1);
    (spec["minReplicas"], spec["spot"]) = (json!(6), Value::Null);
    cluster.add_scaler("llama", &spec);
    cluster.deploy("watched", 2);
    cluster.add_scaler("watched", &json!({"mode": "Shadow", "minReplicas": 9}));
    let members = json!([
        {"namespace": "serving", "scaler": "llama", "pool": "reserved"},
        {"namespace": "serving", "scaler": "watched", "priority": 100},
    ]);
    cluster.try_budget("owned", &json!({"gpus": 5, "members": members})).unwrap();
    let _serve = rig.serve(&[]);

    let sizes = || ["llama-reserved", "llama-on-demand", "watched"].map(|name| cluster.replicas(name));
    wait_until("on-demand to take the rest", sizes, |sizes| *sizes == [3, 3, 2]);
    cluster.wait_for_condition("watched", "BudgetGranted", "Counted");
    assert_eq!(cluster.status("watched")["desiredReplicas"], 9);
}
