//! Units for stored work, where the room that live traffic leaves would not finish it in time.

use super::{Situation, whole_units};
use crate::{
    tuning,
    units::{Work, smoothing},
};

#[derive(Clone, Debug, Default)]
pub(super) struct StoredWorkRule {
    /// The units that have been spare of late. The time until a deadline is taken to be like as long a time before now.
    usual_spare: Option<f64>,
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
        let Some(work) = work else { return self.units };

        let time = (work.due_seconds - now.lead_time.ready_after().as_secs_f64()).max(tuning::DRAIN_TIME);
        let is_last_stretch = time < tuning::LAST_STRETCH;
        let spare = if is_last_stretch { spare_now.min(*usual_spare) } else { *usual_spare };
        let relative_size = work.service_seconds.map_or(1.0, |seconds| seconds / supply.service_seconds);
        let unit_seconds = supply.request * work.requests * relative_size / supply.unit;
        // The work costs the same later, and room may yet come, so a part of a unit is no reason to order one early.
        let to_finish_in = |share: f64| {
            let lacking = (unit_seconds / (share * time) - spare) / tuning::STORED_UTILISATION;
            let units = if is_last_stretch { whole_units(lacking) } else { lacking as u32 };
            let has_no_room = spare <= 0.0 && (is_last_stretch || live_units == 0);
            units.max(has_no_room.into()).min(whole_units(work.requests))
        };
        self.units =
            self.units.clamp(to_finish_in(tuning::STORED_ORDER_SHARE), to_finish_in(tuning::STORED_KEEP_SHARE));
        self.units
    }
}
