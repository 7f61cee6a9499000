//! Finds the price of lateness that would have met the objective, by replaying the last days.

use super::{ModelFleet, Outlook, Reach, Service, budget::aim, sizing::Risks};
use crate::series::{Sample, Series};

/// Fewer minutes than this hold too few misses to count.
const LEAST_MINUTES: usize = 360;

/// A replica is kept at this many times the price at which it would be ordered, or it would come and go.
pub(super) const KEEP_FACTOR: f64 = 3.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Calibration {
    /// Replicas that it is worth running to spare one replica's load of requests from being late.
    pub price: f64,
}

struct Minute {
    risks: Risks,
    demand: Sample,
}

impl Calibration {
    /// On the safe side, for a service with nothing to replay.
    pub fn assumed(attainment: f64) -> Self {
        Self { price: 0.2 / (1.0 - attainment) }
    }

    /// `outlooks` are past forecasts, one a minute. `None` when they are too few.
    pub fn replay(
        outlooks: impl Iterator<Item = Outlook>,
        history: &Series,
        service: &Service,
        reach: Reach,
        attainment: f64,
    ) -> Option<Self> {
        let minute = |outlook: Outlook| {
            let risks = Risks::new(outlook.peak(outlook.start, reach)?.demand, service);
            Some(Minute { risks, demand: history.sample(history.index_of(outlook.start)?) })
        };
        let minutes: Vec<Minute> = outlooks.filter_map(minute).collect();
        if minutes.len() < LEAST_MINUTES {
            return None;
        }
        let (mut low, mut high) = (1.0, Self::assumed(attainment).price * 10.0);
        for _ in 0..8 {
            let middle = f64::sqrt(low * high);
            if late_share(&minutes, middle, service, reach) > aim(attainment) { low = middle } else { high = middle }
        }
        Some(Self { price: high })
    }
}

fn late_share(minutes: &[Minute], price: f64, service: &Service, reach: Reach) -> f64 {
    let mut size = minutes[0].risks.best(price);
    let mut fleet = ModelFleet::new(size);
    let (mut late, mut arrived) = (0.0, f64::MIN_POSITIVE);
    for minute in minutes {
        size = minute.risks.best(price).max(size.min(minute.risks.best(price * KEEP_FACTOR)));
        fleet.resize(size, reach.startup.as_secs_f64());
        match minute.demand {
            Sample::Measured(rate) => {
                late += fleet.serve(rate, 60.0, service).late_per_second;
                arrived += rate;
            }
            Sample::AtLeast(_) | Sample::Missing => fleet.wait(60.0),
        }
    }
    late / arrived
}
