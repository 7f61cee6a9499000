//! Each router's series in the real Prometheus.

use std::time::Duration;

use foresail::internal::{
    observe::{LiveReading, PodNames, Source, read_history, read_live},
    spec::Settings,
};
use jiff::Timestamp;
use serde_json::json;

use super::presets::{Fleet, client};
use crate::rig::{Prometheus, block_on};

fn source(app: &str, router: &str) -> Source {
    let labels = if router == "istio" { json!({}) } else { json!({"for": app}) };
    let metrics = json!({"engine": "vllm", "router": {"type": router, "matchLabels": labels}});
    let spec = json!({"scaleTargetRef": {"kind": "Deployment", "name": app}, "maxReplicas": 8, "metrics": metrics});
    Source::new("serving", &Settings::from_json(&spec).unwrap(), vec![PodNames::of("Deployment", app, &[]).unwrap()])
}

#[test]
fn a_router_gives_demand_and_its_queue_with_or_without_replicas_and_its_silence_is_never_zero() {
    let (store, mut fleet) = (Prometheus::start(), Fleet::new());
    for (gateway, app) in [("gate-a", "llama"), ("gate-b", "llama"), ("gate-c", "asleep")] {
        let (standard, first) =
            ([("for", app), ("class", "standard")], [("for", app), ("class", "standard"), ("attempt", "first")]);
        fleet.counter(gateway, "foresail_gateway_arrivals_total", &first, 11.0);
        fleet.counter(gateway, "foresail_gateway_shed_total", &first, 1.0);
        fleet.waits(gateway, "foresail_gateway_wait_seconds", &first);
        fleet.gauge(gateway, "foresail_gateway_waiting", &standard, 3.0);
        fleet.gauge(gateway, "foresail_gateway_running", &standard, 4.0);
        fleet.gauge(gateway, "foresail_gateway_stored_due_requests", &standard[..1], 500.0);
        fleet.gauge(gateway, "foresail_gateway_stored_due_seconds", &standard[..1], 7200.0);
    }
    fleet.gauge("picker", "llm_d_epp_ready_endpoints", &[("for", "picked")], 0.0);
    for (outcome, rate) in [("Dispatched", 10.0), ("EvictedTTL", 2.0)] {
        fleet.counter(
            "picker",
            "llm_d_epp_flow_control_requests_total",
            &[("for", "picked"), ("outcome", outcome)],
            rate,
        );
    }
    fleet.waits(
        "picker",
        "llm_d_epp_flow_control_request_queue_duration_seconds",
        &[("for", "picked"), ("outcome", "Dispatched")],
    );
    fleet.gauge("picker", "llm_d_epp_flow_control_queue_size", &[("for", "picked")], 5.0);
    fleet.gauge("plain-picker", "llm_d_epp_ready_endpoints", &[("for", "uncontrolled")], 1.0);
    fleet.counter("front", "dynamo_frontend_requests_started_total", &[("for", "dynamo")], 7.0);
    for reporter in ["source", "destination"] {
        fleet.counter("meshed", "istio_requests_total", &[("reporter", reporter)], 6.0);
    }
    // Its engines count stored work too.
    for app in ["llama", "unrouted"] {
        fleet.counter(app, "vllm:request_success_total", &[], 50.0);
        fleet.gauge(app, "vllm:num_requests_waiting", &[], 1.0);
        fleet.gauge(app, "vllm:num_requests_running", &[], 30.0);
    }
    store.write(&fleet.series);

    let prometheus = client(&store.url());
    let (end, patience) = (Timestamp::from_second(fleet.end).unwrap(), Duration::from_mins(1));
    let read = |source: &Source| block_on(read_live(&prometheus, &[source], end, patience, patience)).remove(0);
    let figures = |reading: &LiveReading| {
        let traffic = reading.traffic;
        [traffic.arrivals_per_second, traffic.waiting, traffic.misses_per_second.queue_wait]
            .map(|it| it.map(f64::round))
    };
    for (app, router, arrivals, waiting, late) in [
        ("llama", "foresail", 22.0, 7.0, Some(4.0)),
        ("asleep", "foresail", 11.0, 3.0, Some(2.0)),
        ("picked", "llm-d", 12.0, 5.0, Some(3.0)),
        ("dynamo", "dynamo", 7.0, 0.0, None),
        ("meshed", "istio", 6.0, 0.0, None),
    ] {
        let (source, ten_minutes) = (source(app, router), end - Duration::from_mins(20)..end - Duration::from_mins(10));
        let reading = read(&source);
        assert_eq!((figures(&reading), &reading.problem), ([Some(arrivals), Some(waiting), late], &None), "{app}");
        let history = block_on(read_history(&prometheus, &source, ten_minutes)).unwrap().requests;
        assert_eq!((history.known(), history.mean().map(f64::round)), (10, Some(arrivals)), "{app}");
    }
    let llama = read(&source("llama", "foresail"));
    assert_eq!((llama.stored.unwrap().requests, llama.traffic.running), (500.0, Some(7.0)));
    for (app, router) in [("unrouted", "foresail"), ("uncontrolled", "llm-d")] {
        let reading = read(&source(app, router));
        assert!(figures(&reading) == [None; 3] && reading.problem.unwrap().contains("spec.metrics.router"), "{app}");
    }
}
