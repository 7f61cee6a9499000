//! The forecast as the planner reads it.

use jiff::{SignedDuration, Timestamp};

use super::smoothing;
use crate::spec::Lead;

/// The weight that a minute's forecast keeps in the next. Each revision that is followed costs a start-up.
const INERTIA: f64 = 0.25;

/// A forecaster that has just been wrong may claim any spread. It is believed up to this times its usual.
const WIDEST_SPREAD: f64 = 2.5;
const USUAL_SPREAD_MEMORY_MINUTES: f64 = 720.0;
/// A third of the spread that chance alone gives a minute's count.
const NARROWEST_SPREAD: f64 = 0.03;

/// The arrival rate in one step. It is kept as square roots, whose errors are alike at every level.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Demand {
    pub(super) median: f64,
    /// The P90.
    pub(super) high: f64,
}

impl Demand {
    /// From requests a second.
    pub fn new(p50: f64, p90: f64) -> Self {
        Self { median: p50.max(0.0).sqrt(), high: p90.max(0.0).sqrt() }
    }

    pub(super) fn expected_rate(self) -> f64 {
        self.median.powi(2)
    }

    pub(super) fn spread(self) -> f64 {
        (self.high - self.median).max(NARROWEST_SPREAD)
    }

    fn join(self, other: Self, by: impl Fn(f64, f64) -> f64) -> Self {
        Self { median: by(self.median, other.median), high: by(self.high, other.high) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Outlook {
    pub start: Timestamp,
    pub step: SignedDuration,
    pub steps: Vec<Demand>,
}

/// How far ahead replicas are ordered.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reach {
    pub startup: SignedDuration,
    pub lead: Lead,
}

impl Reach {
    /// A decision waits up to one of the HPA's sync periods.
    const REACTION: SignedDuration = SignedDuration::from_secs(15);

    /// How long after a decision its replicas serve.
    pub fn ready_after(self) -> SignedDuration {
        self.startup + Self::REACTION
    }
}

/// The highest demand in a window.
#[derive(Clone, Copy, Debug)]
pub(super) struct Peak {
    pub demand: Demand,
    pub at: Timestamp,
}

impl Outlook {
    pub fn covers(&self, time: Timestamp) -> bool {
        self.at(time).is_some()
    }

    /// `None` once the forecast has run out.
    pub(super) fn at(&self, time: Timestamp) -> Option<Demand> {
        self.steps.get(self.index_of(time)).copied()
    }

    fn peak(&self, now: Timestamp, reach: Reach) -> Option<Peak> {
        let last = match reach.lead {
            Lead::Horizon => self.steps.len(),
            Lead::Startup => self.index_of(now + reach.ready_after()),
        };
        let window = self.steps.iter().copied().enumerate().take(last + 1).skip(self.index_of(now));
        let (index, _) = window.clone().reduce(|best, it| if it.1.median > best.1.median { it } else { best })?;
        let demand = window.map(|(_, demand)| demand).reduce(|a, b| a.join(b, f64::max))?;
        Some(Peak { demand, at: self.start + self.step * index as i32 })
    }

    fn index_of(&self, time: Timestamp) -> usize {
        (time.duration_since(self.start).as_secs().max(0) / self.step.as_secs().max(1)) as usize
    }
}

/// Reads one forecast after another, and takes the nerves out of them.
#[derive(Clone, Debug, Default)]
pub(super) struct Lookout {
    previous: Option<Outlook>,
    latest: Option<Outlook>,
    pub usual: UsualSpread,
    last_calm_spread: Option<f64>,
}

/// A fading geometric mean in which busy minutes count for more.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct UsualSpread {
    log: f64,
    weight: f64,
}

impl Lookout {
    /// A new model has spreads of its own.
    pub fn adopt(&mut self, usual: UsualSpread) {
        self.usual = usual;
    }

    /// The peak that replicas are wanted for at `now`. A forecast widens when readings stop or demand
    /// drops away, and neither is a reason to buy more, so unless all is `calm` the spread does not grow.
    pub fn peak(&mut self, outlook: &Outlook, now: Timestamp, reach: Reach, calm: bool) -> Option<Peak> {
        let is_new = self.latest.as_ref().is_none_or(|latest| latest.start != outlook.start);
        if is_new {
            self.previous = self.latest.take().filter(|latest| latest.start + latest.step == outlook.start);
        }
        let steadied = self.latest.insert(outlook.clone());
        let earlier = self.previous.iter().flat_map(|previous| previous.steps.iter().skip(1));
        for (step, &earlier) in steadied.steps.iter_mut().zip(earlier) {
            *step = step.join(earlier, |new, old| new + INERTIA * (old - new));
        }
        let Peak { demand, at } = steadied.peak(now, reach)?;

        if is_new && calm || self.usual.weight == 0.0 {
            let weight = demand.median + 0.01;
            self.usual.weight = self.usual.weight * (1.0 - smoothing(1.0, USUAL_SPREAD_MEMORY_MINUTES)) + weight;
            self.usual.log += (demand.spread().ln() - self.usual.log) * weight / self.usual.weight;
        }
        let spread = demand.spread().min(WIDEST_SPREAD * self.usual.log.exp());
        let widest = *self.last_calm_spread.insert(self.last_calm_spread.filter(|_| !calm).unwrap_or(spread));
        Some(Peak { demand: Demand { high: demand.median + spread.min(widest), ..demand }, at })
    }
}
