//! What ran where, over time.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::{spec::CapacityType, units::Series};

/// Tells one pool's usage from another's. Text that the source does not give is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PoolId {
    /// With its namespace, as `serving/llama`, where that is known.
    pub scaler: String,
    pub pool: String,
    pub capacity_type: Option<CapacityType>,
    pub gpu_model: String,
    pub region: String,
    /// The type of the node, such as `p5.48xlarge`.
    pub machine: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    Replicas,
    /// Held by all the replicas. Without it, each has one.
    Gpus,
    /// The sum of those GPUs' utilisation.
    BusyGpus,
    /// Paid for, whether or not they run.
    ReservedReplicas,
    PricePerReplicaHour,
    RequestsPerSecond,
}

impl Measure {
    pub const ALL: [Self; 6] = [
        Self::Replicas,
        Self::Gpus,
        Self::BusyGpus,
        Self::ReservedReplicas,
        Self::PricePerReplicaHour,
        Self::RequestsPerSecond,
    ];
}

/// Each series holds its measure's level in place of a request rate. They need not share a start or a step.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PoolUsage {
    pub team: String,
    /// Of its own price. Empty where the source names none.
    pub currency: String,
    pub measures: BTreeMap<Measure, Series>,
}

pub type Usage = BTreeMap<PoolId, PoolUsage>;

/// Keeps what lies within `span` of the usage's end.
pub fn keep_latest(usage: &mut Usage, span: SignedDuration) {
    let Some(from) = Grid::of(usage).and_then(|grid| grid.time_at(grid.len).checked_sub(span).ok()) else { return };
    for pool in usage.values_mut() {
        pool.measures.values_mut().for_each(|series| series.forget_before(from));
        pool.measures.retain(|_, series| series.known() > 0);
    }
}

/// The steps on which all pools are compared: from the first to the last, at the finest step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    pub start: Timestamp,
    pub step: SignedDuration,
    pub len: usize,
}

impl Grid {
    pub fn covering<'a>(series: impl Iterator<Item = &'a Series> + Clone) -> Option<Self> {
        let start = series.clone().map(Series::start).min()?;
        let step = series.clone().map(Series::step).min()?;
        let span = series.map(Series::end).max()?.duration_since(start);
        Some(Self { start, step, len: (span.as_secs() as usize).div_ceil(step.as_secs() as usize) })
    }

    pub fn of(usage: &Usage) -> Option<Self> {
        Self::covering(usage.values().filter_map(|pool| pool.measures.get(&Measure::Replicas)))
    }

    pub fn time_at(&self, index: usize) -> Timestamp {
        self.start + SignedDuration::from_secs(self.step.as_secs() * index as i64)
    }

    /// Whole days from the end of a step to the end of the grid.
    pub(super) fn days_before_end(&self, index: usize) -> usize {
        (self.len - 1 - index) * self.step.as_secs() as usize / 86_400
    }

    pub(super) fn days_after_end(&self, days: f64) -> Timestamp {
        let later = self.time_at(self.len).checked_add(SignedDuration::from_secs((days * 86_400.0).round() as i64));
        later.unwrap_or(Timestamp::MAX)
    }

    pub fn step_hours(&self) -> f64 {
        self.step.as_secs_f64() / 3600.0
    }

    /// The series' level in the middle of each step, or NaN.
    pub fn levels<'a>(&self, series: Option<&'a Series>) -> impl Iterator<Item = f64> + use<'a> {
        let (levels, their_start, their_step) = match series {
            Some(series) => (series.raw_rates(), series.start(), series.step().as_secs()),
            None => (&[][..], self.start, 1),
        };
        let step = self.step.as_secs();
        let first = self.start.duration_since(their_start).as_secs() + step / 2;
        (0..self.len as i64).map(move |index| {
            let theirs = usize::try_from((first + index * step).div_euclid(their_step));
            theirs.ok().and_then(|index| levels.get(index)).map_or(f64::NAN, |level| f64::from(*level))
        })
    }
}

/// One pool's sums over the steps in which its replicas are known.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Totals {
    pub steps: usize,
    pub replica_hours: f64,
    pub gpus_per_replica: f64,
    /// Over the GPU-hours in which it was measured.
    pub utilization: Option<f64>,
    /// For a reserved pool, the larger of what it had and what it ran. For others, what it ran.
    pub billed_replica_hours: f64,
    /// What a reserved pool had at the end, or failing that the most that it ran.
    pub reserved_replicas: f64,
    /// Weighted by the hours billed.
    pub price_per_replica_hour: Option<f64>,
}

impl PoolUsage {
    pub(super) fn totals(&self, grid: &Grid, reserved: bool) -> Totals {
        let levels = |measure| grid.levels(self.measures.get(&measure));
        let ratio = |above: Measure, below: &dyn Fn(f64) -> f64| {
            self.measures.get(&above)?;
            let pairs = levels(above).zip(levels(Measure::Replicas)).filter(|(a, b)| !a.is_nan() && *b > 0.0);
            let (above, below) = pairs.fold((0.0, 0.0), |sums, (a, b)| (sums.0 + a, sums.1 + below(b)));
            (below > 0.0).then(|| above / below)
        };
        let gpus_per_replica = ratio(Measure::Gpus, &|replicas| replicas).filter(|it| *it > 0.0).unwrap_or(1.0);
        let utilization = ratio(Measure::BusyGpus, &|replicas| replicas * gpus_per_replica).map(|it| it.min(1.0));
        let mut totals = Totals { gpus_per_replica, utilization, ..Totals::default() };

        let peak = if reserved { levels(Measure::Replicas).fold(0.0, f64::max) } else { 0.0 };
        let stated = self.measures.get(&Measure::ReservedReplicas).filter(|_| reserved);
        totals.reserved_replicas = grid.levels(stated).find(|it| !it.is_nan()).unwrap_or(peak);
        let (mut money, mut priced_hours, mut last_price) = (0.0, 0.0, None);
        let steps = levels(Measure::Replicas).zip(grid.levels(stated)).zip(levels(Measure::PricePerReplicaHour));
        for ((replicas, stated), price) in steps.filter(|((replicas, _), _)| !replicas.is_nan()) {
            if !stated.is_nan() {
                totals.reserved_replicas = stated;
            }
            let billed = replicas.max(totals.reserved_replicas) * grid.step_hours();
            totals.steps += 1;
            totals.replica_hours += replicas * grid.step_hours();
            totals.billed_replica_hours += billed;
            if !price.is_nan() {
                (money, priced_hours, last_price) = (money + billed * price, priced_hours + billed, Some(price));
            }
        }
        totals.price_per_replica_hour = if priced_hours > 0.0 { Some(money / priced_hours) } else { last_price };
        totals
    }

    /// Over the hours of the grid that were observed. Steps without a count are taken at the mean of the others.
    pub(super) fn requests(&self, observed_hours: f64) -> Option<f64> {
        let series = self.measures.get(&Measure::RequestsPerSecond).filter(|series| series.known() > 0)?;
        let sum: f64 = series.samples().filter_map(crate::units::Sample::rate).sum();
        Some(sum / series.known() as f64 * observed_hours * 3600.0)
    }
}
