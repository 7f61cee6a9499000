//! Judging a live scaler by what its gauges recorded.

use jiff::SignedDuration;

use super::{Acceptance, Judgement, Moment, Setup, Standing, Timeline};
use crate::{
    simulate::{Blueprint, Overrides, Scenario, ScenarioError},
    spec::{DeclaredReplica, Mode, Settings},
    units::{MINUTE, Series},
};

/// The peers' predictors learn from this much, whatever the scaler keeps.
pub const PEERS_HISTORY: SignedDuration = SignedDuration::from_hours(24 * 7);

pub struct TrackRecord {
    /// Whoever scaled it.
    pub real: Timeline,
    /// Foresail's simulated fleet, which has a plan only in the minutes of Shadow mode.
    pub shadow: Timeline,
    pub models: Vec<String>,
    pub versions: Vec<String>,
    /// What Foresail last took a replica to be.
    pub replica: DeclaredReplica,
}

impl TrackRecord {
    /// The mode that most of the window was in. With nothing recorded, it is `present`.
    pub fn prevailing_mode(&self, present: Mode) -> Mode {
        let missing_as_active = self.minutes_in(Mode::Active, &self.real).missing_share();
        let missing_as_shadow = self.minutes_in(Mode::Shadow, &self.shadow).missing_share();
        if missing_as_shadow < missing_as_active {
            Mode::Shadow
        } else if missing_as_active < 1.0 {
            Mode::Active
        } else {
            present
        }
    }

    /// Foresail's verdict on the minutes that were in `mode`. In Shadow the real fleet stands beside it.
    pub fn judge(&self, mode: Mode) -> Acceptance {
        let real = self.minutes_in(mode, &self.real);
        let (own, rival, setup, note) = match mode {
            Mode::Active => (real, None, Setup::Measured, "the objective"),
            Mode::Shadow => (self.minutes_in(mode, &self.shadow), Some(real), Setup::Simulated, "in Shadow mode"),
        };
        let mut judgement = Judgement::of_window(&own);
        if self.models.is_empty() {
            judgement.findings.push("Prometheus holds no decision of this scaler then. Does it scrape serve?".into());
        }
        let mut standings = vec![Standing::of("Foresail", setup, note, &own)];
        standings
            .extend(rival.iter().map(|real| Standing::of("Present autoscaler", Setup::Measured, "as it is", real)));
        Acceptance { rival, ..Acceptance::new(judgement, own, standings) }
    }

    /// A fleet of the replicas that Foresail took these to be. `None` if it knew too little of them.
    pub fn blueprint(&self, settings: &Settings) -> Option<Blueprint> {
        let DeclaredReplica { concurrency, max_requests_per_second, startup_time, .. } = self.replica;
        let is_known = concurrency.is_some() && max_requests_per_second.is_some() && startup_time.is_some();
        is_known.then(|| Blueprint::new(settings, &Overrides { replica: self.replica, ..Overrides::default() }))
    }

    /// `fleet`, with every minute of the other mode unknown.
    fn minutes_in(&self, mode: Mode, fleet: &Timeline) -> Timeline {
        let mut kept = fleet.clone();
        for (moment, simulated) in kept.moments.iter_mut().zip(&self.shadow.moments) {
            let mode_then = if simulated.desired.is_some() { Mode::Shadow } else { Mode::Active };
            if mode_then != mode {
                *moment = Moment::default();
            }
        }
        kept
    }
}

/// The minutes that were `judged`, for the peers to be run on. `history` is the demand before them.
pub fn peers_scenario(judged: &Timeline, history: &Series) -> Result<Scenario, ScenarioError> {
    let start = judged.start - PEERS_HISTORY;
    let before =
        (0..PEERS_HISTORY.as_mins() as i32).map(|minute| history.rate(history.index_of(start + MINUTE * minute)?));
    let within = judged.moments.iter().map(|moment| moment.arrivals.filter(|_| moment.is_known()));
    let trace = Series::new(start, MINUTE, before.chain(within));
    let scenario = Scenario::from_trace(&trace.into(), Some(judged.start), None)?;
    scenario.check_size()?;
    Ok(scenario)
}
