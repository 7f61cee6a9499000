//! The pools that stand in for each other, and what has been learned of serving on them.

use jiff::SignedDuration;

use super::{
    CapacityChange,
    appraisal::{Appraisal, idle_seconds},
    pool::PoolState,
};
use crate::{
    measure::{
        Balance, Believed, Futility, LatenessModel, LengthMeter, Lengths, LoadSample, Observation, PoolBalance,
        PoolObservation, Prior, ReplicaReading, Source, Sourced, Spread, Startup,
    },
    spec::{Bound, ByBound, Objective, Settings},
    tuning,
    units::{FadingRatio, Rate, Work, smoothing},
};

const INTERACTIVE_MEMORY_SECONDS: f64 = 900.0;

#[derive(Clone, Debug, Default)]
pub(super) struct Role {
    /// In the order of the settings.
    pub pools: Vec<PoolState>,
    pub lateness: ByBound<LatenessModel>,
    pub pool_balance: PoolBalance,
    pub lengths: LengthMeter,
    balance: Balance,
    interactive: FadingRatio,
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
        settings: &Settings,
    ) {
        let elapsed = believed.elapsed;
        let supply = self.supply(appraisal, settings.objective);
        let service_seconds = supply.map_or(0.0, |supply| supply.service_seconds);
        if elapsed <= 0.0 {
            return;
        }
        self.lengths.record(observation.replicas(), elapsed, service_seconds, settings.kind());
        let lengths = self.lengths();
        let counts_tokens = observation.replicas().any(|replica| replica.output_tokens_per_second > Some(0.0));
        let is_read_by_replica = observation.replicas().any(|replica| replica.completed_per_second.is_some());
        for ((pool, seen), spec) in self.pools.iter_mut().zip(&observation.pools).zip(&settings.pools) {
            pool.cost.follow_revision(seen.revision.as_ref());
            // Lengths are not known until a request has ended.
            if is_read_by_replica && (lengths.is_some() || !counts_tokens) {
                pool.cost.record_replicas(&seen.replicas, &spec.replica, lengths, elapsed);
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
