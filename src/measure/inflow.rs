//! The demand on a role that gets its requests from another.

use super::{Believed, Doubt, Reading, Upstream};
use crate::{
    tuning,
    units::{FadingRatio, Rate, smoothing},
};

#[derive(Clone, Debug, Default)]
pub struct Inflow {
    /// The requests that reach this role, for each that enters the service.
    fan_out: FadingRatio,
    /// For how long rates may still hold the requests that were held back.
    catching_up_seconds: f64,
}

impl Inflow {
    /// While an earlier role holds requests back, and while it catches up, this one is to be sized for those that it
    /// would get otherwise. Else the same requests would count twice.
    pub fn correct(&mut self, upstream: Upstream, believed: &mut Believed) {
        let Some(read) = believed.traffic.arrivals_per_second else { return };
        self.catching_up_seconds = if upstream.is_holding_back {
            2.0 * tuning::RATE_WINDOW
        } else {
            self.catching_up_seconds - believed.elapsed
        };
        if self.catching_up_seconds <= 0.0 {
            if let Some(entering) = upstream.entering_per_second.filter(|_| believed.is_complete()) {
                let forgotten = smoothing(believed.elapsed, tuning::FAN_OUT_MEMORY);
                self.fan_out.add(read * believed.elapsed, entering * believed.elapsed, forgotten);
            }
            return;
        }
        match upstream.entering_per_second.zip(self.fan_out.value()).map(|(entering, fan_out)| entering * fan_out) {
            Some(demand) => {
                believed.traffic.arrivals_per_second = Some(demand);
                believed.doubts.push(Doubt::HeldBack { read: Rate(read), demand: Rate(demand) });
            }
            None if upstream.is_holding_back && believed.is_complete() => believed.reading = Reading::Partial,
            None => {}
        }
    }
}
