//! `foresail agent` through the real nvml-wrapper and the real gRPC client.

use foresail::internal::gpu::pod_resources::{ClaimResource, ContainerResources, DynamicResource};
use serde_json::{Value, json};

use super::node::GpuNode;
use crate::command::{failure, stdout};

const LLAMA: &str = r#"gpu="0",uuid="GPU-0",model="NVIDIA H100",workload_namespace="serving",workload_pod="llama-0""#;

fn gpus(node: &GpuNode) -> Value {
    let reading: Value = serde_json::from_str(&stdout(node.command().args(["--once", "--output", "json"]))).unwrap();
    reading["gpus"].clone()
}

fn serving_llama() -> GpuNode {
    let node = GpuNode::new(1);
    node.assign("serving", "llama-0", "GPU-0");
    node
}

fn health(value: &str) -> String {
    format!("foresail_gpu_health{{{LLAMA}}} {value}\n")
}

#[test]
fn once_gives_every_value_in_base_units_with_the_pod() {
    let node = serving_llama();
    let gpu = &gpus(&node)[0];
    let expected = json!({
        "model": "NVIDIA H100", "health": 1.0, "utilization": 0.8, "memoryTotalBytes": 80_u64 << 30,
        "memoryUsedBytes": 64_u64 << 30, "powerWatts": 512.5, "smClockHertz": 1.98e9, "memoryClockHertz": 2.619e9,
        "throttleReasons": ["power_cap"], "correctableEccErrors": 2, "correctableRemappedRows": 1,
        "rowRemapFailed": false, "pods": [{"namespace": "serving", "pod": "llama-0"}], "unread": {},
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&gpu[key], value, "{key}");
    }
    let text = stdout(node.command().arg("--once"));
    assert!(text.contains("64.0/80.0") && text.contains("serving/llama-0"), "{text}");
}

#[test]
fn pods_are_found_by_every_kind_of_device_id() {
    let node = GpuNode::new(5);
    node.script(
        "1.mig_slots 7; 1.utilization !3; 1.memory !4; 202.uuid MIG-a; 202.memory 10; 205.uuid MIG-b; 205.memory 20",
    );
    let ids = [("a", "GPU-0::1"), ("b", "GPU-0::2"), ("c", "MIG-b"), ("d", "nvidia2/gi1"), ("e", "MIG-GPU-3/1/0")];
    for (pod, id) in ids.into_iter().chain([("network", "0000:3b:00.1")]) {
        node.assign("serving", pod, id);
    }
    let claim = ClaimResource { driver_name: "gpu.nvidia.com".into(), device_name: "gpu-4".into() };
    let dynamic_resources = vec![DynamicResource { claim_resources: vec![claim] }];
    node.add_pod("serving", "f", ContainerResources { dynamic_resources, ..ContainerResources::default() });

    let gpus = gpus(&node);
    let pods = |gpu: &Value| gpu["pods"].as_array().unwrap().iter().map(|it| it["pod"].as_str().unwrap()).collect();
    assert_eq!(gpus.as_array().unwrap().iter().map(pods).collect::<Vec<String>>(), ["ab", "c", "d", "e", "f"]);
    let partitioned = &gpus[1];
    assert_eq!((&partitioned["utilization"], &partitioned["health"]), (&Value::Null, &json!(1.0)));
    assert_eq!(partitioned["memoryTotalBytes"], 30);
}

#[test]
fn once_fails_plainly_without_a_driver_and_only_remarks_on_a_missing_kubelet() {
    let mut node = GpuNode::new(1);
    node.stop_kubelet();
    assert!(stdout(node.command().arg("--once")).contains("Pods are unknown"));
    node.script("init !9");
    assert!(failure(node.command().arg("--once"), 1).contains("driver is not loaded"));
    node.remove_driver();
    assert!(failure(node.command().arg("--once"), 1).contains("is the NVIDIA driver installed"));
}

#[test]
fn heat_lowers_health_to_the_clock_and_it_recovers() {
    let node = serving_llama();
    node.script("0.throttle 0x48; 0.clock 990");
    let agent = node.start_agent();
    let page = agent.metrics_with(&health("0.5"));
    assert!(page.contains(&format!("foresail_gpu_throttled{{{LLAMA},reason=\"hardware_thermal\"}} 1")), "{page}");
    node.script("0.throttle 0x1; 0.clock 210");
    agent.metrics_with(&health("1.0"));
}

#[test]
fn an_applications_xid_is_counted_and_only_a_hardware_one_lowers_health() {
    let node = serving_llama();
    node.script("0.xid0 31; 0.xid1 31");
    let agent = node.start_agent();
    let page = agent.metrics_with(&format!("foresail_gpu_xid_errors_total{{{LLAMA},xid=\"31\"}} 2"));
    assert!(page.contains(&health("1.0")), "{page}");
    node.script("0.xid2 48");
    agent.metrics_with(&health("0.25"));
}

#[test]
fn an_old_memory_error_is_forgiven_and_a_new_one_is_not() {
    let node = serving_llama();
    node.script("0.uncorrected 3; 0.events !3");
    let agent = node.start_agent();
    agent.metrics_with(&health("1.0"));
    node.script("0.uncorrected 4");
    agent.metrics_with(&health("0.25"));
}

#[test]
fn a_gpu_that_stops_answering_is_unknown_and_a_lost_one_keeps_its_pod() {
    let mut node = serving_llama();
    let agent = node.start_agent();
    agent.metrics_with(&health("1.0"));
    node.script("0.all !999");
    node.stop_kubelet();
    agent.metrics_with("foresail_gpu_agent_up{source=\"kubelet\"} 0");
    let page = agent.metrics_with("# TYPE foresail_gpu_health gauge\n#");
    assert!(page.contains(&format!("foresail_gpu_lost{{{LLAMA}}} 0")), "{page}");
    node.script("0.all !15");
    agent.metrics_with(&health("0.0"));
}

#[test]
fn the_agent_waits_for_a_driver_and_outlives_its_failure() {
    let node = serving_llama();
    node.script("init !9");
    let agent = node.start_agent();
    assert!(!agent.metrics_with("foresail_gpu_agent_up{source=\"kubelet\"} 1").contains("GPU-0"));
    node.script("init 0");
    agent.metrics_with(&health("1.0"));
    node.script("count !999");
    assert!(!agent.metrics_with("foresail_gpu_agent_up{source=\"nvml\"} 0").contains("GPU-0"));
    node.script("count 1");
    agent.metrics_with(&health("1.0"));
}
