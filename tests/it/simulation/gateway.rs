//! The real core and the gateway's real queue, on a simulated fleet.

use foresail::internal::{
    scaler::Scaler,
    simulate::{Blueprint, Engine, Foresail, Rule, SimulatedFleet, Simulation, StoredLoad, Totals},
    spec::Settings,
};
use serde_json::{Value, json};

use crate::planning::story::{history, start};

/// `rate` is given the minute, counted from [`start`]. There are `days` of history before it.
fn behind_the_gateway(
    extra: &Value,
    days: i32,
    stored_load: Option<StoredLoad>,
    rate: impl Fn(i32) -> f64,
) -> Simulation<Foresail> {
    let mut spec = json!({"maxReplicas": 40, "metrics": {"router": {"type": "foresail"}}});
    if extra.get("pools").is_none() {
        spec["scaleTargetRef"] = json!({"kind": "Deployment", "name": "llama"});
    }
    spec.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    let settings = Settings::from_json(&spec).unwrap();
    let blueprint = Blueprint { stored_load, ..Blueprint::described_by(&settings) };
    let mut scaler = Scaler::new(settings);
    scaler.merge_history(&history(1440 * days, &rate).into());
    let fleet = SimulatedFleet::new(&blueprint, start(), &[(rate(0) / 1.1) as u32 + 1]);
    Simulation { fleet, rule: Foresail::new(scaler, &blueprint) }
}

fn run(simulation: &mut Simulation<Foresail>, minutes: i32, rate: f64) -> Totals {
    (0..4 * minutes).map(|_| simulation.tick(rate).totals).sum()
}

#[test]
fn an_office_service_sleeps_at_night_is_warm_for_the_morning_and_answers_a_stray_request() {
    let office = |minute: i32| if (4 * 60..12 * 60).contains(&minute.rem_euclid(1440)) { 0.5 } else { 0.0 };
    let mut simulation = behind_the_gateway(&json!({"minReplicas": 0}), 3, None, office);
    run(&mut simulation, 30, 0.0);
    assert_eq!(run(&mut simulation, 60, 0.0).replica_seconds, 0);

    let stray = simulation.tick(0.2).totals + run(&mut simulation, 60, 0.0);
    assert!(stray.arrived > 0 && stray.lost == 0 && stray.misses.queue_wait == stray.arrived, "{stray:?}");
    assert_eq!(simulation.fleet.asked(), 0);

    run(&mut simulation, 90, 0.0);
    let morning = run(&mut simulation, 120, 0.5);
    assert!(morning.late_share() < 0.01, "{morning:?}");
}

fn with_stored_work(extra: &Value, share: f64, window_hours: f64) -> (Simulation<Foresail>, Totals) {
    let load = StoredLoad { share, window_seconds: 3600.0 * window_hours };
    let mut simulation = behind_the_gateway(extra, 1, Some(load), |_| 8.0);
    run(&mut simulation, 60, 8.0);
    let totals = run(&mut simulation, 270, 8.0);
    assert!(totals.stored_expired == 0 && totals.late_share() < 0.013, "{totals:?}");
    (simulation, totals)
}

#[test]
fn stored_work_runs_in_the_margin_and_orders_replicas_only_when_it_would_be_late() {
    let [none, little, much] =
        [(0.0, 24.0), (0.02, 24.0), (0.5, 1.5)].map(|(share, hours)| with_stored_work(&json!({}), share, hours).1);
    assert!(little.stored_finished * 2 > little.stored, "{little:?}");
    assert!(little.replica_hours() < 1.03 * none.replica_hours(), "{little:?} beside {none:?}");
    assert!(much.stored_finished * 2 > much.stored && much.replica_hours() > 1.1 * none.replica_hours(), "{much:?}");
}

#[test]
fn stored_work_is_not_taken_for_small_because_it_ran_on_a_replica_with_room() {
    // Reading prompts fills it long before its batch does, so requests are many times slower when it is full.
    let engine = Engine { per_prompt_token: 4e-4, ..Engine::flat(0.01, 256) };
    let load = StoredLoad { share: 0.5, window_seconds: 5400.0 };
    let mut simulation = behind_the_gateway(&json!({}), 1, Some(load), |_| 8.0);
    simulation.fleet.pools[0].engine = engine;
    let totals = run(&mut simulation, 330, 8.0);
    assert!(totals.stored_expired == 0 && totals.stored_finished * 2 > totals.stored, "{totals:?}");
}

#[test]
fn replicas_for_stored_work_go_on_spot_though_all_live_traffic_is_kept_off_it() {
    let pool = |name: &str, kind: &str, price: &str| json!({"name": name, "capacityType": kind, "pricePerHour": price, "scaleTargetRef": {"kind": "Deployment", "name": name}});
    let extra =
        json!({"pools": [pool("firm", "OnDemand", "4"), pool("spot", "Spot", "1")], "spot": {"protectedPercent": 100}});
    let [without, with] = [0.0, 0.5].map(|share| with_stored_work(&extra, share, 1.5).0);
    let hours =
        |simulation: &Simulation<Foresail>| [0, 1].map(|pool| simulation.fleet.pools[pool].totals().replica_hours());
    let ([firm_without, spot_without], [firm, spot]) = (hours(&without), hours(&with));
    assert!(spot_without == 0.0 && spot > 4.0 && firm < 1.05 * firm_without, "{firm} and {spot} beside {firm_without}");
    assert_eq!(with.rule.decision().unwrap().reason.name(), "StoredWork");
}
