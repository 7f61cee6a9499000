//! The error budget: every miss counted against what the objective allows.

use jiff::{SignedDuration, Timestamp};

use super::Situation;
use crate::{
    measure::Savings,
    spec::{Bound, ByBound, Objective},
    tuning,
    units::smoothing,
};

const DAY_SECONDS: f64 = 86_400.0;

/// The one figure for lateness: the share of requests that missed the worst-kept bound.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lateness {
    pub share: f64,
    pub bound: Bound,
    /// About how much traffic the share is taken over. It grows to a day, and older requests fade.
    pub window: SignedDuration,
    /// The last reading that counted.
    pub measured_at: Timestamp,
}

/// One bound's part of the budget.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Account {
    /// Requests, misses and seconds seen, each fading over about a day.
    pub requests: f64,
    pub misses: f64,
    pub seconds: f64,
    /// Misses beyond the aim, in days' allowances. Negative when some are saved up.
    pub debt: f64,
    /// The last hour's misses beyond the aim, as a share of the aim. Backlogs are left out.
    pub chronic_excess: f64,
    pub measured_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ErrorBudget {
    pub accounts: ByBound<Account>,
}

/// The share of avoidable misses to steer for. A floor that leaves no room in the objective is written off.
pub(super) fn aim(objective: Objective, floor: f64) -> f64 {
    let aim = tuning::AIM * objective.allowed_share();
    if floor < objective.allowed_share() { (aim - floor).max(aim / 4.0) } else { aim }
}

impl ErrorBudget {
    /// A partial reading counts too: replicas are starting then, which is when requests are late.
    pub(super) fn record(&mut self, now: &Situation) {
        let Some(rate) = now.traffic.arrivals_per_second else { return };
        for (bound, _) in now.objective.stated() {
            let account = &mut self.accounts[bound];
            let misses = now.traffic.misses(bound);
            if let Some(misses) = misses {
                let kept = 1.0 - smoothing(now.elapsed, DAY_SECONDS);
                account.requests = account.requests * kept + rate * now.elapsed;
                account.misses = account.misses * kept + misses * now.elapsed;
                account.seconds = account.seconds * kept + now.elapsed;
                account.measured_at = Some(now.at);
            }
            // A backlog is an incident, which the debt answers for.
            if let Some(misses) = misses.filter(|_| rate > 0.0 && now.is_steered && !now.has_backlog()) {
                let floor = now.floor(bound);
                let in_aims = (misses / rate - floor) / aim(now.objective, floor);
                let excess = in_aims.clamp(0.0, tuning::WORST_CHRONIC_READING) - 1.0;
                let share = smoothing(now.elapsed, tuning::CHRONIC_MEMORY);
                account.chronic_excess += share * (excess - account.chronic_excess);
            }

            // Where misses are not counted, the queue still tells the loop when it has been too bold.
            let has_queue = bound != Bound::InterTokenLatency && now.traffic.waiting.is_some() && now.supply.is_some();
            let by_queue = has_queue.then(|| if now.has_backlog() { rate } else { 0.0 });
            if let Some(misses) = misses.or(by_queue).filter(|_| now.is_steered) {
                let floor = now.floor(bound);
                let overspent = (misses - (floor + aim(now.objective, floor)) * rate) * now.elapsed;
                let debt = account.debt * (1.0 - smoothing(now.elapsed, tuning::DEBT_MEMORY));
                account.debt = Self::bounded(debt + overspent / daily_allowance(now, rate));
            }
        }
    }

    /// However bad an incident was, it is paid for with a bounded margin for a bounded time.
    pub fn bounded(debt: f64) -> f64 {
        debt.clamp(-tuning::MOST_CREDIT, tuning::MOST_DEBT)
    }

    /// That of the worst-kept bound.
    pub fn debt(&self, objective: Objective) -> f64 {
        let debts = objective.stated().map(|(bound, _)| self.accounts[bound].debt);
        // A bound that cannot be read has no account, which is not the same as a balanced one.
        debts.filter(|debt| *debt != 0.0).reduce(f64::max).unwrap_or(0.0)
    }

    /// What the budget multiplies the price of lateness by.
    pub(super) fn steering(&self, objective: Objective) -> f64 {
        // A small debt is mostly chance, and a large one is a fault in the margin.
        let debt = self.debt(objective);
        let by_debt = (tuning::DEBT_GAIN * debt + tuning::SQUARED_DEBT_GAIN * debt.max(0.0).powi(2)).exp();
        if debt <= 0.0 {
            // Some hours are meant to run above the aim.
            return by_debt;
        }
        // A fleet that is a replica short misses a little too much all the time. Its debt would take days to order one.
        let excess = objective.stated().map(|(bound, _)| self.accounts[bound].chronic_excess).fold(0.0, f64::max);
        by_debt.max((1.0 + excess.min(1.0)).powf(tuning::CHRONIC_POWER))
    }

    /// A probe needs enough for every request to be late until the mistake has been mended.
    pub(super) fn savings(&self, now: &Situation) -> Savings {
        let days = (-self.debt(now.objective)).max(0.0);
        let seconds = now.lead_time.ready_after().as_secs_f64() + tuning::DRAIN_TIME;
        let pays_for = |rate: f64| days * daily_allowance(now, rate) > rate * seconds;
        Savings { days, may_probe: now.traffic.arrivals_per_second.is_some_and(pays_for) }
    }

    /// The share of requests that have missed one bound, if that is known.
    pub fn missed_share(&self, bound: Bound) -> Option<f64> {
        let account = self.accounts[bound];
        (account.requests >= 1.0).then(|| (account.misses / account.requests).min(1.0))
    }

    /// `None` unless every bound is known, since any of them may be the worst.
    pub fn lateness(&self, objective: Objective) -> Option<Lateness> {
        let of_bound = |(bound, _)| {
            let account: Account = self.accounts[bound];
            Some(Lateness {
                share: self.missed_share(bound)?,
                bound,
                window: SignedDuration::from_secs(account.seconds as i64),
                measured_at: account.measured_at?,
            })
        };
        let known: Vec<Lateness> = objective.stated().map(of_bound).collect::<Option<_>>()?;
        known.into_iter().rev().max_by(|a, b| a.share.total_cmp(&b.share))
    }
}

/// One request at least, since no fewer can be late.
fn daily_allowance(now: &Situation, rate: f64) -> f64 {
    let usual = now.usual_rate.map_or(rate, |usual| usual.0);
    (aim(now.objective, 0.0) * usual * DAY_SECONDS).max(1.0)
}
