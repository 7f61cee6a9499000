//! Nothing in one scaler's spec reaches another scaler.

use std::time::Duration;

use foresail::internal::{
    measure::{Observation, PoolObservation},
    observe::{LiveReading, QueryError, RecentMinutes, Source, read_history, read_live},
    scaler::{Decision, Scaler},
    spec::Settings,
    units::Demand,
};
use jiff::Timestamp;
use proptest::{
    collection::{btree_map, vec},
    option,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed, TestRunner},
};
use serde_json::json;

use super::presets::{Fleet, assert_near, client, live, source};
use crate::rig::{Prometheus, block_on};

const DEADLINE: Duration = Duration::from_mins(1);

/// A valid scaler of the namespace `other`, with label names that mean something to PromQL or to Foresail's queries.
fn any_tenant() -> impl Strategy<Value = Source> {
    let names = ["inf", "nan", "job", "le", "by", "pod", "namespace", "instance", "model_name", "foresail_term"];
    let labels = btree_map(select(names.to_vec()), select(vec!["x", "llama", "pods", "\"}"]), 0..3);
    let query = option::of(select(vec!["vector(1)", "sum(", r#"{namespace!=""}"#]));
    let limit = select(vec![1, 700, 5000, 3_600_000]).prop_map(jiff::SignedDuration::from_millis);
    let limits = (limit.clone(), option::of(limit.clone()), option::of(limit));
    (select(vec!["vllm", "vllm", "sidecar"]), labels, query, limits).prop_map(|(engine, labels, query, limits)| {
        let mut tenant = source("llama", &json!({"engine": engine, "matchLabels": labels}));
        tenant.namespace = "other".into();
        tenant.queries.waiting = query.map(str::to_owned);
        tenant.limits.queue_wait = Some(limits.0);
        (tenant.limits.time_to_first_token, tenant.limits.inter_token_latency) = (limits.1, limits.2);
        tenant
    })
}

/// What a scaler of one replica, which serves two requests a second, makes of these.
fn decide(at: Timestamp, reading: &LiveReading, demand: &Demand) -> Decision {
    let target = json!({"kind": "Deployment", "name": "llama"});
    let spec = json!({"scaleTargetRef": target, "maxReplicas": 64, "replica": {"maxRequestsPerSecond": 2}});
    let mut scaler = Scaler::new(Settings::from_json(&spec).unwrap());
    scaler.merge_history(demand);
    let replicas = reading.pods.keys().filter_map(|pod| reading.of_replica([pod.as_str()])).collect();
    let pools = vec![PoolObservation { ready: Some(1), starting: Some(0), replicas, ..PoolObservation::default() }];
    let (traffic, partial) = (reading.traffic, reading.incomplete);
    scaler.step(&Observation { at, traffic, partial, pools, ..Observation::default() }).0
}

#[test]
fn whatever_other_scalers_say_a_neighbour_reads_and_decides_the_same() {
    let (prometheus, mut fleet) = (Prometheus::start(), Fleet::new());
    for (namespace, job) in [("serving", "pods"), ("serving", "services"), ("other", "pods")] {
        let labels = [("namespace", namespace), ("job", job), ("model_name", "llama")];
        fleet.vllm("llama", &labels, 10.0);
        fleet.waits("llama", "vllm:request_queue_time_seconds", &labels);
        fleet.waits("llama", "vllm:time_to_first_token_seconds", &labels);
    }
    prometheus.write(&fleet.series);
    let store = client(&prometheus.url());
    let neighbours = [json!({}), json!({"matchLabels": {"model_name": "llama"}})].map(|spec| source("llama", &spec));

    let read_beside = |tenants: &[Source]| {
        let sources: Vec<&Source> = neighbours.iter().chain(tenants).collect();
        let readings = block_on(read_live(&store, &sources, fleet.at(0), DEADLINE, DEADLINE));
        let recent = block_on(RecentMinutes::read(&store, &sources, fleet.at(180)..fleet.at(0)));
        let outcome = |(source, reading): (&Source, LiveReading)| {
            let demand = recent.demand(source, |_| Some(1)).unwrap();
            (decide(fleet.at(0), &reading, &demand), reading, demand)
        };
        neighbours.iter().zip(readings).map(outcome).collect::<Vec<_>>()
    };
    let alone = read_beside(&[]);
    for (decision, reading, demand) in &alone {
        assert_near(reading.traffic.arrivals_per_second, 10.0);
        assert_near(demand.requests.rate(1), 10.0);
        assert!(decision.desired_replicas.0 >= 5, "{decision:?}");
    }
    let config = Config { cases: 48, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() };
    let unchanged = |tenants: Vec<Source>| {
        prop_assert_eq!(&read_beside(&tenants), &alone);
        Ok(())
    };
    TestRunner::new(config).run(&vec(any_tenant(), 1..4), unchanged).unwrap();
}

#[test]
fn an_own_query_is_cut_off_past_its_series_or_its_bytes() {
    let (prometheus, mut fleet) = (Prometheus::start(), Fleet::new());
    for number in 0..150 {
        fleet.gauge("llama", "many", &[("number", &number.to_string())], 1.0);
    }
    prometheus.write(&fleet.series);
    let store = client(&prometheus.url());
    let asking = |query: &str| source("llama", &json!({"queries": {"arrivalsPerSecond": query}}));
    let history = |query: &str| block_on(read_history(&store, &asking(query), fleet.at(2 * 86_400)..fleet.at(0)));

    assert!(live(&store, &fleet, &asking("many")).problem.unwrap().contains("over 100 series"));
    assert_eq!(history("many"), Err(QueryError::TooManySeries(100)));
    let thirty_all_day = format!(r#"many{{number=~"[1-3]."}} @ {}"#, fleet.end);
    assert_eq!(history(&thirty_all_day), Err(QueryError::TooLarge(1)));
    assert_near(history("sum(many)").unwrap().requests.rate(2879), 150.0);
}
