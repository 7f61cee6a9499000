//! The signals that one pod's terms add up to.

use super::terms::{Term, Terms};
use crate::{measure::ReplicaReading, spec::Bound};

impl Terms {
    fn choices_per_request(&self) -> f64 {
        self.ratio(Term::Choices, Term::ChoiceRequests).unwrap_or(1.0).max(1.0)
    }

    /// A term in whole requests.
    fn requests(&self, term: Term) -> Option<f64> {
        Some(self.get(term)? / self.choices_per_request())
    }

    fn requests_or_zero(&self, term: Term) -> f64 {
        self.requests(term).unwrap_or(0.0)
    }

    fn is_behind_sidecar(&self) -> bool {
        self.has(Term::Served)
    }

    pub fn counts_requests(&self) -> bool {
        self.has(Term::Arrived) || self.has(Term::Finished)
    }

    /// Without a counter of arrivals, they are what ended in any way plus what piled up. That can dip below zero for
    /// one pod, so only a fleet's sum is floored.
    pub fn arrivals(&self) -> f64 {
        let piled_up = self.requests_or_zero(Term::WaitingChange) + self.requests_or_zero(Term::RunningChange);
        let taken_or_refused = self.completed().unwrap_or(0.0) + self.turned_away() + piled_up;
        let Some(arrived) = self.get(Term::Arrived) else {
            return taken_or_refused + self.unfinished() + self.or_zero(Term::Cancelled);
        };
        let calls = arrived - self.or_zero(Term::Invalid);
        // An engine splits a call into a request for each input and sample, and its capacity is measured in those.
        if self.has(Term::Finished) && taken_or_refused > calls { taken_or_refused } else { calls }
    }

    fn completed(&self) -> Option<f64> {
        let by_engine = self.requests(Term::Finished).map(|finished| finished - self.requests_or_zero(Term::Failed));
        by_engine.or(self.get(Term::Served))
    }

    /// Refused or dropped by the server.
    fn turned_away(&self) -> f64 {
        let by_cause = self.or_zero(Term::Refused) + self.or_zero(Term::Expired) + self.requests_or_zero(Term::Failed);
        by_cause.max(self.or_zero(Term::ServerErrors))
    }

    /// A refusal that comes after a stream has begun has no error status, and must not count again as a client that left.
    pub fn unfinished(&self) -> f64 {
        let refused_in_streams = (self.or_zero(Term::Refused) - self.or_zero(Term::ServerErrors)).max(0.0);
        at_least_zero(self.or_zero(Term::Unfinished) - refused_in_streams)
    }

    /// Requests that never got a first token, apart from the [`Term::Unfinished`].
    pub fn lost(&self) -> f64 {
        // An engine that does not say when a client left is taken to have lost it to the queue, if it had one.
        let had_queue = self.or_zero(Term::Waiting) > 0.0 || self.or_zero(Term::WaitingChange) < 0.0;
        let cancelled = if had_queue { self.or_zero(Term::Cancelled) } else { 0.0 };
        self.turned_away() + self.or_zero(Term::LeftQueue) + cancelled
    }

    /// The [`Term::Unfinished`] that got no first token. The others got one, and have neither finished nor are running.
    /// Requests that run and have no token yet put this off by a few, either way.
    pub fn left_before_first_token(&self) -> f64 {
        let (Some(began), Some(finished)) = (self.requests(Term::FirstTokens), self.requests(Term::Finished)) else {
            return self.unfinished();
        };
        if self.has(Term::Young) {
            // Its calls are not compared yet, so those who left it late must not be set against other pods' losses.
            return 0.0;
        }
        let left_later = began - finished - self.requests_or_zero(Term::RunningChange);
        self.unfinished() - left_later
    }

    /// Requests that were not lost and took longer than `limit` seconds.
    pub fn slow(&self, bound: Bound, limit: f64) -> Option<f64> {
        let sequences = match bound {
            Bound::QueueWait => self.slow_waits(limit),
            Bound::TimeToFirstToken if self.is_behind_sidecar() => self.slow_first_tokens_behind_sidecar(limit),
            Bound::TimeToFirstToken | Bound::InterTokenLatency => self.histograms[bound].above(limit),
        };
        Some(sequences? / self.choices_per_request())
    }

    fn slow_waits(&self, limit: f64) -> Option<f64> {
        if let Some(slow) = self.histograms.queue_wait.above(limit) {
            // Those who left are counted as lost already, and are the ones who waited longest.
            return Some(at_least_zero(slow - self.or_zero(Term::LeftQueue)));
        }
        // Only the mean is known. Waits in a queue are close to exponential.
        let (queued, seconds) = (self.get(Term::Queued)?, self.queue_seconds()?);
        Some(if seconds > 0.0 { queued * (-limit * queued / seconds).exp() } else { 0.0 })
    }

    /// The engine's clock starts when the wait in the sidecar is over, so the two add up.
    fn slow_first_tokens_behind_sidecar(&self, limit: f64) -> Option<f64> {
        let (waits, in_engine) = (&self.histograms.queue_wait, &self.histograms.time_to_first_token);
        let share = in_engine.share_of_sums_above(waits, limit)?;
        let slow = (share * waits.total()?).max(waits.above(limit)?);
        // As for the wait alone, those who left are counted already. They are no part of the engine's own slow ones.
        let left = self.or_zero(Term::LeftQueue);
        let slow_in_engine = in_engine.share_above(limit)? * (waits.total()? - left);
        Some(if share.is_nan() { share } else { (slow - left).max(slow_in_engine).max(0.0) })
    }

    /// vLLM records a huge negative wait for a request that fails before it is scheduled.
    fn queue_seconds(&self) -> Option<f64> {
        self.get(Term::QueueSeconds).filter(|seconds| *seconds >= 0.0)
    }

    pub fn waiting(&self) -> Option<f64> {
        self.requests(Term::Waiting)
    }

    /// An engine with no gauge for it gives it by Little's law.
    pub fn running(&self) -> Option<f64> {
        let by_time = || Some((self.get(Term::TotalSeconds)? - self.queue_seconds()?).max(0.0));
        self.requests(Term::Running).or_else(by_time)
    }

    /// The mean input and output tokens of a request.
    pub fn lengths(&self) -> Option<(f64, f64)> {
        let ended = if self.is_behind_sidecar() { Term::Served } else { Term::Finished };
        let prompts = if self.has(Term::Prompts) { Term::Prompts } else { ended };
        let (input, output) = (self.ratio(Term::InputTokens, prompts)?, self.ratio(Term::AnswerTokens, ended)?);
        Some((input * self.choices_per_request(), output * self.choices_per_request()))
    }

    pub fn replica(&self) -> ReplicaReading {
        // A rate spreads a young pod's work over the whole minute, which would make it look slow.
        let full_minute = |rate: Option<f64>| rate.filter(|_| !self.has(Term::Young));
        ReplicaReading {
            waiting: self.waiting(),
            cache_usage: self.get(Term::CacheUsage),
            running: self.requests(Term::MeanRunning).or(self.running()),
            completed_per_second: full_minute(self.completed()),
            input_tokens_per_second: full_minute(self.get(Term::InputTokens)),
            output_tokens_per_second: full_minute(self.get(Term::OutputTokens)),
            service_seconds: self.service_seconds(),
            first_token_seconds: self.first_token_seconds(),
            inter_token_seconds: self.ratio(Term::InterTokenSeconds, Term::InterTokens),
        }
    }

    fn service_seconds(&self) -> Option<f64> {
        if self.is_behind_sidecar() {
            return self.ratio(Term::ServiceSeconds, Term::Served);
        }
        self.without_wait(self.ratio(Term::TotalSeconds, Term::Timed)?)
    }

    fn first_token_seconds(&self) -> Option<f64> {
        if self.is_behind_sidecar() {
            return self.ratio(Term::FirstTokenSeconds, Term::FirstTokens);
        }
        // Waits are recorded when a request ends and first tokens at once, so while a queue grows they are of different
        // requests. The total less the decoding is of the same ones.
        let with_wait = if self.has(Term::DecodeSeconds) {
            self.ratio(Term::TotalSeconds, Term::Timed)? - self.ratio(Term::DecodeSeconds, Term::Timed)?
        } else {
            self.ratio(Term::FirstTokenSeconds, Term::FirstTokens)?
        };
        self.without_wait(with_wait)
    }

    fn without_wait(&self, mean_seconds: f64) -> Option<f64> {
        let wait = self.ratio(Term::QueueSeconds, Term::Queued).unwrap_or(0.0);
        (wait >= 0.0 && mean_seconds > wait).then_some(mean_seconds - wait)
    }
}

/// A floor that lets NaN through, for the core to reject.
pub(super) fn at_least_zero(value: f64) -> f64 {
    if value < 0.0 { 0.0 } else { value }
}
