//! Finds the price of lateness that would have met the objective, by replaying the last days.

use super::{
    ModelFleet, Outlook, Reach, Service,
    budget::aim,
    outlook::{Lookout, UsualSpread},
    sizing::Risks,
};
use crate::units::{Sample, Series};

/// Lateness comes in a few episodes a day, so one replay says little. The usual price counts as this many
/// minutes of evidence, and moves the logarithm of the replayed one by at most its share of the pull.
const USUAL_MINUTES: f64 = 1800.0;
const STRONGEST_PULL: f64 = 1.5;
/// Earlier replays count for up to a week.
const REMEMBERED_MINUTES: f64 = 10_080.0;

/// The range of prices, as logarithms about the usual one. At the bottom the plan is the bare median.
pub(super) const LOWEST: f64 = -3.6;
pub(super) const HIGHEST: f64 = 16.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Calibration {
    /// The replicas that it is worth running to spare one replica's load of requests from being late.
    pub price: f64,
    /// How much history the price rests on.
    pub minutes: f64,
    pub(super) usual_spread: UsualSpread,
    /// The busiest minute's rate.
    pub(super) highest_rate: Option<f64>,
}

struct Minute {
    risks: Risks,
    demand: Sample,
}

/// What most services turn out to need, for one with nothing to replay.
pub(super) fn usual_price(attainment: f64) -> f64 {
    0.05 / (1.0 - attainment)
}

impl Calibration {
    pub fn new(price: f64, minutes: f64) -> Self {
        Self { price, minutes, usual_spread: UsualSpread::default(), highest_rate: None }
    }

    /// `outlooks` are past forecasts, one a minute. `None` when there was no demand to try them on.
    pub fn replay(
        outlooks: impl Iterator<Item = Outlook>,
        history: &Series,
        service: &Service,
        reach: Reach,
        attainment: f64,
    ) -> Option<Self> {
        let mut lookout = Lookout::default();
        let minute = |outlook: Outlook| {
            let demand = history.sample(history.index_of(outlook.start)?);
            let peak = lookout.peak(&outlook, outlook.start, reach, demand != Sample::Missing)?;
            Some(Minute { risks: Risks::new(peak.demand, service), demand })
        };
        let replayed: Vec<Minute> = outlooks.filter_map(minute).collect();
        let minutes = replayed.iter().filter(|it| matches!(it.demand, Sample::Measured(_))).count() as f64;
        if !replayed.iter().any(|it| matches!(it.demand, Sample::Measured(rate) if rate > 0.0)) {
            return None;
        }
        let price = |log: f64| usual_price(attainment) * log.exp();
        let (mut low, mut high) = (LOWEST, HIGHEST);
        while high - low > 0.05 {
            let middle = f64::midpoint(low, high);
            if meets(&replayed, price(middle), service, reach, aim(attainment)) { high = middle } else { low = middle }
        }
        // A day holds every hour's demand once. Anything much shorter may be a single incident.
        let believed = high * (minutes / 1440.0).min(1.0);
        let pull = believed.clamp(-STRONGEST_PULL, STRONGEST_PULL) * USUAL_MINUTES / (USUAL_MINUTES + minutes);
        let highest_rate = history.samples().filter_map(Sample::rate).reduce(f64::max);
        Some(Self { price: price(believed - pull), minutes, usual_spread: lookout.usual, highest_rate })
    }

    /// Weighs a new replay against what earlier ones found.
    pub(super) fn followed_by(self, new: Self) -> Self {
        // A replay that reaches further back already holds all that the last one saw.
        let earlier = if new.minutes > 1.1 * self.minutes { 0.0 } else { self.minutes };
        let share = new.minutes / (earlier + new.minutes);
        let price = self.price * (new.price / self.price).powf(share);
        Self { price, minutes: (earlier + new.minutes).min(REMEMBERED_MINUTES), ..new }
    }
}

fn meets(minutes: &[Minute], price: f64, service: &Service, reach: Reach, late_share: f64) -> bool {
    let mut size = minutes[0].risks.choose(price, 0);
    let mut fleet = ModelFleet::new(size);
    let mut allowed = 0.0;
    let late_in = |hour: &[Minute]| {
        let mut late = 0.0;
        for minute in hour {
            size = minute.risks.choose(price, size);
            fleet.resize(size, reach.startup.as_secs_f64());
            if let Sample::Measured(rate) = minute.demand {
                late += fleet.serve(rate, 60.0, service).late_per_second;
                allowed += late_share * rate;
            } else {
                fleet.wait(60.0);
            }
        }
        late
    };
    let mut hours: Vec<f64> = minutes.chunks(60).map(late_in).collect();
    // No margin would have met a one-off incident, so the worst hour counts as the next worst, or as a third
    // of the allowance if that is more.
    hours.sort_by(f64::total_cmp);
    let worst = hours.pop().unwrap_or(0.0).min(hours.last().map_or(f64::INFINITY, |next| next.max(allowed / 3.0)));
    hours.iter().sum::<f64>() + worst <= allowed
}
