//! Whether a service that may go to zero needs a replica.

use jiff::Timestamp;

use super::{Basis, Hold, Situation, outlook::Target, seconds};
use crate::{
    spec::Settings,
    tuning,
    units::{Streak, Work},
};

#[derive(Clone, Debug, Default)]
pub(super) struct Idleness {
    last_needed: Option<Timestamp>,
    unread: Streak,
}

impl Idleness {
    /// Why there is to be a replica though the load asks for none, or else `Basis::Idle`. `is_loading` while a forecast
    /// may be about to appear.
    pub fn basis(&mut self, now: &Situation, settings: &Settings, target: Option<&Target>, is_loading: bool) -> Basis {
        let traffic = now.traffic;
        let signals = [traffic.arrivals_per_second, traffic.waiting, traffic.running];
        let has_traffic = signals.into_iter().flatten().any(|value| value > 0.0);
        let is_recent = |at: Timestamp| now.at.duration_since(at).abs() < seconds(tuning::WAKE_CALL_LASTS);
        let is_called = settings.controls.woken_at.is_some_and(is_recent);
        let one_request_in_the_idle_time =
            now.supply.map_or(Work(1.0), |supply| supply.request) / settings.idle_time.as_secs_f64();
        let is_foreseen = target.is_some_and(|target| target.peak >= one_request_in_the_idle_time);

        // Only a reading can show that nothing arrives.
        let is_read = now.is_complete && traffic.arrivals_per_second.is_some();
        let unread_for = self.unread.record(!is_read, now.elapsed);
        let is_unknown = if now.size > 0 {
            !is_read || is_loading || self.last_needed.is_none()
        } else {
            unread_for > tuning::WAKE_WITHOUT_READINGS
        };
        if has_traffic || is_called || is_foreseen || is_unknown {
            self.last_needed = Some(now.at);
        }
        match self.last_needed {
            _ if has_traffic || is_called => Basis::Queue,
            _ if is_foreseen => Basis::Forecast,
            _ if is_unknown && !is_read => Basis::NoData,
            Some(last) if now.at.duration_since(last) < settings.idle_time => Basis::Held(Hold::IdleTime),
            _ => Basis::Idle,
        }
    }
}
