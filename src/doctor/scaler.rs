//! One scaler: its status first, then its workloads, then its readings.

use std::sync::Arc;

use jiff::Timestamp;
use kube::Client;

use super::{Findings, drain, installation, readings, workload};
use crate::{
    cluster::{Hpa, Hpas, ScalerObject},
    control::{StatedLateness, is_fault},
    observe::Prometheus,
    spec::{Controls, Engine, Settings, When},
};

/// A scaler whose spec is valid.
pub(super) struct Subject<'a> {
    pub client: &'a Client,
    pub object: &'a ScalerObject,
    pub settings: &'a Settings,
}

pub async fn examine_scaler(client: &Client, object: &ScalerObject, prometheus: Option<&Prometheus>) -> Findings {
    let mut findings = Findings::default();
    let whole = match &object.settings {
        Ok(settings) => Subject { client, object, settings },
        Err(error) => {
            findings.fault("spec", error.to_string(), format!("correct {}", error.field));
            return findings;
        }
    };
    status(&whole, &mut findings);
    lateness(&whole, &mut findings);
    schedules(&whole, &mut findings);
    installation::metrics_api(client, whole.settings.manages_hpa(), &mut findings).await;
    for (part, settings) in Arc::new(object.clone()).parts().iter().zip(whole.settings.of_each_role()) {
        if let Some(role) = settings.role_name() {
            findings.ok("role", format!("the checks that follow are of {role}"));
        }
        examine_workloads(&Subject { client, object: part, settings }, prometheus, &mut findings).await;
    }
    findings
}

async fn examine_workloads(scaler: &Subject<'_>, prometheus: Option<&Prometheus>, findings: &mut Findings) {
    let hpas = hpas_of(scaler, findings).await;
    let mut workloads = Vec::new();
    for pool in &scaler.settings.pools {
        workloads.extend(workload::examine(scaler, pool, &hpas, findings).await);
    }
    let mut engine = scaler.settings.metrics.engine.unwrap_or_default();
    match prometheus {
        None => findings.warn("queries", "not checked", "give --prometheus-url"),
        Some(prometheus) if workloads.len() == scaler.settings.pools.len() => {
            engine = readings::examine(scaler, &workloads, prometheus, findings).await;
        }
        Some(_) => {}
    }
    if engine == Engine::Vllm {
        for pod in workloads.iter().filter_map(|workload| workload.newest_pod.as_ref()) {
            drain::examine(scaler, pod, findings).await;
        }
    }
}

async fn hpas_of(scaler: &Subject<'_>, findings: &mut Findings) -> Vec<Hpa> {
    let listed = Hpas::new(scaler.client.clone()).list(&scaler.object.key.namespace).await;
    let mut hpas = findings.read("HPA", listed).unwrap_or_default();
    hpas.retain(|hpa| scaler.settings.pools.iter().any(|pool| hpa.scales(&pool.target)));
    hpas
}

fn status(scaler: &Subject<'_>, findings: &mut Findings) {
    let status = &scaler.object.status;
    if status.observed_generation == Some(scaler.object.generation) {
        findings.ok("status", "it describes the present spec");
    } else {
        let remedy = "run `foresail doctor` to check the installation";
        findings.fault("status", "`serve` has not acted on the present spec", remedy);
    }
    for condition in status.conditions.iter().filter(|condition| !condition.holds()) {
        let finding = format!("{} is False: {}", condition.kind, condition.reason);
        if is_fault(condition) {
            findings.warn("condition", finding, &condition.message);
        } else {
            findings.ok("condition", format!("{finding}, which passes by itself"));
        }
    }
    if scaler.settings.controls != Controls::default() {
        let remedy = "remove the foresail.dev/ annotation when done";
        findings.warn("controls", "it is paused, pinned or kept from shrinking", remedy);
    }
}

fn lateness(scaler: &Subject<'_>, findings: &mut Findings) {
    let Some(lateness) = StatedLateness::of(&scaler.object.status) else {
        // Whether that will last is for the check of the readings to say.
        findings.ok("late", "unknown");
        return;
    };
    let finding = lateness.describe(scaler.settings, Timestamp::now());
    if lateness.misses_objective(scaler.settings) {
        findings.warn("late", finding, "see with `foresail report` when they were late, and what fell short");
    } else {
        findings.ok("late", finding);
    }
}

/// One that never fires is not refused, since that would stop a scaler which has been working.
fn schedules(scaler: &Subject<'_>, findings: &mut Findings) {
    for schedule in &scaler.settings.schedules {
        if matches!(&schedule.when, When::Recurring { cron, .. } if cron.next_after(Timestamp::now()).is_none()) {
            findings.warn("schedule", format!("{} never fires", schedule.name), "check its day and month");
        }
    }
}
