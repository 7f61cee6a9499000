//! The default queue term: enough capacity to serve what arrives and clear the backlog.

use super::{Situation, Supply, whole_units};
use crate::{
    tuning,
    units::{Streak, Work, smoothing},
};

#[derive(Clone, Debug, Default)]
pub(super) struct QueueRule {
    load: Option<Work>,
    /// The length that the queue has stayed near, and on how many ready units.
    plateau: Option<(f64, f64)>,
    standing: Streak,
    hides_demand: bool,
}

impl QueueRule {
    /// Whether clients are giving up or being refused uncounted, so that more arrives than is read.
    pub fn hides_demand(&self) -> bool {
        self.hides_demand
    }

    /// The present load, smoothed.
    pub fn load(&self) -> Option<Work> {
        self.load
    }

    pub fn units(&mut self, now: &Situation) -> Option<u32> {
        // Work in flight is a floor, whatever the rate: its replicas cannot go.
        let busy = now.traffic.running.zip(now.slots).map(|(running, slots)| (running / slots).min(now.ready));
        let for_load = match now.supply {
            Some(supply) => self.for_load(now, &supply, busy),
            None => without_capacity(now),
        };
        for_load.map(|units| units.max(busy.map_or(0, whole_units)))
    }

    fn for_load(&mut self, now: &Situation, supply: &Supply, busy: Option<f64>) -> Option<u32> {
        let Some(latest) = now.load().or(busy.map(|units| supply.full_unit * units)) else {
            return without_capacity(now);
        };
        let waiting = now.traffic.waiting.unwrap_or(0.0);
        self.watch_queue(now, supply, latest);
        let mean = self.follow(latest, now, supply);
        let load = if now.has_backlog() { mean } else { mean.min(latest) };

        // A waiting request needs one slot at most, however soon it should be served.
        let backlog = supply.request * waiting / tuning::DRAIN_TIME.max(supply.service_seconds);
        let mut units = (load + backlog) / supply.unit;
        if self.hides_demand {
            units = units.max(now.ready) + tuning::HIDDEN_DEMAND * now.ready;
        } else if !now.is_late() && units < tuning::TOLERATED_OVERLOAD * supply.headroom * f64::from(now.size) {
            units = units.min(now.size.into());
        }
        Some(whole_units(units))
    }

    /// Smooths the load over a request's life at least, since a few long requests are no lasting rate. A rise of short
    /// ones that is beyond chance is followed at once.
    fn follow(&mut self, latest: Work, now: &Situation, supply: &Supply) -> Work {
        let memory = tuning::LOAD_MEMORY.max(supply.service_seconds);
        let mean = self.load.map_or(latest, |mean| {
            let by_chance = supply.request * 4.0 * (supply.rate(mean).0 / now.elapsed).sqrt();
            let has_jumped = latest > mean * 1.25 + by_chance && !supply.has_long_requests();
            if has_jumped { latest } else { mean + (latest - mean) * smoothing(now.elapsed, memory) }
        });
        if now.is_complete {
            self.load = Some(mean);
        }
        mean
    }

    /// A long queue that neither grows nor drains, while about as much is read as is served, is being capped by
    /// something other than the fleet.
    fn watch_queue(&mut self, now: &Situation, supply: &Supply, load: Work) {
        let waiting = now.traffic.waiting.unwrap_or(0.0);
        let long = supply.tolerable_queue(now.ready).min(now.ready * now.slots.unwrap_or(1.0)).max(1.0);
        let is_capped = waiting >= long
            && now.queueing_share.is_none_or(|share| share >= 0.5)
            && load < supply.full_unit * now.ready * 1.15;
        let is_level =
            |(level, ready): (f64, f64)| (0.7 * level..1.4 * level).contains(&waiting) && now.ready < 1.05 * ready;
        let stands = is_capped && self.plateau.is_some_and(is_level);
        if !stands {
            self.plateau = is_capped.then_some((waiting, now.ready));
        }
        self.hides_demand =
            self.standing.record(stands, now.elapsed) >= 1.5 * tuning::RATE_WINDOW.max(supply.service_seconds);
    }
}

/// With only a queue to go by: grow while there is one, and feel the way down while nothing is known to run.
fn without_capacity(now: &Situation) -> Option<u32> {
    let traffic = now.traffic;
    let ready = now.ready.round() as u32;
    let activity = traffic.arrivals_per_second.or(traffic.running);
    match (traffic.waiting, activity) {
        (Some(waiting), _) if waiting >= 1.0 => Some(ready + ready.div_ceil(4).max(1)),
        (_, Some(0.0)) => Some(0),
        (Some(_), _) if traffic.running.is_none() => Some(ready.saturating_sub(1)),
        _ => None,
    }
}
