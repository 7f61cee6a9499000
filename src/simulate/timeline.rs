//! What happened, on one time axis. A simulation records one, and so does Prometheus.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};

use super::{
    Fleet, Rule, Simulation, TICK_SECONDS,
    rules::Ground,
    workload::{Minute, WARM_UP_MINUTES},
};
use crate::units::MINUTE;

/// One step. Rates are a second, levels are means, and `None` is unknown.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Moment {
    pub arrivals: Option<f64>,
    pub late: Option<f64>,
    pub waiting: Option<f64>,
    /// The forecast's peak within the lead.
    pub expected: Option<f64>,
    /// The same with the margin.
    pub planned: Option<f64>,
    pub desired: Option<f64>,
    pub reason: Option<String>,
    pub shortage: bool,
    pub ready: Option<f64>,
    pub starting: Option<f64>,
    /// The replicas that are paid for.
    pub billed: Option<f64>,
}

impl Moment {
    /// Whether it can be scored.
    pub fn is_known(&self) -> bool {
        self.arrivals.is_some() && self.late.is_some() && self.billed.is_some()
    }
}

/// Over the moments that are known.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Outcome {
    pub requests: f64,
    pub late: f64,
    pub replica_hours: f64,
}

impl Outcome {
    pub fn late_share(self) -> f64 {
        if self.requests > 0.0 { (self.late / self.requests).min(1.0) } else { 0.0 }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Timeline {
    pub start: Timestamp,
    pub step: SignedDuration,
    pub moments: Vec<Moment>,
}

impl Timeline {
    /// Runs `rule` through the workload, and returns the window's record with the simulation as it ended.
    pub(super) fn record<R: Rule>(ground: Ground, rule: R) -> (Self, Simulation<R>) {
        let Ground { workload, model, .. } = ground;
        let opening = workload.minutes.iter().take(15).map(|minute| minute.rate).fold(0.0, f64::max);
        let mut simulation = Simulation::new(model, rule, workload.start(), ground.replicas_for(opening, 0.7));
        let mut moments: Vec<_> = workload.minutes.iter().map(|minute| run_minute(&mut simulation, *minute)).collect();
        moments.drain(..WARM_UP_MINUTES);
        (Self { start: workload.window().start, step: MINUTE, moments }, simulation)
    }

    pub fn time_at(&self, index: usize) -> Timestamp {
        self.start + self.step * index as i32
    }

    pub fn window(&self) -> Range<Timestamp> {
        self.start..self.time_at(self.moments.len())
    }

    pub fn missing_share(&self) -> f64 {
        self.moments.iter().filter(|moment| !moment.is_known()).count() as f64 / self.moments.len().max(1) as f64
    }

    pub fn outcome(&self) -> Outcome {
        self.outcome_of(0..self.moments.len())
    }

    pub fn outcome_of(&self, steps: impl Iterator<Item = usize>) -> Outcome {
        let seconds = self.step.as_secs_f64();
        let known = steps.map(|step| &self.moments[step]).filter_map(|it| Some((it.arrivals?, it.late?, it.billed?)));
        known.fold(Outcome::default(), |sum, (arrivals, late, billed)| Outcome {
            requests: sum.requests + seconds * arrivals,
            late: sum.late + seconds * late,
            replica_hours: sum.replica_hours + seconds * billed / 3600.0,
        })
    }
}

fn run_minute<R: Rule>(simulation: &mut Simulation<R>, minute: Minute) -> Moment {
    const TICKS: u32 = 60 / TICK_SECONDS;
    simulation.fleet.set_gpus_available(minute.gpus_available);
    let before = simulation.fleet.totals();
    let levels = |fleet: &Fleet| [fleet.waiting() as f64, fleet.ready().into(), fleet.starting().into()];
    let mut means = [0.0; 3];
    for _ in 0..TICKS {
        simulation.tick(minute.rate);
        means.iter_mut().zip(levels(&simulation.fleet)).for_each(|(mean, level)| *mean += level / f64::from(TICKS));
    }
    if !minute.known {
        return Moment::default();
    }
    let (totals, decision) = (simulation.fleet.totals().since(before), simulation.rule.decision());
    let forecast = decision.and_then(|decision| decision.forecast);
    let [waiting, ready, starting] = means.map(Some);
    Moment {
        arrivals: Some(totals.arrived as f64 / 60.0),
        late: Some(totals.late as f64 / 60.0),
        waiting,
        expected: forecast.map(|term| term.expected_rate),
        planned: forecast.map(|term| term.planned_rate),
        desired: Some(decision.map_or(simulation.fleet.asked(), |decision| decision.desired_replicas).into()),
        reason: decision.map(|decision| decision.reason.name().to_owned()),
        shortage: decision.is_some_and(|decision| decision.shortage.is_some()),
        ready,
        starting,
        billed: Some(totals.replica_seconds as f64 / 60.0),
    }
}
