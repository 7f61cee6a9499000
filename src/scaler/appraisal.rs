//! What a role's models say at one moment: what each pool's replica is worth, and what a fleet of any size supplies.

use super::{
    ReplicaEstimate,
    demand::{DemandModel, Pricing},
    pool::PoolState,
    role::Role,
};
use crate::{
    measure::{Expectation, Lengths, Profile, Queueing, ReplicaModel, Savings, Source, Sourced},
    plan::{Limit, Supply},
    spec::{Bound, ByBound, Objective, Settings},
    tuning,
    units::{Rate, Work},
};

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
    /// The lengths of the request that work is counted in.
    pub reference: Lengths,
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
    pub fn appraise(&self, settings: &Settings, demand: &DemandModel, savings: Savings) -> Appraisal {
        let (usual, lengths) = (demand.usual(), self.lengths().unwrap_or(demand.lengths()));
        let inter_token_seconds = settings.objective.bounds.inter_token_latency.map(|bound| bound.as_secs_f64());
        let priced = |profile: &Profile| Pricing { model: profile.model, inter_token_seconds };
        let own: Vec<Option<Profile>> = self
            .pools
            .iter()
            .zip(&settings.pools)
            .map(|(pool, spec)| pool.cost.profile(&spec.replica, usual, savings))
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
            let is_unlike = (priced(profile).rate(lengths) / pricing.rate(lengths)).ln().abs() > tuning::SAME_SPEED;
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
        Appraisal { leading, profiles, capacities, pricing, lengths, reference: demand.reference(), request }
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
                loads_seen: self.lateness[bound].loads_seen(),
                has_seen_misses: self.lateness[bound].has_seen_misses(),
                has_evidence: self.lateness[bound].has_evidence(),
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
            is_stated: profile.capacity == Source::Spec,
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
            has_router: settings.router().is_some(),
        }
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
}

/// What a request of these lengths takes of a bound on a replica that has nothing else to do.
pub(super) fn idle_seconds(model: &ReplicaModel, lengths: Lengths, bound: Bound) -> f64 {
    match bound {
        Bound::QueueWait => 0.0,
        Bound::TimeToFirstToken => model.idle_first_token_seconds(lengths),
        Bound::InterTokenLatency => model.idle_token_seconds(lengths),
    }
}
