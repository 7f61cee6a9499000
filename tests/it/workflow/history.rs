//! `history`, on the real control plane and the real Prometheus.

use foresail::internal::{files::DemandOptions, units::Sample};
use serde_json::json;

use super::reading::read_with;
use crate::{
    command::{failure, stdout},
    rig::{NAMESPACE, Rig, Samples, now},
};

#[test]
fn an_export_reads_back_with_its_saturated_minutes_marked() {
    let Some(rig) = Rig::start() else { return };
    let end = now() / 60 * 60 - 600;
    let series = |metric, value: &dyn Fn(i64) -> f64| {
        let points = (end - 4200..end + 60).step_by(30).map(|second| (second, value(second)));
        Samples::new(metric, &[("namespace", NAMESPACE), ("pod", "llama-5d9c7b6f48-2pzvx")], points)
    };
    let queued = end - 1200..end - 600;
    rig.prometheus.write(&[
        series("vllm:request_success_total", &|second| 5.0 * (second - end + 5000) as f64),
        series("vllm:num_requests_running", &|_| 16.0),
        series("vllm:num_requests_waiting", &|second| if queued.contains(&second) { 40.0 } else { 0.0 }),
    ]);
    let export = |name: &str| {
        rig.cluster.add_scaler(name, &json!({}));
        let mut command = rig.cluster.foresail();
        command.args(["history", name, "-n", NAMESPACE, "--since", "1h", "--until", &end.to_string()]);
        command.args(["--prometheus-url", &rig.prometheus.url()]);
        command
    };

    let csv = stdout(&mut export("llama"));
    assert!(csv.starts_with("timestamp,requests,saturated\n"));
    let series = read_with(&csv, &DemandOptions::default()).unwrap().series;
    assert_eq!((series.end().as_second(), series.known()), (end, 60));
    assert_eq!([series.sample(10), series.sample(45)], [Sample::Measured(5.0), Sample::AtLeast(5.0)], "{csv}");

    assert!(failure(&mut export("idle"), 1).contains("Prometheus has no demand for serving/idle"));
}
