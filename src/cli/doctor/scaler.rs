//! One scaler: its workloads, whatever else scales them, and its queries.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::{api::apps::v1::Deployment, apimachinery::pkg::util::intstr::IntOrString};
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams},
};

use super::{Findings, installation};
use crate::{
    cli::connect::LiveScaler,
    cluster::{Hpas, Pods, ReplicaState, ScalerObject, Targets, call},
    control::find_replicas,
    observe::{Prometheus, read_live},
    report::number,
    spec::{CapacityType, Controls, HpaOwnership, Mode, Pool},
    units::{MINUTE, format_duration},
};

const QUERY_DEADLINE: Duration = Duration::from_secs(10);

pub(super) async fn check(
    client: Client,
    object: ScalerObject,
    prometheus: Option<&Prometheus>,
    findings: &mut Findings,
) -> anyhow::Result<()> {
    let settings = match object.settings.clone() {
        Ok(settings) => settings,
        Err(error) => {
            findings.fault("spec", error.to_string(), format!("correct {}", error.field));
            return Ok(());
        }
    };
    let scaler = LiveScaler { client, object, settings };
    status(&scaler, findings);
    installation::metrics_api(&scaler.client, manages_hpa(&scaler), findings).await;
    let mut ready = Some(0);
    for pool in &scaler.settings.pools {
        ready = workload(&scaler, pool, findings).await.zip(ready).map(|(these, others)| these + others);
    }
    match (prometheus, ready) {
        (Some(prometheus), Some(ready)) => queries(&scaler, prometheus, ready, findings).await?,
        (None, _) => findings.warn("queries", "not checked", "give --prometheus-url"),
        (_, None) => {}
    }
    Ok(())
}

fn manages_hpa(scaler: &LiveScaler) -> bool {
    scaler.settings.mode == Mode::Active && scaler.settings.hpa == HpaOwnership::Managed
}

fn status(scaler: &LiveScaler, findings: &mut Findings) {
    let status = &scaler.object.status;
    if status.observed_generation == Some(scaler.object.generation) {
        findings.ok("status", "it describes the present spec");
    } else {
        findings.fault(
            "status",
            "`serve` has not acted on the present spec",
            "run `foresail doctor` to check the installation",
        );
    }
    for condition in status.conditions.iter().filter(|condition| !condition.holds()) {
        findings.warn("condition", format!("{} is False: {}", condition.kind, condition.reason), &condition.message);
    }
    if scaler.settings.controls != Controls::default() {
        findings.warn(
            "controls",
            "it is paused, pinned or kept from shrinking",
            "remove the foresail.dev/ annotation when done",
        );
    }
}

/// Returns how many of its replicas are ready.
async fn workload(scaler: &LiveScaler, pool: &Pool, findings: &mut Findings) -> Option<usize> {
    let (client, namespace, target) = (&scaler.client, &scaler.object.key.namespace, &pool.target);
    let scale = Targets::new(client.clone()).scale(namespace, target).await;
    let scale = scale
        .map_err(|it| findings.fault("workload", it.to_string(), "correct scaleTargetRef, or create the workload"))
        .ok()?;
    let (replicas, _) =
        find_replicas(target, &scale, &findings.read("workload", Pods(client.clone()).list(namespace).await)?);
    let count = |state| replicas.iter().filter(|replica| replica.state() == state).count();
    let (ready, size) = (count(ReplicaState::Ready), scale.fleet.asked);
    findings.ok("workload", format!("{} {} has {ready} of {size} replicas ready", target.kind, target.name));

    let hpas = findings.read("HPA", Hpas(client.clone()).list(namespace).await).unwrap_or_default();
    let rival = hpas.iter().find(|hpa| hpa.scales(target) && hpa.owner.as_ref() != Some(&scaler.object.uid));
    match rival {
        Some(rival) if manages_hpa(scaler) => {
            let remedy = "delete it, or set hpa: None and add Foresail's metric to it";
            findings.fault(
                "HPA",
                format!("{} scales {} too, so Foresail does not", rival.key.name, target.name),
                remedy,
            );
        }
        None if scaler.settings.mode == Mode::Active && !manages_hpa(scaler) => {
            findings.warn(
                "HPA",
                format!("nothing scales {}", target.name),
                "add an HPA or a ScaledObject, or set hpa: Managed",
            );
        }
        _ => findings.ok("HPA", "there is no rival"),
    }
    keda_fallback(scaler, pool, findings).await;
    // Reserved capacity is full at its maxReplicas; any other, when the scheduler says so.
    let full_at = match pool.capacity_type {
        CapacityType::Reserved => Some(pool.max_replicas),
        _ => (count(ReplicaState::Unschedulable) > 0).then_some(size),
    };
    if let Some(full_at) = full_at.filter(|_| target.kind == "Deployment") {
        rollout(scaler, &target.name, full_at, findings).await;
    }
    Some(ready)
}

async fn keda_fallback(scaler: &LiveScaler, pool: &Pool, findings: &mut Findings) {
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("keda.sh", "v1alpha1", "ScaledObject"));
    let api = Api::<DynamicObject>::namespaced_with(scaler.client.clone(), &scaler.object.key.namespace, &kind);
    let listed = call(api.list(&ListParams::default())).await;
    if listed.as_ref().is_err_and(|error| error.is(404)) {
        return;
    }
    for object in findings.read("KEDA", listed).into_iter().flatten() {
        let (name, spec) = (object.metadata.name.unwrap_or_default(), &object.data["spec"]);
        if spec["scaleTargetRef"]["name"] != *pool.target.name {
            continue;
        }
        let keeps_size =
            matches!(spec["fallback"]["behavior"].as_str(), Some("currentReplicas" | "currentReplicasIfHigher"));
        match spec["fallback"]["replicas"]
            .as_u64()
            .filter(|replicas| !keeps_size && *replicas < pool.max_replicas.into())
        {
            Some(replicas) => findings.fault(
                "KEDA",
                format!("ScaledObject {name} shrinks the fleet to {replicas} when a trigger fails"),
                "set fallback.behavior: currentReplicasIfHigher, or remove the fallback",
            ),
            None => findings.ok("KEDA", format!("ScaledObject {name} has no fallback that shrinks the fleet")),
        }
    }
}

async fn rollout(scaler: &LiveScaler, name: &str, full_at: u32, findings: &mut Findings) {
    let api = Api::<Deployment>::namespaced(scaler.client.clone(), &scaler.object.key.namespace);
    let Some(deployment) = findings.read("rollout", call(api.get(name)).await) else { return };
    let Some(rolling) = deployment.spec.and_then(|spec| spec.strategy?.rolling_update) else { return };
    // Kubernetes rounds this percentage down.
    let is_none = |limit: Option<IntOrString>| match limit {
        Some(IntOrString::String(percent)) => {
            percent.trim_end_matches('%').parse().is_ok_and(|it: u32| it.saturating_mul(full_at) < 100)
        }
        Some(IntOrString::Int(count)) => count == 0,
        None => false,
    };
    let surges = !matches!(rolling.max_surge, Some(IntOrString::Int(0)));
    if surges && is_none(rolling.max_unavailable) {
        findings.fault(
            "rollout",
            format!("with all {full_at} places taken, a rollout of {name} waits for ever for a GPU to surge onto"),
            "set strategy.rollingUpdate to {maxSurge: 0, maxUnavailable: 1}",
        );
    } else {
        findings.ok("rollout", format!("{name} can roll out when full"));
    }
}

async fn queries(
    scaler: &LiveScaler,
    prometheus: &Prometheus,
    ready: usize,
    findings: &mut Findings,
) -> anyhow::Result<()> {
    let (lineage, now) = (scaler.lineage().await?, Timestamp::now());
    let reading = read_live(prometheus, &[&lineage.source], now, QUERY_DEADLINE, QUERY_DEADLINE).await.remove(0);
    let scrape = "check metrics.engine, and that Prometheus scrapes the pods and gives them namespace and pod labels";
    if let Some(problem) = &reading.problem {
        findings.fault("queries", problem, if problem.starts_with("spec.") { "correct that query" } else { scrape });
    } else if reading.summed_over_pods && reading.pods.len() < ready {
        findings.fault("queries", format!("only {} of {ready} ready replicas report", reading.pods.len()), scrape);
    }
    for (signal, value, without) in [
        ("arrivals", reading.arrivals_per_second, "nothing can be forecast"),
        ("waiting", reading.waiting, "a backlog orders nothing"),
        ("running", reading.running, "a replica cannot be measured"),
        ("late", reading.late_per_second, "lateness is judged from the queue"),
    ] {
        match value {
            Some(value) if value >= 0.0 && value.is_finite() => findings.ok(signal, number(value)),
            Some(value) => {
                findings.fault(signal, value.to_string(), "correct the query or the metric; this value is rejected");
            }
            None => findings.warn(
                signal,
                format!("unknown, so {without}"),
                "scrape the engine's metric, or give metrics.queries",
            ),
        }
    }
    let wanted = scaler.settings.forecast.history;
    match lineage.read(prometheus, now - wanted..now).await.map(|series| MINUTE * series.known() as i32) {
        Ok(known) => {
            let finding = format!("{} of {}", format_duration(known), format_duration(wanted));
            if known * 10 >= wanted * 9 {
                findings.ok("history", finding);
            } else {
                findings.warn("history", finding, "wait for it to grow, or raise Prometheus's retention");
            }
        }
        Err(error) => {
            findings.fault(
                "history",
                error.to_string(),
                "check Prometheus's query limits, or shorten forecast.history",
            );
        }
    }
    Ok(())
}
