//! What one replica runs at once and completes each second when full.
//!
//! Concurrency is the level at which replicas were seen to queue. Capacity follows by Little's law, from
//! the service time at that level: a request's tokens, times the time a token takes in so full a batch.

use super::{Curve, sample::Sample};
use crate::{
    measure::PoolObservation,
    plan::Traffic,
    scaler::{Source, Sourced},
    spec::{DeclaredReplica, Objective},
};

/// A queue must last as long as the window that `running` is averaged over for that to be the limit.
const SATURATED_SECONDS: f64 = 75.0;

#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::scaler) struct CapacityMeter {
    pub revision: Option<String>,
    /// The most that a replica has been seen to run, since the limit was last found to be lower.
    pub fullest: f64,
    /// Whether requests queued at that level.
    pub saturated: bool,
    /// The mean output length, or 1 where the engine does not count tokens.
    pub tokens: f64,
    /// Service time for each of those tokens.
    pub pace: Curve,
    pub first_token: Curve,
    pub inter_token: Curve,
    queueing_for: f64,
}

type Figure = Option<Sourced<f64>>;

impl CapacityMeter {
    /// Takes a complete reading that stands for `elapsed` seconds.
    pub fn record(&mut self, pool: &PoolObservation, traffic: &Traffic, elapsed: f64) {
        if pool.revision.is_some() && pool.revision != self.revision {
            self.start_over(pool.revision.clone());
        }
        let by_replica = Sample::from_replicas(&pool.replicas);
        let Some(sample) = by_replica.or_else(|| Sample::from_totals(traffic, pool.ready?)) else { return };
        self.record_level(&sample, by_replica.is_some(), elapsed);

        // While load rises or falls steeply, the requests that complete are not a fair sample of those that run.
        let share = Curve::share(elapsed, sample.completed * elapsed) * if sample.settled { 1.0 } else { 0.1 };
        let held_back = by_replica.is_none() && sample.queueing && self.pace.recent.weight > 0.0;
        if share <= 0.0 || held_back {
            return;
        }
        if let Some(seconds) = sample.service_seconds {
            let tokens = sample.output_tokens.unwrap_or(1.0);
            if (tokens > 1.0) != (self.tokens > 1.0) {
                self.pace = Curve::default();
            }
            self.pace.record(sample.running, seconds / tokens, share);
            self.tokens += (tokens - self.tokens) * share / self.pace.recent.weight;
        }
        let latencies =
            [(&mut self.first_token, sample.first_token_seconds), (&mut self.inter_token, sample.inter_token_seconds)];
        for (curve, seconds) in latencies {
            if let Some(seconds) = seconds {
                curve.record(sample.running, seconds, share);
            }
        }
    }

    /// The concurrency, and the requests a second at that concurrency.
    pub fn estimate(&self, declared: &DeclaredReplica, objective: &Objective) -> (Figure, Figure) {
        let stated = |value| Sourced { value, source: Source::Spec };
        let rate = declared.max_requests_per_second.map(stated);
        let Some(limit) = declared.concurrency.map(|it| stated(it.into())).or_else(|| self.limit()) else {
            return (None, rate);
        };
        let throughput = |running: f64| Some(running / (self.pace.at(running)? * self.tokens));
        let reached = self.saturated || limit.source == Source::Spec && self.fullest >= 0.7 * limit.value;
        let source = if reached { Source::Measured } else { Source::Cautious };
        let rate = rate.or_else(|| Some(Sourced { value: throughput(limit.value)?, source }));

        let caps = [
            (&self.first_token, objective.bounds.time_to_first_token),
            (&self.inter_token, objective.bounds.inter_token_latency),
        ];
        let cap = caps.iter().filter_map(|(curve, most)| curve.reaches(most.as_ref()?.as_secs_f64())).reduce(f64::min);
        let Some(cap) = cap.map(|cap| cap.max(1.0)).filter(|&cap| cap < limit.value) else {
            return (Some(limit), rate);
        };
        let kept = throughput(cap).zip(throughput(limit.value)).map_or(cap / limit.value, |(at, full)| at / full);
        let capped = |value| Sourced { value, source: Source::LatencyObjective };
        (Some(capped(cap)), rate.map(|rate| capped(rate.value * kept)))
    }

    fn limit(&self) -> Figure {
        let fullest = (self.fullest > 0.0).then_some(self.fullest)?;
        Some(if self.saturated {
            Sourced { value: fullest.max(1.0), source: Source::Measured }
        } else {
            // A mean of n with no queue means that its swings, of about the root of n, fitted too. Planning
            // on that fills replicas a little further each time, until the limit shows.
            Sourced { value: (fullest + fullest.sqrt()).max(1.0), source: Source::Cautious }
        })
    }

    fn record_level(&mut self, sample: &Sample, by_replica: bool, elapsed: f64) {
        self.queueing_for = if sample.queueing { self.queueing_for + elapsed } else { 0.0 };
        if by_replica && self.queueing_for >= SATURATED_SECONDS {
            // Longer requests fill the cache sooner, so the limit can fall. Totals cannot tell that from one stuck pod.
            self.fullest = sample.fullest;
            self.saturated = true;
        } else if sample.queueing && sample.fullest >= 0.9 * self.fullest {
            self.saturated = true;
        } else if sample.fullest > 1.1 * self.fullest {
            self.saturated = false;
        }
        self.fullest = self.fullest.max(sample.fullest);
    }

    /// Another model or GPU: the old figures hold only until the first readings of the new one replace them.
    fn start_over(&mut self, revision: Option<String>) {
        if std::mem::replace(&mut self.revision, revision).is_some() {
            self.saturated = false;
            for curve in [&mut self.pace, &mut self.first_token, &mut self.inter_token] {
                curve.shape.weight *= 0.02;
                curve.recent.weight *= 0.3;
            }
        }
    }
}
