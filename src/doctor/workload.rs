//! One workload of a scaler, and whatever else scales it.

use jiff::Timestamp;
use k8s_openapi::{api::apps::v1::Deployment, apimachinery::pkg::util::intstr::IntOrString};
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams},
};

use super::{Findings, scaler::Subject};
use crate::{
    cluster::{Hpa, Pods, Replica, ReplicaState, Targets, call},
    control::{FIRST_SCRAPES, find_replicas},
    observe::PodNames,
    spec::{CapacityType, Mode, Pool},
    units::Replicas,
};

pub(super) struct Workload {
    pub ready: u32,
    /// Ready for long enough to have been scraped.
    pub due_to_report: u32,
    /// Asked for, not ready and not failing.
    pub on_their_way: u32,
    pub newest_pod: Option<String>,
    pub pod_names: Option<PodNames>,
}

/// `hpas` are all that scale any of the scaler's workloads. `None` if the workload cannot be read.
pub(super) async fn examine(
    scaler: &Subject<'_>,
    pool: &Pool,
    hpas: &[Hpa],
    findings: &mut Findings,
) -> Option<Workload> {
    let (client, namespace, target) = (scaler.client, &scaler.object.key.namespace, &pool.target);
    let scale = match Targets::new(client.clone()).scale(namespace, target).await {
        Ok(scale) => scale,
        Err(error) => {
            findings.fault("workload", error.to_string(), "correct scaleTargetRef, or create the workload");
            return None;
        }
    };
    let pods = findings.read("workload", Pods(client.clone()).list(namespace).await)?;
    let (replicas, pod_names) = find_replicas(target, &scale, &pods);
    let count = |state| replicas.iter().filter(|replica| replica.state() == state).count() as u32;
    let (ready, size) = (count(ReplicaState::Ready), scale.fleet.asked);
    findings
        .ok("workload", format!("{} {} has {ready} of {} ready", target.kind, target.name, Replicas(size).in_words()));

    hpa(scaler, pool, hpas, findings);
    keda_fallback(scaler, pool, findings).await;
    let newest = replicas.iter().max_by_key(|replica| replica.created());
    // Reserved capacity is full at its maxReplicas; any other, when the scheduler says so.
    let full_at = match pool.capacity_type {
        CapacityType::Reserved => Some(pool.max_replicas),
        _ => (count(ReplicaState::Unschedulable) > 0).then_some(size),
    };
    if let Some(full_at) = full_at.filter(|_| target.kind == "Deployment") {
        rollout(scaler, &target.name, full_at, findings).await;
    }
    let ready_since =
        replicas.iter().filter(|replica| replica.state() == ReplicaState::Ready).map(Replica::ready_since);
    let due_to_report = ready_since.filter(|since| *since < Some(Timestamp::now() - FIRST_SCRAPES)).count() as u32;
    Some(Workload {
        ready,
        due_to_report,
        on_their_way: size.saturating_sub(ready + count(ReplicaState::Failing)),
        newest_pod: newest.map(|replica| replica.name().to_owned()),
        pod_names,
    })
}

fn hpa(scaler: &Subject<'_>, pool: &Pool, hpas: &[Hpa], findings: &mut Findings) {
    let (settings, name) = (scaler.settings, &pool.target.name);
    let rival = Hpa::rivals(scaler.object, hpas.iter()).into_iter().find(|hpa| hpa.scales(&pool.target));
    match rival {
        Some(rival) if settings.manages_hpa() => {
            let remedy = "delete it, or set hpa: None and add Foresail's metric to it";
            findings.fault("HPA", format!("{} scales {name} too, so Foresail does not", rival.key.name), remedy);
        }
        None if settings.mode == Mode::Active && !settings.manages_hpa() => {
            findings.warn("HPA", format!("nothing scales {name}"), "add an HPA or a ScaledObject, or set hpa: Managed");
        }
        _ => match hpas.iter().filter(|hpa| hpa.scales(&pool.target)).find_map(|hpa| hpa.why_stopped(Timestamp::now()))
        {
            Some((cause, remedy)) if settings.mode == Mode::Active => findings.fault("HPA", cause, remedy),
            _ => findings.ok("HPA", "there is no rival"),
        },
    }
}

async fn keda_fallback(scaler: &Subject<'_>, pool: &Pool, findings: &mut Findings) {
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

async fn rollout(scaler: &Subject<'_>, name: &str, full_at: u32, findings: &mut Findings) {
    let api = Api::<Deployment>::namespaced(scaler.client.clone(), &scaler.object.key.namespace);
    let Some(deployment) = findings.read("rollout", call(api.get(name)).await) else { return };
    let Some(rolling) = deployment.spec.and_then(|spec| spec.strategy?.rolling_update) else { return };
    // Kubernetes rounds this percentage down.
    let is_none = |limit: Option<IntOrString>| match limit {
        Some(IntOrString::String(percent)) => {
            percent.trim_end_matches('%').parse().is_ok_and(|percent: u32| percent.saturating_mul(full_at) < 100)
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
