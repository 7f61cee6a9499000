//! A typical replica's minutes, worked out from a service's totals by Little's law.

use super::fit::{FEWEST_REQUESTS, Sample};
use crate::{measure::Traffic, tuning};

/// Gathers readings until they hold enough requests.
#[derive(Clone, Debug, Default)]
pub(super) struct Blocks {
    open: Option<Open>,
    /// The most replicas that were lately ready, and the seconds since.
    largest: (u32, f64),
}

#[derive(Clone, Copy, Debug, Default)]
struct Open {
    seconds: f64,
    arrived: f64,
    running_seconds: f64,
    replica_seconds: f64,
    in_flight_before: f64,
    believed_rate: Option<f64>,
}

pub(super) struct Block {
    pub sample: Sample,
    pub seconds: f64,
    /// What a full replica was believed to serve, if the block had a backlog.
    pub believed_rate: Option<f64>,
}

impl Blocks {
    /// Replicas that were let go still finish their requests, and the total holds those too.
    pub fn running_on_each(&mut self, running: f64, ready: u32, service_seconds: f64, elapsed: f64) -> f64 {
        let (largest, age) = self.largest;
        let is_draining = ready < largest && age < tuning::RATE_WINDOW + 2.0 * service_seconds;
        self.largest = if is_draining { (largest, age + elapsed) } else { (ready, 0.0) };
        running / f64::from(self.largest.0)
    }

    pub fn add(&mut self, traffic: &Traffic, ready: u32, full_rate: Option<f64>, elapsed: f64) -> Option<Block> {
        let (arrivals, running) = (traffic.arrivals_per_second?, traffic.running?);
        let in_flight = running + traffic.waiting.unwrap_or(0.0);
        let fresh = Open { in_flight_before: in_flight, ..Open::default() };
        let open = self.open.get_or_insert(fresh);
        if arrivals + running > 0.0 {
            open.seconds += elapsed;
            open.arrived += arrivals * elapsed;
            open.running_seconds += running * elapsed;
            open.replica_seconds += f64::from(ready) * elapsed;
            open.believed_rate = full_rate.or(open.believed_rate);
        }

        // A rate lags the gauges by up to a window, so the two agree only over a span in which little piled up.
        let piled_up = in_flight - open.in_flight_before;
        let completed = open.arrived - piled_up;
        let is_settled = piled_up.abs() <= completed / 2.0;
        if open.seconds < tuning::RATE_WINDOW
            || completed < FEWEST_REQUESTS
            || open.running_seconds <= 0.0
            || !is_settled
        {
            return None;
        }
        let closed = std::mem::replace(open, fresh);
        let sample = Sample {
            loads: [0.0, completed / closed.replica_seconds, 0.0],
            steps_per_second: completed / closed.running_seconds,
            weight: closed.running_seconds,
            steps: completed,
            replica_minutes: closed.seconds.min(closed.running_seconds) / 60.0,
            batch: closed.running_seconds / closed.replica_seconds,
            prefill: (0.0, 0.0),
        };
        Some(Block { sample, seconds: closed.seconds, believed_rate: closed.believed_rate })
    }
}
