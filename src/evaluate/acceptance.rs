//! The result of one comparison: a verdict, and a standing for each rule.

use super::{Judgement, Outcome, PhaseResult, Timeline};
use crate::{
    admission::ByClass,
    forecast::Health,
    scaler::ReplicaEstimate,
    simulate::{Admissions, Peer, Totals},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setup {
    /// Foresail, in its one run.
    Simulated,
    /// What really happened.
    Measured,
    Default,
    Tuned,
}

impl Setup {
    pub fn name(self) -> &'static str {
        match self {
            Self::Simulated => "simulated",
            Self::Measured => "measured",
            Self::Default => "default",
            Self::Tuned => "tuned",
        }
    }
}

/// One row of the comparison.
#[derive(Clone, Debug, PartialEq)]
pub struct Standing {
    pub rule: &'static str,
    pub setup: Setup,
    pub settings: String,
    pub outcome: Outcome,
    /// Every run that tuning made.
    pub trials: Vec<Outcome>,
}

impl Standing {
    pub fn of(rule: &'static str, setup: Setup, settings: &str, timeline: &Timeline) -> Self {
        Self { rule, setup, settings: settings.to_owned(), outcome: timeline.outcome(), trials: Vec::new() }
    }

    /// A tuned rule that met the objective, and that needs no knowledge of the future to run.
    pub fn is_contender(&self, allowed: f64) -> bool {
        self.setup == Setup::Tuned && self.rule != Peer::Foresight.title() && self.outcome.meets(allowed)
    }

    pub fn label(&self) -> String {
        if self.setup == Setup::Simulated {
            self.rule.to_owned()
        } else {
            format!("{}, {}", self.rule, self.setup.name())
        }
    }
}

/// All that the acceptance page shows.
#[derive(Clone, Debug)]
pub struct Acceptance {
    pub judgement: Judgement,
    /// Foresail's.
    pub timeline: Timeline,
    /// That of the second standing, to draw beside it.
    pub rival: Option<Timeline>,
    /// Foresail first.
    pub standings: Vec<Standing>,
    /// Empty but for a drill.
    pub phases: Vec<PhaseResult>,
    pub admissions: Option<ByClass<Admissions>>,
    /// The fleet's at the end, where work was stored.
    pub with_stored_work: Option<Totals>,
    /// As the simulated core had them at the end.
    pub forecaster: Option<Health>,
    pub replica: Option<ReplicaEstimate>,
}

impl Acceptance {
    pub fn new(judgement: Judgement, timeline: Timeline, standings: Vec<Standing>) -> Self {
        Self {
            judgement,
            timeline,
            rival: None,
            standings,
            phases: Vec::new(),
            admissions: None,
            with_stored_work: None,
            forecaster: None,
            replica: None,
        }
    }
}
