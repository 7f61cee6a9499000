//! The default queue term: enough replicas to serve what arrives and clear the backlog.

use jiff::{SignedDuration, Timestamp};

use super::{Service, Situation, smoothing, whole_replicas};

/// Arrivals are averaged over about this long, or one noisy tick would order a replica.
const MEMORY_SECONDS: f64 = 45.0;

/// A backlog is cleared over one start-up: replicas ordered for it any faster would come too late to help.
const SHORTEST_DRAIN_SECONDS: f64 = 120.0;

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
        let traffic = now.traffic;
        let busy = traffic.running.map(|running| running / service.concurrency * service.requests_per_second);
        let capacity = f64::from(now.ready) * service.requests_per_second;
        let waiting = traffic.waiting.unwrap_or(0.0);
        let Some(rate) = traffic.arrivals.or(busy).or((waiting > 0.0).then_some(capacity)) else {
            return without_capacity(now);
        };
        let mean = self.rate.map_or(rate, |mean| mean + (rate - mean) * smoothing(now.elapsed, MEMORY_SECONDS));
        if now.trusted {
            self.rate = Some(mean);
        }
        let queued = waiting >= 1.0 && waiting > capacity * service.wait_seconds;
        self.watch(now, rate, service);

        let rate = if queued || rate > 1.25 * mean { rate } else { mean.min(rate) };
        let drain = now.reach.startup.as_secs_f64().max(SHORTEST_DRAIN_SECONDS);
        let needed = whole_replicas((rate + waiting / drain) / service.requests_per_second);
        if self.hides_demand(now.at) {
            let growth = (waiting / capacity / 60.0).clamp(0.2, 1.0);
            return Some(needed.max(whole_replicas(f64::from(now.ready) * (1.0 + growth))));
        }
        // With no forecast there is no other margin, so this term carries one.
        let cautious = || service.replicas_for(rate * 1.15, 1.0 - now.attainment);
        Some(if now.outlook.is_some() { needed } else { needed.max(cautious()) })
    }

    fn watch(&mut self, now: &Situation, rate: f64, service: &Service) {
        let capacity = f64::from(now.ready) * service.requests_per_second;
        let long = (capacity * service.wait_seconds).min(f64::from(now.ready) * service.concurrency).max(1.0);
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
