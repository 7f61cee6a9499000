//! The forecast as the planner reads it.

use jiff::{SignedDuration, Timestamp};

use crate::{
    forecast::Forecast,
    spec::Lead,
    tuning,
    units::{FadingRatio, Work, smoothing},
};

/// The load in one step. It is kept as square roots, whose errors are alike at every level.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Estimate {
    pub median_root: f64,
    pub p90_root: f64,
}

impl Estimate {
    pub fn new(median: Work, p90: Work) -> Self {
        Self { median_root: median.0.max(0.0).sqrt(), p90_root: p90.0.max(0.0).sqrt() }
    }

    pub fn median(self) -> Work {
        Work(self.median_root.powi(2))
    }

    /// So many spreads above the median, or below it.
    pub fn at_spreads(self, spreads: f64) -> Work {
        Work((self.median_root + spreads * self.spread()).max(0.0).powi(2))
    }

    /// From the median's root to the P90's.
    pub fn spread(self) -> f64 {
        (self.p90_root - self.median_root).max(tuning::NARROWEST_SPREAD)
    }

    /// With this much more on its roots.
    pub fn raised(self, rise: f64) -> Self {
        Self { median_root: self.median_root + rise, p90_root: self.p90_root + rise }
    }

    fn join(self, other: Self, by: impl Fn(f64, f64) -> f64) -> Self {
        Self { median_root: by(self.median_root, other.median_root), p90_root: by(self.p90_root, other.p90_root) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Outlook {
    pub(super) start: Timestamp,
    step: SignedDuration,
    steps: Vec<Estimate>,
}

/// How far ahead replicas are ordered.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LeadTime {
    pub startup: SignedDuration,
    pub lead: Lead,
}

impl LeadTime {
    /// A decision waits up to one of the HPA's sync periods.
    const REACTION: SignedDuration = SignedDuration::from_secs(15);

    /// How long after a decision its replicas serve.
    pub fn ready_after(self) -> SignedDuration {
        self.startup + Self::REACTION
    }
}

/// The load that replicas are wanted for now.
#[derive(Clone, Copy, Debug)]
pub(super) struct Target {
    /// The peak until a replica ordered now would be ready. The margin is for this, since all else can be corrected.
    pub to_order: Estimate,
    /// The peak for which it is cheaper to keep a replica than to start it again.
    pub to_keep: Estimate,
    /// The highest median within the lead, and when it is due.
    pub peak: Work,
    pub peak_at: Timestamp,
}

impl Target {
    /// For a load that is not expected to change.
    pub fn steady(estimate: Estimate, now: Timestamp) -> Self {
        let median = estimate.median();
        Self { to_order: estimate, to_keep: estimate, peak: median, peak_at: now }
    }

    pub fn raised(self, rise: f64) -> Self {
        let to_order = self.to_order.raised(rise);
        let peak = if rise > 0.0 { self.peak.max(to_order.median()) } else { self.peak };
        Self { to_order, to_keep: self.to_keep.join(to_order, f64::max), peak, ..self }
    }
}

impl Outlook {
    /// From a forecast of work.
    pub fn of(forecast: &Forecast) -> Self {
        let steps = forecast.steps.iter().map(|step| Estimate::new(Work(step.p50), Work(step.p90)));
        Self { start: forecast.start, step: forecast.step, steps: steps.collect() }
    }

    pub fn covers(&self, time: Timestamp) -> bool {
        self.at(time).is_some()
    }

    /// `None` once the forecast has run out.
    pub(super) fn at(&self, time: Timestamp) -> Option<Estimate> {
        self.steps.get(self.index_of(time)).copied()
    }

    /// By how much the root of the median's peak is higher when `further`, or else all the rest, is looked at beyond `ahead`.
    pub(super) fn rise(&self, now: Timestamp, ahead: SignedDuration, further: Option<SignedDuration>) -> f64 {
        let peak_until = |last: usize| {
            let steps = self.steps.iter().take(last.saturating_add(1)).skip(self.index_of(now));
            steps.map(|step| step.median_root).fold(0.0, f64::max)
        };
        let last = further.map_or(usize::MAX, |further| self.index_of(now + ahead + further));
        peak_until(last) - peak_until(self.index_of(now + ahead))
    }

    fn target(&self, now: Timestamp, lead_time: LeadTime) -> Option<Target> {
        let first = self.index_of(now);
        let last_known = self.steps.len().checked_sub(1).filter(|last| *last >= first)?;
        let index = |ahead: SignedDuration| self.index_of(now + ahead).min(last_known);
        let ready_after = lead_time.ready_after();
        let ready = index(ready_after);
        let last = match lead_time.lead {
            Lead::Horizon => last_known,
            Lead::Startup => ready,
        };
        let peak_until = |last: usize| {
            self.steps[first..=last].iter().fold(Estimate::default(), |peak, step| peak.join(*step, f64::max))
        };
        let peak = peak_until(last).median_root;
        let peak_index = (first..last).find(|index| self.steps[*index].median_root >= peak).unwrap_or(last);
        Some(Target {
            to_order: peak_until(ready),
            to_keep: peak_until(index(ready_after.mul_f64(tuning::KEEP_AHEAD))),
            peak: Work(peak.powi(2)),
            peak_at: self.start + self.step * peak_index as i32,
        })
    }

    fn index_of(&self, time: Timestamp) -> usize {
        (time.duration_since(self.start).as_secs().max(0) / self.step.as_secs().max(1)) as usize
    }
}

/// How this service's forecasts usually behave. Busy minutes count for more.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Usual {
    /// The logarithm of the spread.
    spread: FadingRatio,
    /// The size of the drift, in spreads.
    drift: FadingRatio,
}

/// Smooths one forecast after another, since each revision that is followed costs a start-up.
#[derive(Clone, Debug, Default)]
pub(super) struct Smoother {
    previous: Option<Outlook>,
    latest: Option<Outlook>,
    pub usual: Usual,
    last_settled_spread: Option<f64>,
    /// By how much each minute's forecast has lately raised the root of the median.
    drift: f64,
    /// The mean spread over the last few start-ups.
    recent_spread: Option<f64>,
}

impl Smoother {
    /// A forecast widens when readings stop or demand drops away, and neither is a reason to buy more. So unless all
    /// `is_settled`, the spread does not grow.
    pub fn target(
        &mut self,
        outlook: &Outlook,
        now: Timestamp,
        lead_time: LeadTime,
        is_settled: bool,
    ) -> Option<Target> {
        let is_new = self.latest.as_ref().is_none_or(|latest| latest.start != outlook.start);
        let mut target = self.smooth(outlook, is_new).target(now, lead_time)?;
        let claimed = target.to_order.spread();
        if is_new {
            self.follow_drift();
        }
        if is_new && is_settled {
            let (weight, forgotten) =
                (target.to_order.median_root + 0.01, smoothing(1.0, tuning::USUAL_MEMORY_MINUTES));
            self.usual.spread.add(weight * claimed.ln(), weight, forgotten);
            self.usual.drift.add(weight * self.drift.abs() / claimed, weight, forgotten);
        }

        let spread = self.believed_spread(claimed, is_settled);
        let ramp = (tuning::RAMP_SPREADS * spread).min(tuning::STEEPEST_RAMP * target.to_order.median_root);
        let rise = if is_settled && self.is_on_a_ramp(claimed) { ramp } else { 0.0 };
        for estimate in [&mut target.to_order, &mut target.to_keep] {
            let own_spread = estimate.spread() * spread / claimed;
            estimate.median_root += rise;
            estimate.p90_root = estimate.median_root + own_spread;
        }

        // A spread that has only just narrowed is likely to widen again before a replica could be got back.
        if self.usual.spread.value().is_none() {
            self.recent_spread = None;
        }
        let recent = self.recent_spread.get_or_insert(spread);
        if is_new {
            let memory = tuning::SPREAD_MEMORY_STARTUPS * lead_time.ready_after().as_secs_f64();
            *recent += smoothing(60.0, memory) * (spread - *recent);
        }
        target.to_keep.p90_root = target.to_keep.median_root + target.to_keep.spread().max(*recent);
        Some(target)
    }

    /// Blends the forecast with that of the minute before.
    fn smooth(&mut self, outlook: &Outlook, is_new: bool) -> &Outlook {
        if is_new {
            self.previous = self.latest.take().filter(|latest| latest.start + latest.step == outlook.start);
        }
        let smoothed = self.latest.insert(outlook.clone());
        let earlier = self.previous.iter().flat_map(|previous| previous.steps.iter().skip(1));
        for (step, &earlier) in smoothed.steps.iter_mut().zip(earlier) {
            *step = step.join(earlier, |new, old| new + tuning::INERTIA * (old - new));
        }
        smoothed
    }

    fn follow_drift(&mut self) {
        let foreseen = self.previous.as_ref().and_then(|previous| previous.steps.get(1));
        let latest = self.latest.as_ref().and_then(|latest| latest.steps.first());
        let revision = latest.zip(foreseen).map_or(0.0, |(latest, foreseen)| latest.median_root - foreseen.median_root);
        self.drift += smoothing(60.0, tuning::DRIFT_MEMORY) * (revision - self.drift);
    }

    fn believed_spread(&mut self, claimed: f64, is_settled: bool) -> f64 {
        let believed = self.usual.spread.value().map_or(claimed, |log| claimed.min(tuning::WIDEST_SPREAD * log.exp()));
        let widest = self.last_settled_spread.filter(|_| !is_settled).unwrap_or(believed);
        self.last_settled_spread = Some(widest);
        believed.min(widest)
    }

    /// The models have learned that departures pass, so they trail a ramp that history does not show. It gives itself
    /// away by a forecast that is raised minute after minute, by far more than is usual here and than chance would.
    fn is_on_a_ramp(&self, spread: f64) -> bool {
        let least = self.usual.drift.value().map(|usual| (tuning::UNUSUAL_DRIFT * usual).max(tuning::SLOWEST_RAMP));
        least.is_some_and(|least| self.drift > least * spread)
    }
}
