//! Faults around `serve`. Through each, no fleet may be scaled down.

use std::time::{Duration, Instant};

use foresail::internal::serve::serve_http;
use serde_json::{Value, json};

use super::{
    gateway::{Fault, Gateway, NEVER},
    holds_lease, known_replica, listen, pin,
};
use crate::rig::{Cluster, Engine, Load, Rig, Serve, block_on, get, history, now, stays, wait_for, wait_until};

const DESIRED: &str = r#"foresail_desired_replicas{scaler_namespace="serving",scaler="llama""#;

/// A fleet of 12 that its load keeps at about that size.
fn busy_service(rig: &Rig) -> Engine {
    rig.prometheus.write(&history("llama", now() - 86_400..now() - Engine::WARM_SECONDS, |_| 17.0));
    rig.cluster.deploy("llama", 12);
    rig.cluster.add_scaler("llama", &known_replica());
    Engine::start(rig, &["llama"], Load::steady(17.0))
}

/// Also true if it shrank for a moment while nobody was looking.
fn has_shrunk(cluster: &Cluster) -> bool {
    cluster.api.get("/api/v1/namespaces/serving/events").to_string().contains("Scaled down")
}

#[test]
fn a_follower_takes_over_from_a_killed_holder_with_its_checkpoint_and_survives_the_api_server() {
    let mut rig = Rig::start();
    let _engine = busy_service(&rig);
    let mut first = Serve::start(&rig.cluster, &rig.prometheus.url(), &[]);
    wait_until("a holder", || holds_lease(&first), |held| *held);
    let second = rig.serve(&[]);
    let cluster = &rig.cluster;
    cluster.wait_for_condition("llama", "ForecastReady", "Forecasting");
    pin(cluster, "llama", 14);
    wait_until(
        "both to give one answer",
        || [first.own_metric(DESIRED), second.own_metric(DESIRED)],
        |it| *it == [Some(14.0); 2],
    );
    assert!(!holds_lease(&second));

    first.process.kill();
    // A budget that the follower cannot have worked out for itself.
    let mut checkpoint = cluster.status("llama")["checkpoint"].clone();
    checkpoint["bounds"]["queueWait"]["requests"] = json!(5e6);
    checkpoint["bounds"]["queueWait"]["misses"] = json!(4e4);
    let path = "/apis/foresail.dev/v1alpha1/namespaces/serving/predictivescalers/llama/status";
    cluster.api.write(reqwest::Method::PATCH, path, &json!({"status": {"checkpoint": checkpoint}}));
    let killed = Instant::now();
    pin(cluster, "llama", 15);
    wait_for("decisions to resume", || {
        let (status, answer) = cluster.metric("scaler=llama");
        assert_eq!(status, 200, "the follower must answer meanwhile: {answer}");
        if answer["items"][0]["value"] == "15" { Ok(()) } else { Err(answer.to_string()) }
    });
    println!("decisions resumed after {:?}", killed.elapsed());
    let budget = &cluster.status("llama")["checkpoint"]["bounds"]["queueWait"];
    assert!(budget["misses"].as_f64().unwrap() > 3.9e4, "the budget was reset: {budget}");
    wait_until("the HPA", || cluster.replicas("llama"), |replicas| *replicas == 15);

    rig.cluster.api_server.kill();
    wait_until("the holder to step down by its own clock", || holds_lease(&second), |held| !held);
    assert_eq!(get(&second.url("/readyz")).0, 200);
    rig.cluster.api_server.start();
    let cluster = &rig.cluster;
    wait_until("the API server", || cluster.api.get("/readyz"), |ready| ready == "ok");
    pin(cluster, "llama", 16);
    wait_until("scaling to resume", || cluster.replicas("llama"), |replicas| *replicas == 16);

    second.process.signal("TERM");
    let lease = || {
        cluster.api.get("/apis/coordination.k8s.io/v1/namespaces/foresail/leases/foresail")["spec"]["holderIdentity"]
            .clone()
    };
    wait_until("the Lease to be handed over", lease, Value::is_null);
    super::annotate(cluster, "llama", "pinned-replicas", &Value::Null);
    let _restarted = rig.serve(&[]);
    wait_until(
        "a decision of its own",
        || cluster.status("llama")["decision"]["reason"].clone(),
        |reason| reason != "Pinned",
    );
    stays("the size to be kept after a restart", 4, || cluster.replicas("llama"), |replicas| *replicas >= 16);
    assert!(!has_shrunk(cluster));
}

#[test]
fn no_fault_of_prometheus_shrinks_a_fleet_or_reaches_the_hpa() {
    let rig = Rig::start();
    let (cluster, _engine, gateway) = (&rig.cluster, busy_service(&rig), Gateway::new(rig.prometheus.url()));
    let (listener, port) = listen();
    block_on(async { drop(tokio::spawn(serve_http(listener, gateway.routes()))) });
    let serve = Serve::start(cluster, &format!("http://127.0.0.1:{port}/prom"), &["--prometheus-timeout=5s"]);
    cluster.register_metrics_api(serve.api_port);
    cluster.wait_for_condition("llama", "ForecastReady", "Forecasting");
    wait_until("the first answer", || cluster.metric("scaler=llama").0, |status| *status == 200);

    for (fault, reason, said) in [
        (Fault::Empty, "Missing", "no fresh series"),
        (Fault::Partial, "Partial", "a store did not answer"),
        (Fault::Values("NaN"), "Rejected", "NaN"),
        (Fault::Values("+Inf"), "Rejected", "absurd"),
        (Fault::Values("-1"), "Rejected", "negative"),
        (Fault::Values("1e300"), "Rejected", "absurd"),
        (Fault::NotJson, "Missing", "not Prometheus's"),
        (Fault::Slow, "Missing", "did not answer"),
    ] {
        *gateway.fault.lock().unwrap() = Fault::None;
        cluster.wait_for_condition("llama", "MetricsAvailable", "Fresh");
        *gateway.fault.lock().unwrap() = fault;
        let condition = cluster.wait_for_condition("llama", "MetricsAvailable", reason);
        assert!(condition["message"].as_str().unwrap().contains(said), "{fault:?}: {condition}");
        let metric =
            || cluster.metric("scaler=llama").1["items"][0]["value"].as_str().map(|it| it.parse::<u32>().unwrap());
        stays(&format!("a sound metric under {fault:?}"), 2, metric, |value| {
            value.is_some_and(|it| (12..=16).contains(&it))
        });
    }

    *gateway.fault.lock().unwrap() = Fault::None;
    cluster.deploy("hung", 1);
    cluster.add_scaler("hung", &json!({"metrics": {"queries": {"arrivalsPerSecond": NEVER}}}));
    let condition = cluster.wait_for_condition("hung", "MetricsAvailable", "Missing");
    assert!(
        condition["message"].as_str().unwrap().contains("arrivalsPerSecond: Prometheus did not answer"),
        "{condition}"
    );
    cluster.wait_for_condition("llama", "MetricsAvailable", "Fresh");
    pin(cluster, "llama", 20);
    wait_until("the other scaler to go on", || cluster.replicas("llama"), |replicas| *replicas == 20);
    assert!(!has_shrunk(cluster));
}

#[test]
fn a_mistyped_annotation_costs_neither_history_nor_model() {
    let rig = Rig::start();
    let (cluster, _engine, gateway) = (&rig.cluster, busy_service(&rig), Gateway::new(rig.prometheus.url()));
    let (listener, port) = listen();
    block_on(async { drop(tokio::spawn(serve_http(listener, gateway.routes()))) });
    let _serve = Serve::start(cluster, &format!("http://127.0.0.1:{port}/prom"), &[]);
    cluster.wait_for_condition("llama", "ForecastReady", "Forecasting");

    super::annotate(cluster, "llama", "paused", &json!("yes"));
    cluster.wait_for_condition("llama", "Ready", "InvalidSpec");
    // Whatever is forecast after this cannot have been read again.
    *gateway.fault.lock().unwrap() = Fault::Empty;
    super::annotate(cluster, "llama", "paused", &json!("true"));
    cluster.wait_for_condition("llama", "MetricsAvailable", "Missing");
    cluster.wait_for_condition("llama", "ForecastReady", "Forecasting");
    assert!(!has_shrunk(cluster));
}

#[test]
fn an_answer_turns_into_an_error_when_nobody_renews_the_lease() {
    let rig = Rig::start();
    let cluster = &rig.cluster;
    cluster.deploy("llama", 2);
    // A replica that may read the Lease and not take it, as when its own writes fail.
    cluster.kubectl(&["create", "serviceaccount", "reader", "-n", "foresail"]);
    cluster.kubectl(&["create", "clusterrole", "reader", "--verb=get,list,watch", "--resource=*.*"]);
    for role in ["reader", "system:auth-delegator"] {
        cluster.kubectl(&[
            "create",
            "clusterrolebinding",
            &format!("test-{role}"),
            "--clusterrole",
            role,
            "--serviceaccount=foresail:reader",
        ]);
    }
    let mut holder = Serve::start(cluster, &rig.prometheus.url(), &[]);
    let tls = |name: &str| holder.folder().join(name).display().to_string();
    let flags = ["--tls-cert", &tls("tls.crt"), "--tls-key", &tls("tls.key")];
    let follower = Serve::start_as(&cluster.kubeconfig_of("reader"), &rig.prometheus.url(), &flags);
    cluster.register_metrics_api(follower.api_port);
    cluster.add_scaler("llama", &known_replica());
    wait_until("an answer", || cluster.metric("scaler=llama").0, |status| *status == 200);

    holder.process.kill();
    let killed = Instant::now();
    let (_, refusal) = wait_until("an error", || cluster.metric("scaler=llama"), |(status, _)| *status != 200);
    assert!(
        killed.elapsed() > Duration::from_secs(45) && refusal["message"].as_str().unwrap().contains("stale"),
        "{refusal}"
    );
    assert_eq!((follower.own_metric(DESIRED), cluster.replicas("llama")), (None, 2));
}
