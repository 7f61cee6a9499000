//! Pass, retest or block.

use jiff::SignedDuration;

use super::{Outcome, Timeline};
use crate::{spec::Objective, units::format_duration};

/// Lateness comes in clusters, so a window this near its objective may fall on either side next time.
const NEAR_MISS: f64 = 1.5;
/// The objective must allow at least this many late requests before it can be judged.
const FEWEST_ALLOWED: f64 = 20.0;
const MOST_MISSING: f64 = 0.2;
const SHORTEST_WINDOW: SignedDuration = SignedDuration::from_hours(1);

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Pass,
    /// There is too little evidence to say.
    Retest,
    Block,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Retest => "retest",
            Self::Block => "block",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Judgement {
    pub verdict: Verdict,
    /// Why, in sentences.
    pub findings: Vec<String>,
}

impl Judgement {
    pub fn new(verdict: Verdict, finding: String) -> Self {
        Self { verdict, findings: vec![finding] }
    }

    pub fn of_window(timeline: &Timeline, objective: Objective) -> Self {
        let missing = timeline.missing_share();
        if missing > MOST_MISSING {
            let finding = format!("Data is missing for {:.0}% of the window, too much to judge it.", 100.0 * missing);
            return Self::new(Verdict::Retest, finding);
        }
        if timeline.step * (timeline.moments.len() as i32) < SHORTEST_WINDOW {
            return Self::new(Verdict::Retest, "A window of under an hour is too short to judge.".to_owned());
        }
        let mut judgement = Self::of_lateness(timeline.outcome(), objective, "requests");
        let short = timeline.moments.iter().filter(|moment| moment.shortage).count();
        if short > 0 {
            let time = format_duration(timeline.step * short as i32);
            judgement.findings.push(format!("For {time} the limit was maxReplicas or the supply of GPUs."));
        }
        judgement
    }

    /// `requests` names the ones that `outcome` counts.
    pub(super) fn of_lateness(outcome: Outcome, objective: Objective, requests: &str) -> Self {
        let (late, allowed) = (outcome.late_share(), 1.0 - objective.attainment);
        if outcome.requests * allowed < FEWEST_ALLOWED {
            let (seen, needed) = (outcome.requests, FEWEST_ALLOWED / allowed);
            let finding = format!("{seen:.0} {requests} are too few to judge; this objective needs {needed:.0}.");
            return Self::new(Verdict::Retest, finding);
        }
        let (verdict, remark) = match late / allowed {
            ..=1.0 => (Verdict::Pass, ""),
            ..=NEAR_MISS => (Verdict::Retest, " That is a narrow miss: try a longer window."),
            _ => (Verdict::Block, ""),
        };
        let (late, allowed, wait) = (100.0 * late, 100.0 * allowed, format_duration(objective.longest_wait()));
        Self::new(
            verdict,
            format!("{late:.2}% of {requests} waited over {wait}; the objective allows {allowed:.2}%.{remark}"),
        )
    }

    pub fn add(&mut self, verdict: Verdict, finding: String) {
        self.verdict = self.verdict.max(verdict);
        self.findings.push(finding);
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::{simulate::Moment, units::MINUTE};

    fn verdict(arrivals: f64, late: f64, missing: usize) -> Verdict {
        let known = Moment { arrivals: Some(arrivals), late: Some(late), billed: Some(1.0), ..Moment::default() };
        let moments = [vec![known; 100 - missing], vec![Moment::default(); missing]].concat();
        let queue_wait = SignedDuration::from_secs(5);
        let objective = Objective {
            bounds: crate::spec::ByBound { queue_wait: Some(queue_wait), ..Default::default() },
            attainment: 0.99,
        };
        Judgement::of_window(&Timeline { start: Timestamp::UNIX_EPOCH, step: MINUTE, moments }, objective).verdict
    }

    #[test]
    fn lateness_decides_once_there_is_evidence() {
        assert_eq!(
            [0.09, 0.12, 0.16].map(|late| verdict(10.0, late, 10)),
            [Verdict::Pass, Verdict::Retest, Verdict::Block]
        );
    }

    #[test]
    fn few_requests_or_much_missing_data_never_pass() {
        assert_eq!([verdict(0.1, 0.0, 0), verdict(10.0, 0.0, 30), verdict(10.0, 0.0, 100)], [Verdict::Retest; 3]);
    }
}
