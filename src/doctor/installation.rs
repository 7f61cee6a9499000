//! What every scaler depends on.

use jiff::Timestamp;
use k8s_openapi::api::{
    authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
    coordination::v1::Lease,
};
use kube::{Api, Client, api::PostParams};

use super::Findings;
use crate::{
    cluster::{Budgets, ClusterError, Key, LEASE, MetricsApi, ScalerObject, Scalers, call, find_metrics_api},
    control::is_fault,
    observe::Prometheus,
};

/// Group, resource and verbs, in every namespace.
const RIGHTS: [(&str, &str, &[&str]); 7] = [
    ("foresail.dev", "predictivescalers", &["list", "watch"]),
    ("foresail.dev", "predictivescalers/status", &["update"]),
    ("autoscaling", "horizontalpodautoscalers", &["list", "watch", "create", "patch", "delete"]),
    ("apps", "deployments/scale", &["get", "patch"]),
    ("", "pods", &["list", "watch"]),
    ("", "nodes", &["list", "watch"]),
    ("events.k8s.io", "events", &["create"]),
];

/// `account` is the one that `serve` runs as.
pub async fn examine_installation(client: &Client, account: &Key, prometheus: Option<&Prometheus>) -> Findings {
    let mut findings = Findings::default();
    let scalers = list_scalers(client, &mut findings).await;
    let needs_api = |scaler: &ScalerObject| scaler.settings.as_ref().is_ok_and(|settings| settings.manages_hpa());
    let api = metrics_api(client, scalers.iter().any(needs_api), &mut findings).await;
    rights(client, account, api == MetricsApi::Foresail, &mut findings).await;
    lease(client, &account.namespace, &mut findings).await;
    budgets(client, account, &mut findings).await;
    if let Some(prometheus) = prometheus {
        match prometheus.instant("1", Timestamp::now()).await {
            Ok(_) => findings.ok("Prometheus", "it answers"),
            Err(error) => {
                findings.fault("Prometheus", error.to_string(), "check the URL, its path prefix and the credentials");
            }
        }
    }
    for scaler in &scalers {
        if let Some(fault) = scaler.status.conditions.iter().find(|condition| is_fault(condition)) {
            let remedy = format!("foresail doctor {} -n {}", scaler.key.name, scaler.key.namespace);
            findings.warn("scaler", format!("{}: {}", scaler.key, fault.reason), remedy);
        }
    }
    findings
}

async fn list_scalers(client: &Client, findings: &mut Findings) -> Vec<ScalerObject> {
    let listed = Scalers(client.clone()).list(None).await;
    if listed.as_ref().is_err_and(|error| error.is(404)) {
        let remedy = "install the chart, or `foresail crd | kubectl apply --server-side -f -`";
        findings.fault("CRD", "it is not installed", remedy);
        return Vec::new();
    }
    let Some(scalers) = findings.read("CRD", listed) else { return Vec::new() };
    findings.ok("CRD", format!("{} scaler{}", scalers.len(), if scalers.len() == 1 { "" } else { "s" }));
    scalers
}

/// `serve` takes a budget that it may not read for none, so that an installation from before there were any works.
async fn budgets(client: &Client, account: &Key, findings: &mut Findings) {
    let Ok(budgets) = Budgets(client.clone()).list().await else { return };
    for budget in budgets {
        let name = &budget.name;
        if budget.status.observed_generation != Some(budget.generation) {
            let remedy = format!(
                "apply the chart's roles again: {account} must list and watch gpubudgets, and update their status"
            );
            findings.fault("budget", format!("`serve` has not acted on the present spec of {name}"), remedy);
        } else if let Some(unmet) = budget.status.conditions.iter().find(|condition| !condition.holds()) {
            findings.warn("budget", format!("{name}: {}", unmet.reason), &unmet.message);
        } else {
            findings.ok(
                "budget",
                format!("{name} has granted {} of its {} GPUs", budget.status.granted_gpus, budget.spec.gpus),
            );
        }
    }
}

pub(super) async fn metrics_api(client: &Client, needed: bool, findings: &mut Findings) -> MetricsApi {
    const CHECK: &str = "APIService";
    let api = find_metrics_api(client).await;
    let through_keda = "set grpc.enabled=true in the chart and hpa: None in the scaler, and add a KEDA trigger";
    match (&api, needed) {
        (MetricsApi::Foresail, _) => findings.ok(CHECK, "Foresail serves the external metrics API"),
        (MetricsApi::OtherAdapter, true) => findings.fault(CHECK, "another adapter serves the external metrics API", through_keda),
        (MetricsApi::OtherAdapter, false) => findings.ok(CHECK, "another adapter serves it, and no scaler needs it"),
        (MetricsApi::NotRegistered, true) => findings.fault(CHECK, "there is none", "set apiService.create=true in the chart"),
        (MetricsApi::NotRegistered, false) => findings.ok(CHECK, "there is none, and no scaler needs it"),
        (MetricsApi::Unavailable(why), _) => findings.fault(
            CHECK,
            format!("it does not answer, which also blocks deleting namespaces: {why}"),
            "see `kubectl describe apiservice v1beta1.external.metrics.k8s.io`: check its pods and caBundle, and that the \
             API server may reach their port; delete it if its adapter is gone",
        ),
    }
    api
}

async fn rights(client: &Client, account: &Key, serves_metrics: bool, findings: &mut Findings) {
    let everywhere = RIGHTS
        .iter()
        .flat_map(|(group, resource, verbs)| verbs.iter().map(move |verb| (*group, *resource, *verb, None)));
    let lease = Key::new(&account.namespace, LEASE);
    let mut wanted: Vec<_> = everywhere.collect();
    wanted.extend(["get", "update"].map(|verb| ("coordination.k8s.io", "leases", verb, Some(&lease))));
    wanted.extend(serves_metrics.then_some(("authorization.k8s.io", "subjectaccessreviews", "create", None)));
    let mut lacking = Vec::new();
    for (group, resource, verb, object) in wanted {
        let (name, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let attributes = ResourceAttributes {
            group: Some(group.into()),
            resource: Some(name.into()),
            subresource: Some(subresource.into()),
            verb: Some(verb.into()),
            namespace: object.map(|key| key.namespace.clone()),
            name: object.map(|key| key.name.clone()),
            ..ResourceAttributes::default()
        };
        let Some(allowed) = findings.read("RBAC", may(client, account, attributes).await) else { return };
        lacking.extend((!allowed).then(|| format!("{verb} {resource}")));
    }
    if lacking.is_empty() {
        findings.ok("RBAC", format!("{account} has the rights that it needs"));
    } else {
        let remedy = "apply the chart's roles again, or name the right account with --service-account";
        findings.fault("RBAC", format!("{account} may not {}", lacking.join(", ")), remedy);
    }
}

async fn may(client: &Client, account: &Key, attributes: ResourceAttributes) -> Result<bool, ClusterError> {
    let Key { namespace, name } = account;
    let spec = SubjectAccessReviewSpec {
        user: Some(format!("system:serviceaccount:{namespace}:{name}")),
        groups: Some(vec!["system:serviceaccounts".into(), format!("system:serviceaccounts:{namespace}")]),
        resource_attributes: Some(attributes),
        ..SubjectAccessReviewSpec::default()
    };
    let (api, review) = (Api::all(client.clone()), SubjectAccessReview { spec, ..SubjectAccessReview::default() });
    Ok(call(api.create(&PostParams::default(), &review)).await?.status.is_some_and(|status| status.allowed))
}

async fn lease(client: &Client, namespace: &str, findings: &mut Findings) {
    let Some(lease) =
        findings.read("Lease", call(Api::<Lease>::namespaced(client.clone(), namespace).get_opt(LEASE)).await)
    else {
        return;
    };
    let spec = lease.and_then(|lease| lease.spec).unwrap_or_default();
    let recent = spec.renew_time.is_some_and(|time| Timestamp::now().duration_since(time.0).as_secs() < 60);
    match spec.holder_identity.filter(|_| recent) {
        Some(holder) => findings.ok("Lease", format!("{holder} is deciding")),
        None => findings.fault(
            "Lease",
            format!("nobody has renewed {namespace}/{LEASE} in the last minute, so nothing is deciding"),
            format!("see `kubectl logs -n {namespace} -l app.kubernetes.io/name=foresail`"),
        ),
    }
}
