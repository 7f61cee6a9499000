//! A scaler that is told only its objective, on simulated engines that batch.

use foresail::internal::{
    measure::{Futility, Observation},
    scaler::{CapacityChange, Decision, Scaler, Source},
    simulate::{
        Balancer, Blueprint, Constant, Engine, Foresail, Length, Lengths, Load, MeanLength, Rule, SimulatedFleet,
        Simulation,
    },
    spec::Bound,
    units::{Demand, MINUTE, Series, Tokens},
};
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::{
    story::{history, settings, start},
    tally::Tally,
};

/// About a mid-sized model on one GPU, slowed so that a test has few requests to simulate.
const BATCHING: Engine = Engine {
    per_pass: 0.04,
    per_prompt_token: 2e-4,
    per_request: 3e-4,
    per_cached_token: 2e-7,
    cache_tokens: Some(60_000),
    max_requests: 256,
    prefill_tokens: 4096,
};

/// What one replica completes when it is kept full. Long requests stay longest, so no formula in means gives it.
fn capacity(blueprint: &Blueprint, engine: Engine, length: Option<MeanLength>) -> f64 {
    let mut blueprint = blueprint.clone();
    blueprint.pools[0].engine = engine;
    blueprint.patience = SignedDuration::from_hours(24);
    let mut flooded = Simulation { fleet: SimulatedFleet::new(&blueprint, start(), &[1]), rule: Constant(1) };
    let rate = 1.3 * engine.capacity(length.unwrap_or(blueprint.lengths.mean()));
    let readings = (0..1440).map(|_| flooded.tick(Load { rate, length }).observation.pools.remove(0).replicas);
    let rates: Vec<f64> = readings.skip(160).filter_map(|replicas| replicas.first()?.completed_per_second).collect();
    rates.iter().sum::<f64>() / rates.len() as f64
}

fn chat_capacity(engine: Engine, length: Option<MeanLength>) -> f64 {
    capacity(&World::new(engine, &json!({})).blueprint, engine, length)
}

struct World {
    blueprint: Blueprint,
    scaler: Scaler,
}

impl World {
    fn new(engine: Engine, objective: &Value) -> Self {
        let settings = settings(&json!({"replica": {}, "objective": objective}));
        let mut blueprint = Blueprint::described_by(&settings);
        blueprint.pools[0].engine = engine;
        Self { blueprint, scaler: Scaler::new(settings) }
    }

    fn of_equal_requests(engine: Engine, steps: u32, objective: &Value) -> Self {
        let mut world = Self::new(engine, objective);
        world.blueprint.lengths = Lengths::new(vec![Length { input: 1, output: steps }]).unwrap();
        world
    }

    /// With four hours of history at the load that would fill `filled` replicas. Returns that rate too.
    fn start(mut self, filled: f64, ready: u32) -> (Run, f64) {
        let rate = filled * self.capacity();
        self.scaler.merge_history(&history(240, |_| rate).into());
        (self.run(ready), rate)
    }

    fn capacity(&self) -> f64 {
        capacity(&self.blueprint, *self.blueprint.engine(), None)
    }

    fn run(self, ready: u32) -> Run {
        let fleet = SimulatedFleet::new(&self.blueprint, start(), &[ready]);
        Run {
            simulation: Simulation { fleet, rule: Foresail::new(self.scaler, &self.blueprint) },
            decisions: Vec::new(),
            blueprint: self.blueprint,
        }
    }
}

struct Run {
    blueprint: Blueprint,
    simulation: Simulation<Foresail>,
    /// Of the last stretch.
    decisions: Vec<Decision>,
}

impl Run {
    fn run_with(&mut self, minutes: u32, load: impl Into<Load>, edit: impl Fn(&mut Observation)) -> Tally {
        let (load, mut tally) = (load.into(), Tally::default());
        self.decisions.clear();
        for _ in 0..minutes * 4 {
            let mut seen = self.simulation.fleet.observe();
            edit(&mut seen);
            let totals = self.simulation.tick_showing(&seen, load);
            let late = Bound::ALL.map(|bound| totals.misses[bound]).into_iter().max().unwrap();
            tally.add(totals.arrived as f64, late as f64);
            self.decisions.extend(self.simulation.rule.decision().cloned());
        }
        tally
    }

    fn run(&mut self, minutes: u32, load: impl Into<Load>) -> Tally {
        self.run_with(minutes, load, |_| ())
    }

    fn last(&self) -> &Decision {
        self.decisions.last().unwrap()
    }

    fn capacity_changes(&self) -> Vec<CapacityChange> {
        self.decisions.iter().filter_map(|decision| decision.pools[0].capacity_change).collect()
    }

    fn mean_size(&self) -> f64 {
        self.decisions.iter().map(|decision| f64::from(decision.desired_replicas)).sum::<f64>()
            / self.decisions.len() as f64
    }

    fn largest(&self) -> u32 {
        self.decisions.iter().map(|decision| decision.desired_replicas.0).max().unwrap()
    }

    /// A fixed fleet that is a sixth smaller than that of the last hours, less one, would have missed the objective.
    #[track_caller]
    fn assert_lean(&self, load: impl Into<Load>, case: &str) {
        let later = &self.decisions[self.decisions.len() / 2..];
        let mean = later.iter().map(|decision| f64::from(decision.desired_replicas)).sum::<f64>() / later.len() as f64;
        let smaller = (mean / 1.2 - 0.5) as u32;
        if smaller > 0 {
            let mut fixed = Simulation {
                fleet: SimulatedFleet::new(&self.blueprint, start(), &[smaller]),
                rule: Constant(smaller),
            };
            let load = load.into();
            // Misses come in spells, so a few thousand requests say little about a share of 1%.
            let mut ticks = 0;
            while ticks < later.len() || fixed.fleet.totals().arrived < 20_000 {
                fixed.tick(load);
                ticks += 1;
            }
            let late = fixed.fleet.totals().late_share();
            assert!(late > 0.01, "{case}: ran {mean:.1} replicas, and {smaller} would have had {late} late");
        }
    }

    #[track_caller]
    fn assert_capacity_within_a_tenth_of(&self, truth: f64) {
        let estimate = self.last().pools[0].replica;
        let rate = estimate.max_requests_per_second.unwrap().value;
        assert!((rate / truth - 1.0).abs() < 0.1, "{estimate:?}, not {truth}");
    }
}

#[test]
fn the_objective_holds_behind_either_balancer_on_small_and_large_fleets() {
    for balancer in [Balancer::Random, Balancer::LeastLoaded] {
        for filled in [0.5, 6.0, 48.0] {
            let mut world = World::new(BATCHING, &json!({}));
            world.blueprint.balancer = balancer;
            let (mut run, rate) = world.start(filled, (1.6 * filled).ceil() as u32);
            let case = format!("{filled} replicas' work, {balancer:?}");
            run.run(360, rate).assert_within_objective(&case);
            run.assert_lean(rate, &case);
        }
    }
}

#[test]
fn a_least_loaded_balancer_is_found_to_need_fewer_replicas() {
    let sizes = [Balancer::Random, Balancer::LeastLoaded].map(|balancer| {
        let mut world = World::of_equal_requests(Engine::flat(0.1, 1), 30, &json!({"queueWait": "10s"}));
        world.blueprint.balancer = balancer;
        let (mut run, rate) = world.start(10.0, 20);
        run.run(480, rate).assert_within_objective(&format!("{balancer:?}"));
        run.run(60, rate);
        run.mean_size()
    });
    assert!(sizes[1] < 0.8 * sizes[0], "{sizes:?}");
}

#[test]
fn the_objective_holds_for_requests_of_fifty_milliseconds_and_of_ten_minutes() {
    let cases = [(Engine::flat(0.05, 2), 1, "200ms", 3.0, 240), (Engine::flat(1.0, 4), 600, "30s", 8.0, 1440)];
    for (engine, steps, wait, filled, minutes) in cases {
        let mut world = World::of_equal_requests(engine, steps, &json!({"queueWait": wait}));
        world.blueprint.balancer = Balancer::LeastLoaded;
        let (mut run, rate) = world.start(filled, 2 * filled as u32);
        run.run(minutes, rate).assert_within_objective(wait);
        run.assert_lean(rate, wait);
    }
}

#[test]
fn streams_that_slow_down_order_replicas_though_nothing_waits() {
    let run_with = |objective: Value| {
        let (mut run, rate) = World::new(BATCHING, &objective).start(4.0, 9);
        run.run(360, rate).assert_within_objective(&objective.to_string());
        run.assert_lean(rate, &objective.to_string());
        run
    };
    let (free, bound) = (run_with(json!({})), run_with(json!({"interTokenLatency": "90ms"})));
    assert!(bound.mean_size() > free.mean_size() + 0.5, "{} and {}", bound.mean_size(), free.mean_size());
}

#[test]
fn a_bound_between_tokens_that_a_full_batch_would_miss_caps_the_batch() {
    let (mut run, rate) = World::new(BATCHING, &json!({"interTokenLatency": "70ms"})).start(4.0, 5);
    run.run(60, rate);
    let replica = run.last().pools[0].replica;
    assert_eq!(replica.concurrency.unwrap().source, Source::LatencyObjective);
    assert!(replica.max_requests_per_second.unwrap().value < chat_capacity(BATCHING, None));
}

#[test]
fn a_tight_bound_on_the_first_token_is_kept() {
    let (mut run, rate) = World::new(BATCHING, &json!({"timeToFirstToken": "2500ms"})).start(5.0, 9);
    run.run(360, rate).assert_within_objective("first token");
    assert_eq!(run.last().lateness.unwrap().bound, Bound::TimeToFirstToken);
}

#[test]
fn capacity_is_found_from_a_fleet_that_was_far_too_large() {
    let mean = Lengths::chat().mean();
    for engine in
        [Engine::generic(4, 0.5, mean), Engine::generic(16, 1.6, mean), Engine::generic(64, 3.0, mean), BATCHING]
    {
        let (mut run, rate) = World::new(engine, &json!({})).start(8.0, 30);
        let tally = run.run(360, rate);
        tally.assert_within_objective(&format!("{engine:?}"));
        run.assert_capacity_within_a_tenth_of(chat_capacity(engine, None));
        run.assert_lean(rate, &format!("{engine:?}"));
    }
}

#[test]
fn one_light_reading_is_not_called_measured_and_orders_nothing() {
    let mut run = World::new(Engine::generic(16, 0.4, Lengths::chat().mean()), &json!({})).run(1);
    run.run(90, 0.04);
    assert_eq!(run.largest(), 1, "requests of 20 s");

    for replica in [json!({}), json!({"concurrency": 8})] {
        let mut world = World::new(Engine::generic(8, 1.3, Lengths::chat().mean()), &json!({}));
        world.scaler = Scaler::new(settings(&json!({"replica": replica})));
        let mut run = world.run(1);
        run.run(90, 0.04);
        assert_eq!(run.largest(), 1, "{replica}");
        let rates = || run.decisions.iter().filter_map(|decision| decision.pools[0].replica.max_requests_per_second);
        assert!(rates().count() > 0 && rates().all(|rate| rate.source == Source::Cautious), "{replica}");
    }
}

#[test]
fn prompts_that_grow_longer_order_replicas_as_more_requests_would() {
    let usual = Lengths::chat().mean();
    let longer = MeanLength { input: 2.5 * usual.input, ..usual };
    let (mut run, rate) = World::new(BATCHING, &json!({})).start(5.0, 7);
    run.run(60, rate);
    let load = Load { rate, length: Some(longer) };
    run.run(20, load);
    run.assert_capacity_within_a_tenth_of(chat_capacity(BATCHING, Some(longer)));
    run.run(180, load).assert_within_objective("longer prompts");
    run.assert_lean(load, "longer prompts");
}

#[test]
fn prompts_that_are_longer_at_one_hour_of_each_day_are_ordered_for_in_time() {
    let mut world = World::new(BATCHING, &json!({}));
    let (usual, rate) = (world.blueprint.lengths.mean(), 4.0 * world.capacity());
    let requests = history(7 * 1440, |_| rate);
    let tokens = |length: &dyn Fn(usize) -> f64| {
        Series::new(
            requests.start(),
            MINUTE,
            (0..requests.len()).map(|minute| Some(requests.rate(minute)? * length(minute))),
        )
    };
    let input = tokens(&|minute| usual.input * if (40..100).contains(&(minute % 1440)) { 3.0 } else { 1.0 });
    let tokens = Some(Tokens { input, output: tokens(&|_| usual.output) });
    world.scaler.merge_history(&Demand { requests: requests.clone(), tokens });

    let mut run = world.run(6);
    run.run(20, rate);
    assert!(run.last().desired_replicas.0 <= 7, "{:?}", run.last());
    run.run(20, rate);
    let needed = rate / chat_capacity(BATCHING, Some(MeanLength { input: 3.0 * usual.input, ..usual }));
    assert!(f64::from(run.simulation.fleet.pools[0].ready()) >= needed, "{needed}: {:?}", run.last());
}

#[test]
fn a_foretold_rise_gets_a_margin_though_no_replica_has_been_full() {
    let mut world = World::new(Engine::generic(16, 0.75, Lengths::chat().mean()), &json!({}));
    world.blueprint.balancer = Balancer::Random;
    let capacity = world.capacity();
    let (calm, busy) = (1.1 * capacity, 5.0 * capacity);
    let daily_rise = history(7 * 1440, |minute| if (30..90).contains(&minute.rem_euclid(1440)) { busy } else { calm });
    world.scaler.merge_history(&daily_rise.into());

    let mut run = world.run(3);
    run.run(30, calm);
    assert_eq!(run.last().pools[0].replica.concurrency.unwrap().source, Source::Cautious);
    assert!(run.simulation.fleet.pools[0].ready() > 5, "{:?}", run.last());
    run.run(60, busy).assert_within_objective("the rise");
}

/// The replicas before a foretold step to three times the load, and those ready at it. The objective must hold in it.
fn meet_a_step(has_tokens: bool) -> (u32, u32) {
    let engine = Engine { per_pass: 0.06, per_request: 1.5e-3, max_requests: 16, ..BATCHING };
    let objective = json!({"timeToFirstToken": "2500ms"});
    let mut world = World::new(engine, &objective);
    world.blueprint.balancer = Balancer::Random;
    // A second replica, kept for safety, is why neither has ever been full.
    world.scaler = Scaler::new(settings(&json!({"replica": {}, "objective": objective, "minReplicas": 2})));
    let capacity = world.capacity();
    let (calm, busy) = (0.7 * capacity, 2.1 * capacity);
    let daily_step =
        history(7 * 1440, |minute| if (180..300).contains(&minute.rem_euclid(1440)) { busy } else { calm });
    let usual = world.blueprint.lengths.mean();
    let tokens = |length: f64| daily_step.scaled(std::iter::repeat(length));
    let tokens = has_tokens.then(|| Tokens { input: tokens(usual.input), output: tokens(usual.output) });
    world.scaler.merge_history(&Demand { requests: daily_step, tokens });

    let mut run = world.run(2);
    run.run(150, calm);
    let before = run.last().desired_replicas.0;
    run.run(30, calm);
    assert_eq!(run.last().pools[0].replica.concurrency.unwrap().source, Source::Cautious);
    let ready = run.simulation.fleet.pools[0].ready();
    run.run(60, busy).assert_within_objective("the step");
    (before, ready)
}

#[test]
fn a_foretold_step_loads_no_replica_more_than_it_has_borne_while_its_limit_is_unknown() {
    for has_tokens in [true, false] {
        let (before, ready) = meet_a_step(has_tokens);
        assert!(before <= 3 && (5..=7).contains(&ready), "tokens {has_tokens}: from {before} to {ready}");
    }
}

#[test]
fn a_stated_rate_is_for_the_usual_request_and_not_for_the_first_few_that_end() {
    let stated = chat_capacity(BATCHING, None);
    for seed in 0..3 {
        let mut world = World::new(BATCHING, &json!({}));
        world.blueprint.seed = seed;
        world.scaler = Scaler::new(settings(&json!({"replica": {"maxRequestsPerSecond": stated}})));
        let (mut run, rate) = world.start(0.3, 2);
        run.run(30, rate);
        run.run(60, rate);
        let rates = run.decisions.iter().map(|decision| decision.pools[0].replica.max_requests_per_second.unwrap());
        let mean = rates.map(|rate| rate.value).sum::<f64>() / run.decisions.len() as f64;
        assert!((mean / stated - 1.0).abs() < 0.15, "seed {seed}: {mean} for {stated}");
    }
}

#[test]
fn a_change_of_engine_is_followed_within_minutes_and_announced() {
    let changes = [BATCHING.times_as_fast(0.6), BATCHING.times_as_fast(1.6), Engine { max_requests: 12, ..BATCHING }];
    for changed in changes {
        let (mut run, rate) = World::new(BATCHING, &json!({})).start(6.0, 8);
        run.run(30, rate);
        run.run(60, rate);
        assert_eq!(run.capacity_changes(), []);

        run.simulation.fleet.pools[0].engine = changed;
        run.run(8, rate);
        run.assert_capacity_within_a_tenth_of(chat_capacity(changed, None));
        let change = run.capacity_changes()[0];
        assert_eq!(change.to > change.from, chat_capacity(changed, None) > chat_capacity(BATCHING, None));
    }
}

#[test]
fn a_growing_guess_at_the_limit_is_no_change_of_engine() {
    for seed in 0..4 {
        let mut world = World::new(Engine { max_requests: 16, ..BATCHING }, &json!({}));
        world.blueprint.seed = seed;
        let (mut run, rate) = world.start(6.0, 16);
        run.run(120, rate);
        assert_eq!(run.capacity_changes(), [], "seed {seed}");
    }
}

#[test]
fn a_rollout_is_announced_only_if_it_changes_the_capacity() {
    let small_batches = Engine { max_requests: 8, ..BATCHING };
    for max_requests in [8, 32] {
        let mut world = World::new(small_batches, &json!({}));
        world.blueprint.balancer = Balancer::Random;
        let (mut run, rate) = world.start(6.0, 7);
        run.run_with(60, rate, |seen| seen.pools[0].revision = Some("old".to_owned()));
        assert_eq!(run.last().pools[0].replica.concurrency.unwrap().source, Source::Measured);

        run.simulation.fleet.pools[0].engine.max_requests = max_requests;
        // A higher limit only shows under a load that reaches the old one.
        run.run_with(15, 2.0 * rate, |seen| seen.pools[0].revision = Some("new".to_owned()));
        let rises: Vec<bool> = run.capacity_changes().iter().map(|change| change.to > change.from).collect();
        assert_eq!(rises, if max_requests == 8 { vec![] } else { vec![true] }, "batches of {max_requests}");
    }
}

#[test]
fn an_objective_that_an_idle_replica_misses_is_named_and_not_chased() {
    let cases = [
        (json!({"interTokenLatency": "30ms"}), Bound::InterTokenLatency),
        (json!({"timeToFirstToken": "50ms"}), Bound::TimeToFirstToken),
        // Only the longest prompts miss this one, so no mean gives it away.
        (json!({"timeToFirstToken": "500ms"}), Bound::TimeToFirstToken),
    ];
    for (objective, missed) in cases {
        let (mut run, rate) = World::new(BATCHING, &objective).start(4.0, 6);
        run.run(180, rate);
        let last = run.last();
        assert!(
            matches!(last.futility, Some(Futility::Unreachable { bound, .. }) if bound == missed),
            "{objective}: {last:?}"
        );
        assert!(run.largest() <= 24 && last.desired_replicas.0 <= 16, "{objective}: up to {}, {last:?}", run.largest());
        assert!(last.lateness.unwrap().share > 0.05);
    }
}

#[test]
fn misses_are_counted_while_nodes_launch_and_replicas_start() {
    let (mut run, rate) = World::new(BATCHING, &json!({})).start(4.0, 6);
    let before = run.simulation.fleet.totals();
    run.run(15, rate);
    run.run(30, 2.5 * rate);
    let felt = run.simulation.fleet.totals().since(before).late_share();
    let reported = run.last().lateness.unwrap().share;
    assert!(felt > 0.1 && (reported / felt - 1.0).abs() < 0.1, "{reported} for {felt}");
    assert!(run.decisions.iter().all(|decision| decision.shortage.is_none()));
}

#[test]
fn one_pod_whose_gauges_froze_does_not_hold_the_fleet_up() {
    let freeze = |seen: &mut Observation| {
        let frozen = foresail::internal::measure::ReplicaReading {
            waiting: Some(900.0),
            running: Some(40.0),
            completed_per_second: Some(0.0),
            output_tokens_per_second: Some(0.0),
            ..Default::default()
        };
        seen.pools[0].replicas.push(frozen);
        seen.traffic.waiting = seen.traffic.waiting.map(|waiting| waiting + 900.0);
        seen.traffic.running = seen.traffic.running.map(|running| running + 40.0);
    };
    let (mut run, rate) = World::new(BATCHING, &json!({})).start(4.0, 6);
    run.run(30, rate);
    run.run_with(30, rate, freeze);
    assert!(run.last().desired_replicas.0 <= 7, "{:?}", run.last());
    assert_eq!((run.last().futility, run.last().doubts[0].name()), (Some(Futility::FrozenGauges), "FrozenGauges"));
}

#[test]
fn a_limit_on_the_batch_is_found_behind_a_random_balancer_though_no_replica_stays_at_it() {
    let engine = Engine { cache_tokens: Some(2_000_000), ..Engine::generic(16, 0.75, Lengths::chat().mean()) };
    let mut world = World::new(engine, &json!({}));
    world.blueprint.balancer = Balancer::Random;
    world.scaler.learn_from_past(&past_minutes(&world.blueprint, 4, 2.2));
    let mut run = world.run(4);
    run.run(1, 2.2);
    let concurrency = run.last().pools[0].replica.concurrency.unwrap();
    assert!(concurrency.source == Source::Measured && (14.0..=16.0).contains(&concurrency.value), "{concurrency:?}");
}

/// The four hours of a fixed fleet before the start.
fn past_minutes(blueprint: &Blueprint, replicas: u32, rate: f64) -> Vec<Observation> {
    let fleet = SimulatedFleet::new(blueprint, start() - SignedDuration::from_hours(4), &[replicas]);
    let mut past = Simulation { fleet, rule: Constant(replicas) };
    (0..960).map(|_| past.tick(rate).observation).step_by(4).collect()
}

#[test]
fn past_readings_teach_a_new_scaler_what_a_replica_can_do() {
    let mut world = World::new(BATCHING, &json!({}));
    let capacity = world.capacity();
    let minutes = past_minutes(&world.blueprint, 6, 5.2 * capacity);
    assert!(world.scaler.wants_past_readings());
    world.scaler.learn_from_past(&minutes);
    assert!(!world.scaler.wants_past_readings());

    let mut run = world.run(6);
    run.run_with(1, 5.2 * capacity, |seen| seen.pools[0].replicas.clear());
    run.assert_capacity_within_a_tenth_of(capacity);
    assert_eq!(run.last().pools[0].replica.max_requests_per_second.unwrap().source, Source::Measured);
}
