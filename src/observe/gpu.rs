//! Each pod's GPUs, from Foresail's agent or from dcgm-exporter, in one query.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

use super::{LabelNames, Prometheus, QueryError, Trace, promql::tag, terms::TERM_LABEL, union::Union};
use crate::{
    measure::{GpuReading, replica_health},
    units::Gpus,
};

/// Each `$` stands for the matchers of the cluster.
const SIGNALS: [(&str, &str); 9] = [
    ("health", "foresail_gpu_health{$}"),
    // MIG instances have only the profiling metric, and report 0 for the other.
    (
        "busy",
        r#"foresail_gpu_utilization_ratio{$} or DCGM_FI_PROF_GR_ENGINE_ACTIVE{$} or DCGM_FI_DEV_GPU_UTIL{$GPU_I_ID=""} / 100"#,
    ),
    ("watts", "foresail_gpu_power_watts{$} or DCGM_FI_DEV_POWER_USAGE{$}"),
    // The gauge keeps its last code for ever, and starts a new series with each pod. A GPU has none until its first
    // error, so another of its series tells whether it was watched before.
    (
        "xid",
        "DCGM_FI_DEV_XID_ERRORS{$} and on(UUID) \
         (max by(UUID) (DCGM_FI_DEV_XID_ERRORS{$}) != (max by(UUID) (DCGM_FI_DEV_XID_ERRORS{$} offset 10m) \
         or 0 * max by(UUID) (DCGM_FI_DEV_POWER_USAGE{$} offset 10m)))",
    ),
    ("ecc", "increase(DCGM_FI_DEV_ECC_DBE_VOL_TOTAL{$}[10m]) > 0"),
    ("rows", "increase(DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS{$}[10m]) > 0"),
    ("remap", "DCGM_FI_DEV_ROW_REMAP_FAILURE{$} > 0"),
    ("throttled", "rate(DCGM_FI_DEV_THERMAL_VIOLATION{$}[3m]) / 1e9 > 0"),
    (
        "clock",
        "DCGM_FI_DEV_SM_CLOCK{$} / max_over_time(DCGM_FI_DEV_SM_CLOCK{$}[1h]) and DCGM_FI_DEV_THERMAL_VIOLATION{$}",
    ),
];

/// What is known of one pod's GPUs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodGpus {
    /// How many it was seen to hold.
    pub count: Gpus,
    /// That of the worst, from 0 to 1.
    pub health: f64,
    /// The sum of their utilisation.
    pub busy: Option<Gpus>,
    pub watts: Option<f64>,
    pub model: Option<String>,
}

/// By namespace and pod.
pub type GpusByPod = HashMap<(String, String), PodGpus>;

/// A GPU's UUID, and the number of its MIG instance if it is one.
type GpuId<'a> = (&'a str, &'a str);

pub async fn read_gpus(prometheus: &Prometheus, at: Timestamp) -> Result<GpusByPod, QueryError> {
    let owners = owner_labels(&prometheus.label_names);
    let kept = owners.iter().flatten().copied().chain(["uuid", "UUID", "GPU_I_ID", "model", "modelName"]);
    let kept = Vec::from_iter(kept.collect::<std::collections::BTreeSet<_>>()).join(",");
    let parts = SIGNALS.map(|(name, series)| {
        let series = series.replace('$', &prometheus.label_names.in_cluster());
        tag(name, &format!("max by({kept}) ({series})"))
    });
    let reply = Union::from_iter(parts).instant(prometheus, at).await?;

    // By the GPU's own id, so that one which both the agent and DCGM report counts once.
    let mut pods = HashMap::<_, BTreeMap<_, Vec<&Trace>>>::new();
    for trace in &reply.traces {
        if let Some([namespace, pod]) =
            owners.iter().map(|labels| labels.map(|name| trace.label(name))).find(|[_, pod]| !pod.is_empty())
        {
            let gpu = (trace.label("uuid").max(trace.label("UUID")), trace.label("GPU_I_ID"));
            pods.entry((namespace.to_owned(), pod.to_owned())).or_default().entry(gpu).or_default().push(trace);
        }
    }
    let mut holders = HashMap::<GpuId, f64>::new();
    for gpu in pods.values().flat_map(BTreeMap::keys) {
        *holders.entry(*gpu).or_default() += 1.0;
    }
    Ok(pods.into_iter().map(|(pod, gpus)| (pod, summarise(&gpus, &holders))).collect())
}

/// The labels that may name a GPU's pod, most trusted first: unless the scrape honours labels, plain
/// `pod` is the exporter itself.
fn owner_labels(names: &LabelNames) -> [[&str; 2]; 4] {
    [
        ["workload_namespace", "workload_pod"],
        ["exported_namespace", "exported_pod"],
        ["pod_namespace", "pod_name"],
        [&names.namespace, &names.pod],
    ]
}

/// Time-sliced pods share a GPU, so each gets an equal part of its use among its `holders`.
fn summarise(gpus: &BTreeMap<GpuId, Vec<&Trace>>, holders: &HashMap<GpuId, f64>) -> PodGpus {
    let read = |gpu: &[&Trace], signal: &str| {
        let values = gpu.iter().filter(|trace| trace.label(TERM_LABEL) == signal).filter_map(|trace| trace.last());
        values.filter(|value| value.is_finite() && *value >= 0.0).reduce(f64::max)
    };
    let health = |gpu: &Vec<&Trace>| {
        let reading = GpuReading {
            lost: false,
            recent_xid: read(gpu, "xid").map(|code| code as u64),
            new_uncorrectable_errors: read(gpu, "ecc").or(read(gpu, "rows")).is_some(),
            row_remap_failed: read(gpu, "remap").is_some(),
            throttled_share: read(gpu, "throttled"),
            clock_share: read(gpu, "clock"),
        };
        reading.health().min(read(gpu, "health").unwrap_or(1.0))
    };
    let sharers = |id: &GpuId| if id.0.is_empty() { 1.0 } else { holders[id] };
    let sum = |signal, most: f64| {
        let own_part =
            |(id, gpu): (&GpuId, &Vec<&Trace>)| Some(read(gpu, signal).filter(|value| *value <= most)? / sharers(id));
        gpus.iter().filter_map(own_part).reduce(|a, b| a + b)
    };
    let mut models = gpus.values().flatten().flat_map(|trace| [trace.label("model"), trace.label("modelName")]);
    PodGpus {
        count: gpus.keys().map(|id| Gpus(sharers(id).recip())).sum(),
        health: replica_health(gpus.values().map(health)),
        busy: sum("busy", 1.0).map(Gpus),
        watts: sum("watts", 10_000.0),
        model: models.find(|model| !model.is_empty()).map(str::to_owned),
    }
}
