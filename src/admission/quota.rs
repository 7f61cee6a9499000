//! One tenant's limits: requests and tokens a minute, and tokens a month.

use std::time::Duration;

use serde::Deserialize;

use super::{RateLimit, pace::Bucket};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QuotaLimits {
    pub requests_per_minute: Option<u64>,
    pub tokens_per_minute: Option<u64>,
    pub tokens_per_month: Option<u64>,
    pub over_budget: OverBudget,
}

/// What becomes of a tenant's requests once it has used its tokens for the month.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum OverBudget {
    #[default]
    Refuse,
    /// They are of class batch.
    Demote,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Use {
    pub requests: u64,
    pub tokens: u64,
    /// Those of stored work count towards the month, and take nothing from the minute's live requests.
    pub stored_tokens: u64,
}

impl Use {
    pub fn is_nothing(self) -> bool {
        self == Self::default()
    }
}

/// The first two say when the tenant may try again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QuotaRefusal {
    Requests(Duration),
    Tokens(Duration),
    Budget,
}

#[derive(Clone, Debug)]
pub struct Quota {
    limits: QuotaLimits,
    requests: Option<Bucket>,
    tokens: Option<Bucket>,
    /// This month's use through every gateway, as of the last settling. `None` before the first.
    settled: Option<Use>,
    /// The use here since then.
    unsettled: Use,
}

impl Quota {
    pub fn new(limits: QuotaLimits) -> Self {
        let bucket = |limit: u64| Bucket::new(RateLimit { per_second: limit as f64 / 60.0, burst: limit as f64 });
        Self {
            limits,
            requests: limits.requests_per_minute.map(bucket),
            tokens: limits.tokens_per_minute.map(bucket),
            settled: None,
            unsettled: Use::default(),
        }
    }

    pub fn is_over_budget(&self) -> bool {
        let all = |used: Use| used.tokens + used.stored_tokens;
        let used = self.settled.map_or(0, all) + all(self.unsettled);
        self.limits.tokens_per_month.is_some_and(|budget| used >= budget)
    }

    pub fn check_budget(&self) -> Result<(), QuotaRefusal> {
        let is_refused = self.is_over_budget() && self.limits.over_budget == OverBudget::Refuse;
        if is_refused { Err(QuotaRefusal::Budget) } else { Ok(()) }
    }

    /// Counts a request and the tokens that its prompt is taken to have, unless it is refused. An answer's length is
    /// not known yet, so a request passes while any tokens are left, and the next waits for the debt.
    pub fn admit(&mut self, now: Duration, prompt_tokens: u64) -> Result<(), QuotaRefusal> {
        self.check_budget()?;
        if let Some(wait) = self.tokens.as_mut().and_then(|bucket| bucket.wait_for(now, 1.0)) {
            return Err(QuotaRefusal::Tokens(wait));
        }
        if let Some(wait) = self.requests.as_mut().and_then(|bucket| bucket.wait_for(now, 1.0)) {
            return Err(QuotaRefusal::Requests(wait));
        }
        self.unsettled.requests += 1;
        self.charge_buckets(1.0, prompt_tokens as f64);
        Ok(())
    }

    /// Puts what a request really `used` in place of what it was admitted with.
    pub fn end(&mut self, admitted_with: u64, used: u64) {
        self.unsettled.tokens += used;
        self.charge_buckets(0.0, used as f64 - admitted_with as f64);
    }

    pub fn end_stored(&mut self, used: u64) {
        self.unsettled.stored_tokens += used;
    }

    pub fn unsettled(&self) -> Use {
        self.unsettled
    }

    /// `reported` has been added to the month's shared `total`. What else that has gained, other gateways have used.
    pub fn settle(&mut self, reported: Use, total: Use) {
        self.unsettled.requests -= reported.requests;
        self.unsettled.tokens -= reported.tokens;
        self.unsettled.stored_tokens -= reported.stored_tokens;
        if let Some(before) = self.settled {
            let requests = total.requests.saturating_sub(before.requests + reported.requests);
            let tokens = total.tokens.saturating_sub(before.tokens + reported.tokens);
            self.charge_buckets(requests as f64, tokens as f64);
        }
        self.settled = Some(total);
    }

    fn charge_buckets(&mut self, requests: f64, tokens: f64) {
        self.requests.iter_mut().for_each(|bucket| bucket.charge(requests));
        self.tokens.iter_mut().for_each(|bucket| bucket.charge(tokens));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Duration = Duration::ZERO;

    #[test]
    fn a_long_answer_is_a_debt_that_the_next_request_waits_out() {
        let mut quota = Quota::new(QuotaLimits { tokens_per_minute: Some(600), ..QuotaLimits::default() });
        quota.admit(NOW, 100).unwrap();
        quota.end(100, 899);
        assert_eq!(quota.admit(NOW, 1), Err(QuotaRefusal::Tokens(Duration::from_secs(30))));
        assert_eq!(quota.admit(Duration::from_secs(30), 1), Ok(()));
    }

    #[test]
    fn what_other_gateways_used_counts_against_the_minute_and_what_came_before_only_against_the_month() {
        let limits = QuotaLimits { requests_per_minute: Some(10), tokens_per_month: Some(1000), ..Default::default() };
        let mut quota = Quota::new(limits);
        quota.settle(Use::default(), Use { requests: 500, tokens: 900, stored_tokens: 0 });
        quota.admit(NOW, 0).unwrap();
        quota.settle(quota.unsettled(), Use { requests: 510, tokens: 900, stored_tokens: 0 });
        assert_eq!(quota.admit(NOW, 0), Err(QuotaRefusal::Requests(Duration::from_secs(6))));
        quota.end_stored(100);
        assert_eq!(quota.check_budget(), Err(QuotaRefusal::Budget));
        quota.settle(quota.unsettled(), Use::default());
        assert_eq!(quota.check_budget(), Ok(()), "a new month");
    }
}
