//! The quantities that a preset reads, and the signals that they add up to.

use super::Trace;
use crate::measure::ReplicaReading;

/// The label that says which term a series of a reply is.
pub(super) const TERM_LABEL: &str = "foresail_term";

/// Rates are per second. A term that an engine lacks is absent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Term {
    /// Present while the pod's samples are fresh and there are enough for a rate.
    Reporting,
    /// Present while the pod is scraped, though it may have no series yet.
    Scraped,
    /// Present where a pod that reports before and after does not.
    Silent,
    Arrived,
    /// The interactive part of the arrivals.
    Interactive,
    Finished,
    Refused,
    Waiting,
    WaitingChange,
    /// The shortest that the queue was.
    Backlog,
    Running,
    RunningChange,
    MeanRunning,
    /// Completions asked for, over requests: vLLM counts a request with `n` of them `n` times.
    Choices,
    ChoiceRequests,
    InputTokens,
    OutputTokens,
    QueueSeconds,
    Queued,
    /// Cumulative, by `le`.
    QueueBucket,
    /// Turned away by the sidecar, and so never served in time.
    Shed,
    Expired,
    ServiceSeconds,
    Served,
    /// Waiting and service together.
    TotalSeconds,
    Timed,
    FirstTokenSeconds,
    FirstTokens,
    InterTokenSeconds,
    InterTokens,
}

const TERMS: usize = Term::InterTokens as usize + 1;

/// The terms of one pod, or of a fleet in one minute.
#[derive(Clone, Debug, Default)]
pub(super) struct Terms {
    values: [Option<f64>; TERMS],
    /// Upper bound and cumulative rate.
    buckets: Vec<(f64, f64)>,
}

impl Terms {
    /// Adds a value of one series of a reply.
    pub fn add(&mut self, trace: &Trace, value: f64) {
        let Ok(term) = trace.label(TERM_LABEL).parse::<usize>() else { return };
        if term == Term::QueueBucket as usize {
            let Ok(bound) = trace.label("le").parse::<f64>() else { return };
            match self.buckets.binary_search_by(|(known, _)| known.total_cmp(&bound)) {
                Ok(index) => self.buckets[index].1 += value,
                Err(index) => self.buckets.insert(index, (bound, value)),
            }
        } else if let Some(sum) = self.values.get_mut(term) {
            *sum.get_or_insert(0.0) += value;
        }
    }

    pub fn get(&self, term: Term) -> Option<f64> {
        self.values[term as usize]
    }

    pub fn has(&self, term: Term) -> bool {
        self.get(term).is_some()
    }

    fn or_zero(&self, term: Term) -> f64 {
        self.get(term).unwrap_or(0.0)
    }

    fn ratio(&self, total: Term, count: Term) -> Option<f64> {
        Some(self.get(total)? / self.get(count).filter(|count| *count > 0.0)?)
    }

    /// A term in whole requests.
    fn requests(&self, term: Term) -> Option<f64> {
        Some(self.get(term)? / self.ratio(Term::Choices, Term::ChoiceRequests).unwrap_or(1.0).max(1.0))
    }

    pub fn counts_requests(&self) -> bool {
        self.has(Term::Arrived) || self.has(Term::Finished)
    }

    /// Without a counter of arrivals, they are what left plus what piled up. That can dip below zero
    /// for one pod, when clients hang up, so only a fleet's sum is floored.
    pub fn arrivals(&self) -> f64 {
        self.get(Term::Arrived).unwrap_or_else(|| {
            let accepted = [Term::Finished, Term::WaitingChange, Term::RunningChange];
            accepted.into_iter().filter_map(|term| self.requests(term)).sum::<f64>() + self.or_zero(Term::Refused)
        })
    }

    pub fn waiting(&self) -> Option<f64> {
        self.requests(Term::Waiting)
    }

    /// An engine with no gauge for it gives it by Little's law.
    pub fn running(&self) -> Option<f64> {
        let by_time = || Some((self.get(Term::TotalSeconds)? - self.get(Term::QueueSeconds)?).max(0.0));
        self.requests(Term::Running).or_else(by_time)
    }

    /// Requests a second that waited longer than `limit` seconds.
    pub fn late(&self, limit: f64) -> Option<f64> {
        let (queued, seconds) = (self.get(Term::Queued)?, self.get(Term::QueueSeconds)?);
        let share = if queued <= 0.0 || seconds < least_queue_seconds(limit) {
            0.0
        } else if let Some(above) = self.buckets.iter().position(|(bound, _)| *bound >= limit) {
            let (low, high) = (above.checked_sub(1).map_or((0.0, 0.0), |it| self.buckets[it]), self.buckets[above]);
            1.0 - (low.1 + (high.1 - low.1) * (limit - low.0) / (high.0 - low.0)) / queued
        } else {
            // Only the mean is known. Waits in a queue are close to exponential.
            (-limit * queued / seconds).exp()
        };
        Some(
            share.clamp(0.0, 1.0) * self.requests(Term::Queued)?
                + self.or_zero(Term::Shed)
                + self.or_zero(Term::Expired),
        )
    }

    pub fn replica(&self) -> ReplicaReading {
        // Behind the sidecar, the wait is over before the engine's clocks start.
        let queue = self.ratio(Term::QueueSeconds, Term::Queued).filter(|_| !self.has(Term::Served)).unwrap_or(0.0);
        let after_queue = |total, count| self.ratio(total, count).map(|mean| mean - queue).filter(|it| *it > 0.0);
        ReplicaReading {
            waiting: self.waiting(),
            cache_usage: None,
            running: self.requests(Term::MeanRunning).or(self.running()),
            completed_per_second: self.requests(Term::Finished).or(self.get(Term::Served)),
            input_tokens_per_second: self.get(Term::InputTokens),
            output_tokens_per_second: self.get(Term::OutputTokens),
            service_seconds: after_queue(Term::TotalSeconds, Term::Timed)
                .or(self.ratio(Term::ServiceSeconds, Term::Served)),
            first_token_seconds: after_queue(Term::FirstTokenSeconds, Term::FirstTokens),
            inter_token_seconds: self.ratio(Term::InterTokenSeconds, Term::InterTokens),
        }
    }
}

/// Below this rate of time spent queueing, all the waits of the longest window add up to less than
/// `limit`. No request was late, and the pod's buckets need not be fetched.
pub(super) fn least_queue_seconds(limit: f64) -> f64 {
    limit / super::promql::LONG_WINDOW_SECONDS
}

/// Floors a sum of [`Terms::arrivals`] and lets NaN through, for the core to reject.
pub(super) fn at_least_zero(arrivals: f64) -> f64 {
    if arrivals < 0.0 { 0.0 } else { arrivals }
}
