//! The acceptance drill: a steady planned load, then surprises that no history shows.
//!
//! No autoscaler can serve a surprise before a replica has had time to start. So each phase is
//! judged on what follows that time, and its lateness over the whole phase is only reported.

use std::ops::Range;

use super::{Judgement, Outcome, Timeline, Verdict};
use crate::{
    simulate::{Blueprint, Minute, Scenario, WARM_UP_MINUTES, synthetic},
    spec::Settings,
};

const LOADS: [f64; 3] = [1.2, 1.5, 2.0];
const HISTORY_MINUTES: usize = 7 * 1440;
/// To notice a rise and, once replicas are ready, to drain the queue.
const REACTION_MINUTES: usize = 3;
const BURST_MINUTES: usize = 3;
const SHORTAGE_MINUTES: usize = 15;
const LULL_MINUTES: usize = 40;
/// A phase is short enough for one cluster of late requests to outweigh the objective a few times.
const PHASE_TOLERANCE: f64 = 5.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Baseline,
    Burst,
    SustainedHigh,
    Fall,
    SecondPeak,
    GpuShortage,
}

impl Phase {
    const ALL: [Self; 6] =
        [Self::Baseline, Self::Burst, Self::SustainedHigh, Self::Fall, Self::SecondPeak, Self::GpuShortage];

    pub fn name(self) -> &'static str {
        match self {
            Self::Baseline => "baseline",
            Self::Burst => "burst",
            Self::SustainedHigh => "sustained high",
            Self::Fall => "fall",
            Self::SecondPeak => "second peak",
            Self::GpuShortage => "GPU shortage",
        }
    }

    /// Its stretches in order. The last is the one that is judged.
    fn stretches(self, grace: usize) -> Vec<(usize, Stretch)> {
        use Stretch::{High, Planned, Starved};
        match self {
            Self::Baseline | Self::Fall => vec![(LULL_MINUTES, Planned)],
            Self::Burst => vec![(BURST_MINUTES, High), (grace, Planned), (20, Planned)],
            Self::SustainedHigh => vec![(grace, High), (40, High)],
            Self::SecondPeak => vec![(grace, High), (20, High)],
            Self::GpuShortage => vec![(LULL_MINUTES, Planned), (SHORTAGE_MINUTES, Starved), (grace, High), (20, High)],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stretch {
    Planned,
    High,
    /// High, and no further GPU can be had.
    Starved,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PhaseResult {
    pub phase: Phase,
    /// Times the planned load.
    pub load: f64,
    /// In the time line.
    pub steps: Range<usize>,
    pub whole: Outcome,
    /// Once replicas have had time to start.
    pub settled: Outcome,
    pub failure: Option<&'static str>,
}

#[derive(Clone, Debug)]
struct Stage {
    phase: Phase,
    load: f64,
    steps: Range<usize>,
    judged: Range<usize>,
}

#[derive(Clone, Debug)]
pub struct Drill {
    pub scenario: Scenario,
    stages: Vec<Stage>,
}

impl Drill {
    /// `planned` is in requests a second.
    pub fn new(planned: f64, blueprint: &Blueprint) -> Self {
        let slowest = blueprint.pools.iter().map(|pool| pool.startup.minutes_for_slowest()).max().unwrap_or(0);
        let grace = slowest + REACTION_MINUTES;
        let (mut stages, mut script) = (Vec::new(), Vec::new());
        for (load, phase) in LOADS.into_iter().flat_map(|load| Phase::ALL.map(|phase| (load, phase))) {
            let (start, mut judged_from) = (script.len(), 0);
            for (minutes, stretch) in phase.stretches(grace) {
                judged_from = script.len();
                let factor = if stretch == Stretch::Planned { 1.0 } else { load };
                script.extend(std::iter::repeat_n((factor, stretch != Stretch::Starved), minutes));
            }
            stages.push(Stage { phase, load, steps: start..script.len(), judged: judged_from..script.len() });
        }
        let steady = synthetic::steady(HISTORY_MINUTES + script.len(), planned, blueprint.seed);
        let first = HISTORY_MINUTES - WARM_UP_MINUTES;
        let script = std::iter::repeat_n((1.0, true), WARM_UP_MINUTES).chain(script);
        let minutes = script.zip(&steady.raw_rates()[first..]).map(|((factor, gpus_available), rate)| Minute {
            load: (factor * f64::from(*rate)).into(),
            known: true,
            gpus_available,
        });
        let scenario = Scenario { history: steady.slice(0..first).into(), minutes: minutes.collect() };
        Self { scenario: scenario.with_drawn_history(blueprint.seed), stages }
    }

    pub(super) fn judge(&self, timeline: &Timeline, settings: &Settings) -> (Judgement, Vec<PhaseResult>) {
        let settled = timeline.outcome_of(self.stages.iter().flat_map(|stage| stage.judged.clone()));
        let mut judgement = Judgement::of_lateness(settled, settings.objective, "requests in settled traffic");
        let results: Vec<_> = self.stages.iter().map(|stage| stage.judge(timeline, settings)).collect();
        for PhaseResult { phase, load, failure, .. } in &results {
            if let Some(failure) = failure {
                judgement.add(Verdict::Block, format!("At {load}x, {}: {failure}.", phase.name()));
            }
        }
        (judgement, results)
    }
}

impl Stage {
    fn judge(&self, timeline: &Timeline, settings: &Settings) -> PhaseResult {
        let settled = timeline.outcome_of(self.judged.clone());
        let moments = &timeline.moments[self.steps.clone()];
        let failure = match self.phase {
            _ if settled.misses(PHASE_TOLERANCE * settings.objective.allowed_share()) => {
                let capped = moments.last().and_then(|last| last.desired) >= Some(settings.max_replicas.into());
                Some(if capped { "still late at maxReplicas" } else { "still late once replicas had time to start" })
            }
            // A smaller fall may lie within one replica, or within the margin.
            Phase::Fall if self.load >= 2.0 => {
                let (first, last) = (moments[0].ready, moments[moments.len() - 1].ready);
                (last >= first && last > Some(f64::from(settings.min_replicas) + 1.0))
                    .then_some("no replica was let go")
            }
            Phase::GpuShortage => {
                let starved = &moments[LULL_MINUTES..LULL_MINUTES + SHORTAGE_MINUTES];
                let wanted = starved.iter().filter(|moment| moment.starting > Some(0.0)).count();
                let unsaid = 2 * wanted > starved.len() && !starved.iter().any(|moment| moment.shortage);
                unsaid.then_some("the status did not report it")
            }
            _ => None,
        };
        let whole = timeline.outcome_of(self.steps.clone());
        PhaseResult { phase: self.phase, load: self.load, steps: self.steps.clone(), whole, settled, failure }
    }
}
