//! Pass, retest or block.

use jiff::SignedDuration;

use super::{Outcome, Timeline, timeline::MOST_MISSING};
use crate::{spec::Objective, units::format_duration};

/// Lateness comes in clusters, so a window this near its objective may fall on either side next time.
const NEAR_MISS: f64 = 1.5;
/// The objective must allow at least this many late requests before it can be judged.
const FEWEST_ALLOWED: f64 = 20.0;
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

    pub fn of_window(timeline: &Timeline) -> Self {
        let missing = timeline.missing_share();
        if missing > MOST_MISSING {
            let finding = format!("Data is missing for {:.0}% of the window, too much to judge it.", 100.0 * missing);
            return Self::new(Verdict::Retest, finding);
        }
        if timeline.step * (timeline.moments.len() as i32) < SHORTEST_WINDOW {
            return Self::new(Verdict::Retest, "A window of under an hour is too short to judge.".to_owned());
        }
        let mut judgement = Self::of_lateness(timeline.outcome(), timeline.objective, "requests");
        let short = timeline.moments.iter().filter(|moment| moment.shortage).count();
        if short > 0 {
            let time = format_duration(timeline.step * short as i32);
            judgement.findings.push(format!("For {time} the limit was maxReplicas or the supply of GPUs."));
        }
        judgement
    }

    /// `requests` names the ones that `outcome` counts.
    pub(super) fn of_lateness(outcome: Outcome, objective: Objective, requests: &str) -> Self {
        let allowed = objective.allowed_share();
        if outcome.requests * allowed < FEWEST_ALLOWED {
            let (seen, needed) = (outcome.requests, FEWEST_ALLOWED / allowed);
            let finding = format!("{seen:.0} {requests} are too few to judge; this objective needs {needed:.0}.");
            return Self::new(Verdict::Retest, finding);
        }
        let mut judgement = Self { verdict: Verdict::Pass, findings: Vec::new() };
        if let Some(bound) = outcome.unknown_bound {
            judgement.add(Verdict::Retest, format!("How many {requests} missed {} is unknown.", bound.name()));
        }
        if let Some((bound, late)) = outcome.worst_bound() {
            let (verdict, remark) = match late / allowed {
                ..=1.0 => (Verdict::Pass, ""),
                ..=NEAR_MISS => (Verdict::Retest, " That is a narrow miss: try a longer window."),
                _ => (Verdict::Block, ""),
            };
            let (name, limit) = (bound.name(), objective.bounds[bound].map(format_duration).unwrap_or_default());
            let (late, allowed) = (100.0 * late, 100.0 * allowed);
            let finding =
                format!("{late:.2}% of {requests} missed {name} ({limit}); the objective allows {allowed:.2}%.");
            judgement.add(verdict, finding + remark);
        }
        judgement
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
    use crate::{evaluate::Moment, spec::ByBound, units::MINUTE};

    /// A hundred minutes under an objective on the first token and the stream.
    fn judge(arrivals: f64, slow_first_tokens: f64, slow_streams: Option<f64>, missing: usize) -> Judgement {
        let misses = ByBound {
            queue_wait: Some(arrivals),
            time_to_first_token: Some(slow_first_tokens),
            inter_token_latency: slow_streams,
        };
        let known = Moment { arrivals: Some(arrivals), misses, billed: Some(1.0), ..Moment::default() };
        let moments = [vec![known; 100 - missing], vec![Moment::default(); missing]].concat();
        let bounds = ByBound {
            queue_wait: None,
            time_to_first_token: Some(SignedDuration::from_secs(1)),
            inter_token_latency: Some(SignedDuration::from_millis(50)),
        };
        let objective = Objective { bounds, attainment: 0.99 };
        Judgement::of_window(&Timeline { start: Timestamp::UNIX_EPOCH, step: MINUTE, objective, moments })
    }

    #[test]
    fn the_worst_kept_of_the_stated_bounds_decides() {
        let verdicts = [0.09, 0.12, 0.16].map(|slow_streams| judge(10.0, 0.08, Some(slow_streams), 10).verdict);
        assert_eq!(verdicts, [Verdict::Pass, Verdict::Retest, Verdict::Block]);
        let findings = judge(10.0, 0.5, Some(0.2), 0).findings;
        assert_eq!(findings, ["5.00% of requests missed timeToFirstToken (1s); the objective allows 1.00%."]);
    }

    #[test]
    fn few_requests_or_much_missing_data_never_pass() {
        for (arrivals, missing) in [(0.1, 0), (10.0, 30), (10.0, 100)] {
            assert_eq!(judge(arrivals, 0.0, Some(0.0), missing).verdict, Verdict::Retest);
        }
    }

    #[test]
    fn an_unknown_bound_never_passes_and_hides_no_miss_of_another() {
        let unknown = judge(10.0, 0.0, None, 0);
        assert_eq!(unknown.verdict, Verdict::Retest);
        assert_eq!(unknown.findings[0], "How many requests missed interTokenLatency is unknown.");
        assert_eq!(judge(10.0, 1.0, None, 0).verdict, Verdict::Block);
    }
}
