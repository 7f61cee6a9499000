//! `history`, on the real control plane and the real Prometheus.

use foresail::internal::{files::DemandOptions, units::Sample};
use serde_json::{Value, json};

use super::reading::read_with;
use crate::{
    command::{failure, stdout},
    rig::{NAMESPACE, Rig, Samples, history, now},
};

#[test]
fn an_export_reads_back_with_its_saturated_minutes_marked() {
    let rig = Rig::start();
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
        series("vllm:prompt_tokens_total", &|second| 5.0 * 300.0 * (second - end + 5000) as f64),
        series("vllm:generation_tokens_total", &|second| 5.0 * 20.0 * (second - end + 5000) as f64),
    ]);
    rig.prometheus.write(&history("plain", end - 1800..end + 60, |_| 5.0));
    for name in ["llama", "plain", "idle"] {
        rig.cluster.add_scaler(name, &json!({}));
    }
    let export = |name: &str| {
        let mut command = rig.cluster.foresail();
        command.args(["history", name, "-n", NAMESPACE, "--since", "1h", "--until", &end.to_string()]);
        command.args(["--prometheus-url", &rig.prometheus.url()]);
        command
    };

    let csv = stdout(&mut export("llama"));
    assert!(csv.starts_with("timestamp,requests,saturated,input_tokens,output_tokens\n"));
    assert!(csv.lines().nth(10).unwrap().ends_with(",300,false,90000,6000"), "{csv}");
    let series = read_with(&csv, &DemandOptions::default()).unwrap().series;
    assert_eq!((series.end().as_second(), series.known()), (end, 60));
    assert_eq!([series.sample(10), series.sample(45)], [Sample::Measured(5.0), Sample::AtLeast(5.0)], "{csv}");

    assert!(stdout(&mut export("plain")).starts_with("timestamp,requests,saturated\n"));
    let json: Value = serde_json::from_str(&stdout(export("llama").args(["--output", "json"]))).unwrap();
    assert_eq!(json["minutes"][10]["output_tokens"], 6000.0);

    assert!(failure(&mut export("idle"), 1).contains("Prometheus has no demand for serving/idle"));
}
