//! The real scalers of several services, or of several roles, on simulated fleets.

use std::ops::Range;

use foresail::internal::{
    simulate::{
        Blueprint, Engine, MeanLength, Overrides, Policy, Scenario, Service, SimulatedCluster, Tenant, Totals,
        WARM_UP_MINUTES,
    },
    spec::{BudgetSpec, Settings},
    units::{MINUTE, Series},
};
use jiff::Timestamp;
use serde_json::{Value, json};

const DAY: usize = 1440;
const PLAYED: usize = 240;

/// Three days to learn from. `rate` takes the minute of the day, and the first minutes of the fourth are played.
fn scenario(rate: impl Fn(usize) -> f64) -> Scenario {
    let rates = (0..3 * DAY + PLAYED).map(|minute| Some(rate(minute % DAY)));
    let trace = Series::new(Timestamp::constant(1_767_571_200, 0), MINUTE, rates);
    let from = trace.time_at(3 * DAY + WARM_UP_MINUTES);
    Scenario::from_trace(&trace.into(), Some(from), None).unwrap().with_drawn_history(0)
}

fn target(name: &str) -> Value {
    json!({"kind": "Deployment", "name": name})
}

fn plain(rate: impl Fn(usize) -> f64) -> Service {
    let replica = json!({"concurrency": 16, "maxRequestsPerSecond": 1.6, "startupTime": "5m"});
    let settings = Settings::from_json(&json!({"scaleTargetRef": target("a"), "maxReplicas": 60, "replica": replica}));
    let settings = settings.unwrap();
    Service::new(scenario(rate), settings.clone(), Blueprint::described_by(&settings), None)
}

fn late(minutes: &[Totals]) -> f64 {
    minutes.iter().copied().sum::<Totals>().late_share()
}

#[test]
fn a_lender_has_its_gpus_back_before_its_rise_and_lends_them_again_after_it() {
    const RISE: Range<usize> = 120..180;
    let services = [plain(|minute| if RISE.contains(&minute) { 20.0 } else { 4.0 }), plain(|_| 16.0)];
    let members = json!([{"namespace": "high", "priority": 2}, {"namespace": "low", "priority": 1}]);
    let budget = BudgetSpec::from_json(&json!({"gpus": 20, "members": members})).unwrap();
    let seats = [("high", &services[0]), ("low", &services[1])].map(|(name, it)| budget.seats(name, "a", &it.settings));
    let tenant = |index: usize| Tenant { service: &services[index], policy: Policy::Foresail, seats: &seats[index] };
    let mut cluster = SimulatedCluster::new(&[tenant(0), tenant(1)], Some(&budget));

    let (mut high, mut low) = (Vec::new(), Vec::new());
    for minute in 0..PLAYED {
        let records = cluster.run_minute();
        high.push(records[0].totals);
        low.push(records[1].totals);
        let pods = [0, 1].map(|index| {
            let pool = &cluster.fleets_mut(index)[0].pools[0];
            pool.asked() + pool.terminating()
        });
        assert!(pods[0] + pods[1] <= 20, "minute {minute}: {pods:?}");
    }
    assert!(late(&high[RISE]) <= 0.01, "{}", late(&high[RISE]));
    assert!(late(&low[RISE]) > 0.5, "the budget was not short");
    for calm in [30..RISE.start - 25, RISE.end + 25..PLAYED] {
        assert!(late(&low[calm.clone()]) <= 0.013, "{calm:?}: {}", late(&low[calm.clone()]));
    }
}

/// The ready replicas of each role, and the service's totals, in each minute.
fn play(service: &Service, mut meddle: impl FnMut(usize, &mut SimulatedCluster)) -> (Vec<[u32; 2]>, Vec<Totals>) {
    let mut cluster = SimulatedCluster::alone(service, Policy::Foresail);
    let minute = |minute| {
        meddle(minute, &mut cluster);
        let totals = cluster.run_minute()[0].totals;
        ([0, 1].map(|role| cluster.fleets_mut(0)[role].ready()), totals)
    };
    (0..PLAYED).map(minute).unzip()
}

/// From minute 120 on, prompts and answers are this many times as long.
fn disaggregated(prompts: f64, answers: f64) -> Service {
    let role =
        |kind: &str| json!({"name": kind.to_lowercase(), "type": kind, "scaleTargetRef": target(&kind.to_lowercase())});
    let objective = json!({"timeToFirstToken": "8s", "interTokenLatency": "25ms"});
    let spec = json!({"maxReplicas": 60, "objective": objective, "roles": [role("Prefill"), role("Decode")]});
    let settings = Settings::from_json(&spec).unwrap();
    let engine = Engine {
        per_pass: 0.013,
        per_prompt_token: 200e-6,
        per_request: 600e-6,
        per_cached_token: 0.0,
        cache_tokens: None,
        max_requests: 64,
        prefill_tokens: 8192,
    };
    let blueprint = Blueprint::new(&settings, &Overrides { engine: Some(engine), ..Overrides::default() });
    let (usual, mut scenario) = (blueprint.lengths.mean(), scenario(|_| 12.0));
    for minute in &mut scenario.minutes[120..] {
        minute.load.length = Some(MeanLength { input: prompts * usual.input, output: answers * usual.output });
    }
    Service::new(scenario, settings, blueprint, None)
}

#[test]
fn longer_prompts_grow_only_prefill_and_longer_answers_only_decode() {
    for (prompts, answers, grown) in [(2.5, 1.0, 0), (1.0, 2.5, 1)] {
        let (sizes, totals) = play(&disaggregated(prompts, answers), |_, _| {});
        let (before, after) = (sizes[119], sizes[PLAYED - 1]);
        assert!(2 * after[grown] >= 3 * before[grown], "{before:?} became {after:?}");
        let other: Vec<u32> = sizes[120..].iter().map(|size| size[1 - grown]).collect();
        assert!(other.iter().all(|size| size.abs_diff(before[1 - grown]) <= 1), "{before:?}, then {other:?}");
        assert!(late(&totals[180..]) <= 0.013, "{}", late(&totals[180..]));
    }
}

fn chain() -> Service {
    let stage = |name: &str, rate: f64| {
        let replica = json!({"concurrency": 16, "maxRequestsPerSecond": rate, "startupTime": "5m"});
        json!({"name": name, "type": "Stage", "scaleTargetRef": target(name), "replica": replica})
    };
    let spec = json!({"maxReplicas": 60, "roles": [stage("rank", 4.0), stage("write", 1.6)]});
    let settings = Settings::from_json(&spec).unwrap();
    Service::new(scenario(|_| 16.0), settings.clone(), Blueprint::described_by(&settings), None)
}

#[test]
fn a_chain_keeps_one_objective_with_each_stage_sized_by_its_own_costs() {
    let (sizes, totals) = play(&chain(), |_, _| {});
    assert!(late(&totals[30..]) <= 0.013, "{}", late(&totals[30..]));
    // The load fills 4 and 10.
    assert!(matches!(sizes[PLAYED - 1], [5..=6, 11..=13]), "{:?}", sizes[PLAYED - 1]);
}

#[test]
fn a_stalled_stage_does_not_make_the_next_look_idle() {
    let stall = |minute, cluster: &mut SimulatedCluster| {
        let pool = &mut cluster.fleets_mut(0)[0].pools[0];
        match minute {
            120 => pool.engine = pool.engine.times_as_fast(0.01),
            150 => pool.engine = pool.engine.times_as_fast(100.0),
            _ => {}
        }
    };
    let (sizes, totals) = play(&chain(), stall);
    assert!(late(&totals[125..150]) > 0.5, "the stage did not stall");
    assert!(sizes[120..160].iter().all(|size| size[1] >= 10), "{:?}", &sizes[119..160]);
}
