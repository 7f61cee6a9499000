//! Units for stored work, where the room that live traffic leaves would not finish it in time.

use super::{Situation, Supply, whole_units};
use crate::{
    measure::StoredWork,
    tuning,
    units::{FadingRatio, Work, smoothing},
};

#[derive(Clone, Debug, Default)]
pub(super) struct StoredWorkRule {
    /// The units that have been spare of late. The time until a deadline is taken to be like as long a time before now.
    usual_spare: Option<f64>,
    /// What live requests have taken of late, by Little's law.
    live_service_seconds: FadingRatio,
    units: u32,
}

impl StoredWorkRule {
    /// Beyond the `live_units` that are planned for the `expected` load.
    pub fn units(&mut self, now: &Situation, live_units: u32, expected: Work) -> u32 {
        let work = now.stored.filter(|work| work.requests >= 1.0);
        if work.is_none() && now.is_complete {
            self.units = 0;
        }
        let Some(supply) = now.supply else {
            // A first replica shows what one can do.
            return u32::from(work.is_some() && live_units == 0);
        };
        let spare_now = (tuning::STORED_UTILISATION * f64::from(live_units) - expected / supply.unit).max(0.0);
        let memory = work.map_or(f64::MAX, |work| work.due_seconds).clamp(tuning::RATE_WINDOW, tuning::SPARE_MEMORY);
        let usual_spare = self.usual_spare.get_or_insert(spare_now);
        *usual_spare += smoothing(now.elapsed, memory) * (spare_now - *usual_spare);
        if let Some((running, arrivals)) = now.traffic.running.zip(now.traffic.arrivals_per_second) {
            let weight = smoothing(now.elapsed, tuning::LIVE_SERVICE_MEMORY);
            self.live_service_seconds.add(weight * running, weight * arrivals, weight);
        }
        let Some(work) = work else { return self.units };

        let time = (work.due_seconds - now.lead_time.ready_after().as_secs_f64()).max(tuning::DRAIN_TIME);
        let is_last_stretch = time < tuning::LAST_STRETCH;
        let spare = if is_last_stretch { spare_now.min(*usual_spare) } else { *usual_spare };
        let unit_seconds = supply.request * work.requests * self.relative_size(work, &supply) / supply.unit;
        // The work costs the same later, and room may yet come, so a part of a unit is no reason to order one early.
        let to_finish_in = |share: f64| {
            let lacking = (unit_seconds / (share * time) - spare) / tuning::STORED_UTILISATION;
            let units = if is_last_stretch { whole_units(lacking) } else { lacking as u32 };
            let has_no_room = spare <= 0.0 && (is_last_stretch || live_units == 0);
            units.max(has_no_room.into()).min(whole_units(work.requests))
        };
        let most =
            if work.due_seconds < tuning::STORED_HOLD { u32::MAX } else { to_finish_in(tuning::STORED_KEEP_SHARE) };
        self.units = self.units.clamp(to_finish_in(tuning::STORED_ORDER_SHARE), most);
        self.units
    }

    /// A stored request's work, in live requests. Any request is several times quicker on a replica with room than on a
    /// full one, so it is compared with the live ones that ran beside it. Without those, it fills the replica itself.
    fn relative_size(&self, work: StoredWork, supply: &Supply) -> f64 {
        let FadingRatio { total: running, count: arrivals } = self.live_service_seconds;
        // As if one more request in each window had run on a full replica, so that a trickle says little.
        let doubt = 1.0 / tuning::RATE_WINDOW;
        let live = (running + doubt * supply.service_seconds) / (arrivals + doubt);
        work.service_seconds.map_or(1.0, |seconds| seconds / live.min(supply.service_seconds))
    }
}
