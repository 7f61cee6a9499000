//! The pools that stand in for each other, and what has been learned of serving on them.

use jiff::SignedDuration;

use super::{
    CapacityChange, ReplicaEstimate,
    demand::{DemandModel, Pricing},
    pool::PoolState,
};
use crate::{
    measure::{
        Balance, Believed, Expectation, Futility, LatenessModel, LengthMeter, Lengths, LoadSample, Observation,
        PoolBalance, PoolObservation, Prior, Profile, Queueing, ReplicaModel, ReplicaReading, Source, Sourced, Spread,
        Startup,
    },
    plan::{Limit, Supply},
    spec::{Bound, ByBound, Objective, Settings},
    tuning,
    units::{FadingRatio, Rate, Work, smoothing},
};

/// Measurements of one GPU type differ by this much, which must not move replicas.
const SAME_SPEED: f64 = 0.1;
const INTERACTIVE_MEMORY_SECONDS: f64 = 900.0;

#[derive(Clone, Debug, Default)]
pub(super) struct Role {
    /// In the order of the settings.
    pub pools: Vec<PoolState>,
    pub lateness: ByBound<LatenessModel>,
    pub pool_balance: PoolBalance,
    lengths: LengthMeter,
    balance: Balance,
    interactive: FadingRatio,
}

/// What is known of the role's replicas at one moment.
#[derive(Clone, Debug)]
pub(super) struct Appraisal {
    /// The pool with the most capacity ready, whose replica prices requests.
    pub leading: usize,
    /// For each pool. One that is not known well enough has the leading pool's.
    pub profiles: Vec<Option<Profile>>,
    /// What a replica of each pool serves within the objective. All are 1 while that is not known.
    pub capacities: Vec<Work>,
    pub pricing: Pricing,
    pub lengths: Lengths,
    /// The work of one request a second.
    pub request: Work,
}

impl Appraisal {
    /// The smallest replica, in which the plan is counted.
    pub fn unit(&self) -> Work {
        self.capacities.iter().copied().fold(Work(f64::MAX), Work::min)
    }

    /// What these counts of each pool's replicas come to. `None` if one is not known.
    pub fn units(&self, counts: impl Iterator<Item = Option<u32>>) -> Option<f64> {
        let unit = self.unit();
        counts.zip(&self.capacities).map(|(count, capacity)| Some(f64::from(count?) * (*capacity / unit))).sum()
    }

    fn replicas_per_unit(&self) -> f64 {
        self.unit() / self.capacities[self.leading]
    }
}

impl Role {
    /// Keeps what was learned of each pool that still has its workload.
    pub fn configure(&mut self, old: Option<&Settings>, new: &Settings) {
        let targets = old.iter().flat_map(|old| &old.pools).map(|pool| &pool.target);
        let mut known: Vec<_> = targets.zip(std::mem::take(&mut self.pools)).collect();
        for pool in &new.pools {
            let found = known.iter().position(|(target, _)| **target == pool.target);
            let mut state = found.map_or_else(|| PoolState::new(pool), |index| known.swap_remove(index).1);
            state.name.clone_from(&pool.name);
            self.pools.push(state);
        }
        if old.is_some_and(|old| known.len() == old.pools.len()) {
            *self = Self { pools: std::mem::take(&mut self.pools), ..Self::default() };
        }
    }

    /// Takes what was learned from a longer stretch of readings.
    pub fn adopt_models(&mut self, other: Self) {
        let mut has_learned = false;
        for (pool, other) in self.pools.iter_mut().zip(other.pools).filter(|(_, other)| other.cost.has_evidence()) {
            (pool.cost, pool.capacity_watch) = (other.cost, other.capacity_watch);
            has_learned = true;
        }
        if has_learned {
            self.lateness = other.lateness;
            self.lengths = other.lengths;
        }
    }

    pub fn lengths(&self) -> Option<Lengths> {
        self.lengths.lengths()
    }

    pub fn interactive_share(&self) -> f64 {
        self.interactive.value().unwrap_or(0.0)
    }

    pub fn observe_pools(&mut self, observation: &Observation, settings: &Settings, is_complete: bool) {
        let unknown = PoolObservation::default();
        for index in 0..self.pools.len() {
            let startup = self.startup(index, settings).0.value;
            let seen = observation.pools.get(index).unwrap_or(&unknown);
            self.pools[index].observe(observation.at, seen, startup, is_complete);
        }
    }

    /// Learns what requests cost. A replica's own reading is good whether or not the others report.
    pub fn learn_costs(
        &mut self,
        observation: &Observation,
        believed: &Believed,
        appraisal: &Appraisal,
        objective: Objective,
    ) {
        let elapsed = believed.elapsed;
        let supply = self.supply(appraisal, objective);
        let service_seconds = supply.map_or(0.0, |supply| supply.service_seconds);
        if elapsed <= 0.0 {
            return;
        }
        self.lengths.record(observation.replicas(), elapsed, service_seconds);
        let lengths = self.lengths();
        let counts_tokens = observation.replicas().any(|replica| replica.output_tokens_per_second > Some(0.0));
        let is_read_by_replica = observation.replicas().any(|replica| replica.completed_per_second.is_some());
        for (pool, seen) in self.pools.iter_mut().zip(&observation.pools) {
            pool.cost.follow_revision(seen.revision.as_ref());
            // Lengths are not known until a request has ended.
            if is_read_by_replica && (lengths.is_some() || !counts_tokens) {
                pool.cost.record_replicas(&seen.replicas, lengths, elapsed);
            }
        }
        let Some(ready) = observation.ready().filter(|_| believed.is_complete()) else { return };

        let traffic = &believed.traffic;
        let units = appraisal.units(observation.pools.iter().map(PoolObservation::ready)).unwrap_or(0.0);
        let has_backlog = supply.is_some_and(|supply| supply.is_backlog(traffic.waiting, units));
        let pools: Vec<&[ReplicaReading]> = observation.pools.iter().map(|pool| &pool.replicas[..]).collect();
        self.balance.record(Spread {
            pools: &pools,
            ready,
            running: traffic.running,
            has_backlog,
            service_seconds,
            elapsed,
        });
        if self.balance.finding().is_some() {
            self.pools.iter_mut().for_each(|pool| pool.cost.restore_limit());
        }
        if !is_read_by_replica
            && !self.balance.is_suspect()
            && !believed.doubts_the_rate()
            && !believed.has_frozen_gauges()
        {
            // Totals cannot tell pools apart, so they speak of a pool only while all that serve are like it.
            let serving = || self.pools.iter().zip(&appraisal.capacities).filter(|(pool, _)| pool.ready > Some(0));
            let full_rate = has_backlog.then(|| appraisal.pricing.model.full_rate(appraisal.lengths));
            if serving().all(|(_, capacity)| *capacity == appraisal.capacities[appraisal.leading]) {
                self.pools[appraisal.leading].cost.record_totals(traffic, ready, full_rate, elapsed);
            }
        }
        if let Some((interactive, all)) = traffic.interactive_per_second.zip(traffic.arrivals_per_second) {
            let forgotten = smoothing(elapsed, INTERACTIVE_MEMORY_SECONDS);
            self.interactive.add(interactive.min(all) * elapsed, all * elapsed, forgotten);
        }
    }

    /// Learns how lateness rises with load, from a complete reading.
    pub fn learn_lateness(
        &mut self,
        observation: &Observation,
        believed: &Believed,
        appraisal: &Appraisal,
        settings: &Settings,
    ) {
        let ready = appraisal.units(observation.pools.iter().map(PoolObservation::ready)).filter(|ready| *ready > 0.0);
        let supply = self.supply(appraisal, settings.objective);
        let (Some(supply), Some(ready), Some(rate)) = (supply, ready, believed.traffic.arrivals_per_second) else {
            return;
        };
        if !believed.is_complete() || believed.doubts_the_rate() || self.balance.is_suspect() {
            return;
        }
        self.watch_pool_balance(observation, appraisal, believed.elapsed);

        let has_backlog = supply.is_backlog(believed.traffic.waiting, ready);
        // A fleet that queues nearly everywhere is full, though requests have grown faster than their lengths are read.
        let is_full = has_backlog && observation.queueing_share().is_some_and(|share| share >= 0.75);
        let load = supply.work(Rate(rate)).max(if is_full { supply.full_unit * ready } else { Work::ZERO });
        for (bound, longest) in settings.objective.stated() {
            let Some(limit) = supply.limits[bound] else { continue };
            self.lateness[bound].record(LoadSample {
                utilisation: load / (limit.capacity * ready),
                replicas: ready * supply.replicas_per_unit,
                queueing: limit.queueing,
                prior: Prior {
                    pooling: self.balance.evenness().unwrap_or(tuning::PRIOR_POOLING),
                    idle_share_of_bound: idle_seconds(&appraisal.pricing.model, appraisal.lengths, bound)
                        / longest.as_secs_f64(),
                },
                requests: rate * believed.elapsed,
                misses: believed.traffic.misses(bound).map(|misses| misses * believed.elapsed),
                has_backlog,
                service_seconds: supply.service_seconds,
                elapsed: believed.elapsed,
            });
        }
    }

    fn watch_pool_balance(&mut self, observation: &Observation, appraisal: &Appraisal, elapsed: f64) {
        let serving = observation.pools.iter().zip(&appraisal.capacities).filter(|(pool, _)| !pool.replicas.is_empty());
        let slowest = serving.clone().min_by(|a, b| a.1.0.total_cmp(&b.1.0));
        let fastest = serving.max_by(|a, b| a.1.0.total_cmp(&b.1.0));
        if let Some((slow, fast)) = slowest.zip(fastest).filter(|(slow, fast)| slow.1 < fast.1) {
            self.pool_balance.record(&slow.0.replicas, &fast.0.replicas, elapsed);
        }
    }

    pub fn appraise(&self, settings: &Settings, demand: &DemandModel, may_probe: bool) -> Appraisal {
        let (reference, lengths) = (demand.reference(), self.lengths().unwrap_or(demand.lengths()));
        let inter_token_seconds = settings.objective.bounds.inter_token_latency.map(|bound| bound.as_secs_f64());
        let priced = |profile: &Profile| Pricing { model: profile.model, inter_token_seconds };
        let own: Vec<Option<Profile>> = self
            .pools
            .iter()
            .zip(&settings.pools)
            .map(|(pool, spec)| pool.cost.profile(&spec.replica, reference, may_probe))
            .collect();

        // Ties go by name, since the order of the pools means nothing.
        let rank = |index: usize| {
            let ready = f64::from(self.pools[index].ready.unwrap_or(0));
            let capacity = own[index].map(|profile| ready * priced(&profile).rate(lengths));
            (capacity, self.pools[index].ready, std::cmp::Reverse(&self.pools[index].name))
        };
        let leading =
            (0..own.len()).reduce(|best, index| if rank(index) > rank(best) { index } else { best }).unwrap_or(0);
        let pricing =
            own[leading].as_ref().map_or(Pricing { model: ReplicaModel::usual(), inter_token_seconds: None }, priced);
        let request = demand.request(&pricing, lengths);

        let is_own_figure = |profile: &Profile| {
            let is_unlike = (priced(profile).rate(lengths) / pricing.rate(lengths)).ln().abs() > SAME_SPEED;
            profile.capacity == Source::Spec || is_unlike && !profile.is_unproven
        };
        let profiles: Vec<_> = own.iter().map(|profile| profile.filter(is_own_figure).or(own[leading])).collect();
        let capacity =
            |profile: &Option<Profile>| profile.map_or(Work(1.0), |profile| request * priced(&profile).rate(lengths));
        let mut capacities: Vec<Work> = profiles.iter().map(capacity).collect();
        if self.pool_balance.is_blind {
            let slowest = capacities.iter().copied().fold(Work(f64::MAX), Work::min);
            capacities.fill(slowest);
        }
        Appraisal { leading, profiles, capacities, pricing, lengths, request }
    }

    /// `None` until a replica's capacity is stated or has been seen.
    pub fn supply(&self, appraisal: &Appraisal, objective: Objective) -> Option<Supply> {
        let Appraisal { lengths, request, pricing, .. } = *appraisal;
        let profile = appraisal.profiles[appraisal.leading]?;
        let (model, unit) = (profile.model, appraisal.unit());
        let full_rate = model.full_rate(lengths);
        let per_unit = |rate: f64| unit * (rate / pricing.rate(lengths));

        let service_seconds = model.batch_at(pricing.rate(lengths), lengths) / pricing.rate(lengths);
        let swings_in_load = service_seconds / (service_seconds + 2.0 * tuning::RATE_WINDOW);
        let limit = |bound: Bound| {
            let longest = objective.bounds[bound]?.as_secs_f64();
            let (rate, wait_seconds) = match bound {
                // Beyond a full batch the time between tokens rises no further, so the bound is then far away.
                Bound::InterTokenLatency => {
                    (model.rate_within(longest, lengths).unwrap_or(f64::MAX).min(1.5 * full_rate), 0.0)
                }
                _ => (full_rate, (longest - idle_seconds(&model, lengths, bound)).max(0.0)),
            };
            let served = rate.min(full_rate);
            let slots = model.batch_at(served, lengths) * model.slowdown_at(served, lengths);
            let mut curve = self.lateness[bound].curve();
            if profile.is_unproven {
                curve.knee = curve.knee.min(1.0);
            }
            Some(Limit {
                capacity: per_unit(rate),
                lightest_seen: self.lateness[bound].lightest_seen(),
                queueing: Queueing { slots, requests_in_wait: rate * wait_seconds, swings_in_load },
                curve,
            })
        };
        Some(Supply {
            unit,
            full_unit: per_unit(full_rate),
            replicas_per_unit: appraisal.replicas_per_unit(),
            limits: ByBound::from_fn(limit),
            request,
            service_seconds,
            wait_seconds: objective.longest_wait().as_secs_f64(),
            is_unproven: profile.is_unproven,
            headroom: profile.headroom,
        })
    }

    /// The requests that one unit is known to run at once.
    pub fn slots(&self, appraisal: &Appraisal, settings: &Settings) -> Option<f64> {
        let leading = appraisal.leading;
        let proven = self.pools[leading].cost.proven_batch(&settings.pools[leading].replica)?;
        Some(proven.value * appraisal.replicas_per_unit())
    }

    pub fn expectation(&self, appraisal: &Appraisal, settings: &Settings, has_history: bool) -> Expectation {
        let profile = appraisal.profiles[appraisal.leading];
        let size: u32 = self.pools.iter().filter_map(PoolState::size).sum();
        let fastest = appraisal.capacities.iter().copied().fold(Work::ZERO, Work::max);
        let most_served = Rate(fastest / appraisal.request * f64::from(settings.max_replicas.max(size)));
        let service_seconds = |Profile { model, .. }: Profile| {
            let lengths = appraisal.lengths;
            (model.idle_service_seconds(lengths), model.batch(lengths) / model.full_rate(lengths))
        };
        Expectation {
            most_served: profile.filter(|profile| profile.capacity != Source::Cautious).map(|_| most_served),
            service_seconds: profile.filter(|profile| profile.concurrency.is_some()).map(service_seconds),
            has_history,
        }
    }

    /// Why more replicas would not help, if they would not.
    pub fn futility(&self, believed: &Believed, objective: Objective) -> Option<Futility> {
        let unreachable = objective.stated().find_map(|(bound, _)| {
            let share = self.lateness[bound].curve().floor;
            (share > objective.allowed_share()).then_some(Futility::Unreachable { bound, share })
        });
        self.balance.finding().or(believed.has_frozen_gauges().then_some(Futility::FrozenGauges)).or(unreachable)
    }

    /// A pool that has seen no start-up is taken to be as slow as the slowest that has.
    pub fn startup(&self, index: usize, settings: &Settings) -> (Sourced<SignedDuration>, Option<Startup>) {
        let of = |index: usize| self.pools[index].startups.estimate(settings.pools[index].replica.startup_time);
        let own = of(index);
        let others = (0..self.pools.len()).map(of).filter(|(time, _)| time.source != Source::Default);
        if own.0.source == Source::Default { others.max_by_key(|(time, _)| time.value).unwrap_or(own) } else { own }
    }

    pub fn estimate(&self, index: usize, appraisal: &Appraisal, settings: &Settings) -> ReplicaEstimate {
        let (startup_time, startup_phases) = self.startup(index, settings);
        let mut estimate = ReplicaEstimate {
            concurrency: self.pools[index].cost.proven_batch(&settings.pools[index].replica),
            max_requests_per_second: None,
            startup_time,
            startup_phases,
        };
        if let Some(profile) = appraisal.profiles[index] {
            let (model, lengths) = (profile.model, appraisal.lengths);
            let rate = Pricing { model, ..appraisal.pricing }.rate(lengths);
            let by_bound = (rate < model.full_rate(lengths)).then_some(Source::LatencyObjective);
            let batch = if by_bound.is_some() { model.batch_at(rate, lengths) } else { model.batch(lengths) };
            estimate.concurrency = by_bound.or(profile.concurrency).map(|source| Sourced { value: batch, source });
            estimate.max_requests_per_second =
                Some(Sourced { value: rate, source: by_bound.unwrap_or(profile.capacity) });
        }
        estimate
    }

    /// For each pool, whether its replicas have come to serve markedly more or less. The lateness models measure load
    /// against the leading pool's figure, so they follow it.
    pub fn capacity_changes(&mut self, appraisal: &Appraisal) -> Vec<Option<CapacityChange>> {
        let mut changes = vec![None; self.pools.len()];
        for (index, pool) in self.pools.iter_mut().enumerate() {
            let Some(profile) = appraisal.profiles[index] else { continue };
            let moves =
                pool.capacity_watch.follow(profile, appraisal.capacities[index], appraisal, pool.cost.has_evidence());
            changes[index] = moves.announcement;
            for bound in Bound::ALL.into_iter().filter(|_| index == appraisal.leading) {
                if let Some(factor) = moves.assumed.filter(|_| bound != Bound::InterTokenLatency) {
                    self.lateness[bound].rescale(factor);
                }
                if let Some(factor) = moves.changed {
                    self.lateness[bound].follow_capacity(factor);
                }
            }
        }
        changes
    }
}

/// What a request of these lengths takes of a bound on a replica that has nothing else to do.
fn idle_seconds(model: &ReplicaModel, lengths: Lengths, bound: Bound) -> f64 {
    match bound {
        Bound::QueueWait => 0.0,
        Bound::TimeToFirstToken => model.idle_first_token_seconds(lengths),
        Bound::InterTokenLatency => model.idle_token_seconds(lengths),
    }
}
