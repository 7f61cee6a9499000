//! A reading as Prometheus metrics. An unknown value has no series.

use std::fmt;

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, text},
    metrics::MetricType::{self, Counter, Gauge},
    registry::Registry,
};

use super::reading::{Gpu, Holder, NodeReading, THROTTLE_REASONS};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// A GPU's values in one family, each with the label that tells it from the others.
type Values = Vec<(Option<(&'static str, String)>, f64)>;

/// The name, the type, the help, and where the values come from.
type Family = (&'static str, MetricType, &'static str, fn(&Gpu) -> Values);

const FAMILIES: [Family; 16] = [
    ("health", Gauge, "The share of a healthy GPU's work that it is counted for", |it| one(it.health)),
    ("lost", Gauge, "1 once it has fallen off the bus", |it| flag(Some(it.lost))),
    ("utilization_ratio", Gauge, "The share of time in which a kernel ran", |it| one(it.utilization)),
    ("memory_used_bytes", Gauge, "Memory in use", |it| count(it.memory_used_bytes)),
    ("memory_total_bytes", Gauge, "Memory installed", |it| count(it.memory_total_bytes)),
    ("power_watts", Gauge, "Power drawn", |it| one(it.power_watts)),
    ("temperature_celsius", Gauge, "The die's temperature", |it| one(it.temperature_celsius.map(f64::from))),
    ("sm_clock_hertz", Gauge, "The SM clock", |it| one(it.sm_clock_hertz)),
    ("max_sm_clock_hertz", Gauge, "The highest SM clock", |it| one(it.max_sm_clock_hertz)),
    ("memory_clock_hertz", Gauge, "The memory clock", |it| one(it.memory_clock_hertz)),
    ("throttled", Gauge, "1 while this reason holds the clocks down", throttled),
    ("ecc_errors", Counter, "Memory errors since the driver loaded", |it| {
        by_kind(it.correctable_ecc_errors, it.uncorrectable_ecc_errors)
    }),
    ("remapped_rows", Gauge, "Memory rows replaced after errors", |it| {
        by_kind(it.correctable_remapped_rows, it.uncorrectable_remapped_rows)
    }),
    ("row_remap_pending", Gauge, "1 while a remap waits for a reset", |it| flag(it.row_remap_pending)),
    ("row_remap_failed", Gauge, "1 once a remap has failed", |it| flag(it.row_remap_failed)),
    ("xid_errors", Counter, "XID events since the agent started", |it| {
        it.xids.iter().map(|(code, count)| (Some(("xid", code.to_string())), *count as f64)).collect()
    }),
];

fn one(value: Option<f64>) -> Values {
    value.map(|value| (None, value)).into_iter().collect()
}

fn count(value: Option<u64>) -> Values {
    one(value.map(|it| it as f64))
}

fn flag(value: Option<bool>) -> Values {
    one(value.map(f64::from))
}

fn by_kind(correctable: Option<u64>, uncorrectable: Option<u64>) -> Values {
    let kinds = [("correctable", correctable), ("uncorrectable", uncorrectable)];
    kinds.into_iter().filter_map(|(kind, count)| Some((Some(("kind", kind.to_owned())), count? as f64))).collect()
}

fn throttled(gpu: &Gpu) -> Values {
    let Some(active) = &gpu.throttle_reasons else { return Vec::new() };
    let value = |name: &'static str| (Some(("reason", name.to_owned())), f64::from(active.contains(&name)));
    THROTTLE_REASONS.iter().map(|reason| value(reason.name)).collect()
}

pub fn render(reading: NodeReading) -> Result<String, fmt::Error> {
    let mut registry = Registry::with_prefix("foresail_gpu");
    registry.register_collector(Box::new(reading));
    let mut page = String::new();
    text::encode(&mut page, &registry).map(|()| page)
}

impl Collector for NodeReading {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let mut up = encoder.encode_descriptor("agent_up", "1 while this source answers", None, Gauge)?;
        for (source, problem) in [("nvml", &self.nvml_problem), ("kubelet", &self.kubelet_problem)] {
            up.encode_family(&[("source", source)])?.encode_gauge(&f64::from(problem.is_none()))?;
        }
        for (name, kind, help, values) in FAMILIES {
            let mut family = encoder.encode_descriptor(name, help, None, kind)?;
            for gpu in &self.gpus {
                encode_gpu(&mut family, kind, gpu, &values(gpu))?;
            }
        }
        Ok(())
    }
}

/// The pod's labels are not `namespace` and `pod`, which Prometheus gives to the agent's own pod.
fn encode_gpu(family: &mut MetricEncoder, kind: MetricType, gpu: &Gpu, values: &Values) -> fmt::Result {
    let nobody = [Holder::default()];
    for holder in if gpu.pods.is_empty() { &nobody[..] } else { &gpu.pods } {
        for (label, value) in values {
            let mut labels = vec![
                ("gpu", gpu.index.to_string()),
                ("uuid", gpu.identity.uuid.clone().unwrap_or_default()),
                ("model", gpu.identity.model.clone().unwrap_or_default()),
                ("workload_namespace", holder.namespace.clone()),
                ("workload_pod", holder.pod.clone()),
            ];
            labels.extend(label.clone());
            labels.retain(|(_, value)| !value.is_empty());
            let mut series = family.encode_family(&labels)?;
            match kind {
                Counter => series.encode_counter::<NoLabelSet, _, f64>(value, None)?,
                _ => series.encode_gauge(value)?,
            }
        }
    }
    Ok(())
}
