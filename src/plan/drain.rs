//! The default queue term: enough replicas to serve what arrives and clear the backlog.

use jiff::{SignedDuration, Timestamp};

use super::{Service, Situation, smoothing, whole_replicas};

/// Arrivals are averaged over about this long, or one noisy tick would order a replica.
const MEMORY_SECONDS: f64 = 45.0;
/// With no queue to show for it, an overload this slight is noise.
const TOLERATED_OVERLOAD: f64 = 1.05;
/// With no forecast there is no other margin, so this term carries one.
const MARGIN_WITHOUT_FORECAST: f64 = 1.15;

/// Replicas ordered to clear a backlog any faster would mostly turn ready after it had gone.
const DRAIN_SECONDS: f64 = 180.0;

/// A queue that has stood this long without moving is being capped by something other than the fleet.
const STANDING: SignedDuration = SignedDuration::from_secs(90);

#[derive(Clone, Debug, Default)]
pub(super) struct Drain {
    rate: Option<f64>,
    /// Since when the queue has stayed near which length.
    plateau: Option<(Timestamp, f64)>,
}

impl Drain {
    /// Whether clients are giving up or being refused, so that more arrives than is counted.
    pub fn hides_demand(&self, now: Timestamp) -> bool {
        self.plateau.is_some_and(|(since, _)| now.duration_since(since) >= STANDING)
    }

    pub fn replicas(&mut self, now: &Situation) -> Option<u32> {
        let Some(service) = &now.service else { return without_capacity(now) };
        let capacity = f64::from(now.ready) * service.requests_per_second;
        let busy = now.traffic.running.map(|running| running / service.concurrency * service.requests_per_second);
        let waiting = now.traffic.waiting.unwrap_or(0.0);
        let Some(latest) = now.traffic.arrivals.or(busy) else { return without_capacity(now) };
        self.watch(now, latest, service);

        let mean = self.mean(latest, now);
        let rate = if now.is_queueing() { mean } else { mean.min(latest) };
        let mut load = (rate + waiting / DRAIN_SECONDS) / service.requests_per_second;
        if self.hides_demand(now.at) {
            // The longer clients wait before they leave, the more of them there probably are.
            load = load.max(f64::from(now.ready) * (1.0 + (waiting / capacity / 60.0).clamp(0.2, 1.0)));
        } else if !now.is_queueing() && load < TOLERATED_OVERLOAD * f64::from(now.size) {
            load = load.min(now.size.into());
        }
        let with_margin = || service.replicas_for(rate * MARGIN_WITHOUT_FORECAST, 1.0 - now.attainment);
        Some(whole_replicas(load).max(if now.outlook.is_some() { 0 } else { with_margin() }))
    }

    fn mean(&mut self, latest: f64, now: &Situation) -> f64 {
        let within_chance = |&mean: &f64| latest <= 1.25 * mean + 4.0 * (mean / now.elapsed).sqrt();
        let follow = |mean: f64| mean + (latest - mean) * smoothing(now.elapsed, MEMORY_SECONDS);
        let mean = self.rate.filter(within_chance).map_or(latest, follow);
        if now.trusted {
            self.rate = Some(mean);
        }
        mean
    }

    fn watch(&mut self, now: &Situation, rate: f64, service: &Service) {
        let capacity = f64::from(now.ready) * service.requests_per_second;
        let long = (capacity * service.wait_seconds).min(f64::from(now.ready) * service.concurrency).max(1.0);
        // Arrivals well above capacity are evidently being counted.
        let waiting = now.traffic.waiting.filter(|&waiting| waiting >= long && rate < 1.15 * capacity);
        self.plateau = waiting.map(|waiting| {
            let steady = |&(_, level): &(Timestamp, f64)| (0.7 * level..1.4 * level).contains(&waiting);
            self.plateau.filter(steady).unwrap_or((now.at, waiting))
        });
    }
}

/// With only a queue to go by: grow while there is one, and feel the way down while there is none.
fn without_capacity(now: &Situation) -> Option<u32> {
    let traffic = now.traffic;
    let idle = [traffic.arrivals, traffic.running].iter().flatten().map(|&it| it == 0.0).reduce(|a, b| a && b);
    match (traffic.waiting, idle) {
        (Some(waiting), _) if waiting >= 1.0 => Some(now.ready + now.ready.div_ceil(4).max(1)),
        (_, Some(true)) => Some(0),
        (Some(_), _) => Some(now.ready.saturating_sub(1)),
        (None, _) => None,
    }
}
