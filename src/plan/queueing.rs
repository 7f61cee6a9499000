//! The share of requests that wait too long in a fleet under steady, random arrivals.

/// A kind of replica, and how long its requests may wait.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Service {
    pub concurrency: f64,
    /// What one saturated replica completes.
    pub requests_per_second: f64,
    pub wait_seconds: f64,
}

impl Service {
    /// Erlang C's share of late requests is close to utilisation raised to this power. The root is
    /// Sakasegawa's (1977) chance of waiting at all; the rest is the chance that the wait is too long.
    pub(super) fn steepness(&self, replicas: f64) -> f64 {
        let slots = (replicas * self.concurrency).max(1.0);
        (2.0 * (slots + 1.0)).sqrt() - 1.0 + replicas * self.requests_per_second * self.wait_seconds
    }

    pub fn late_share(&self, replicas: f64, rate: f64) -> f64 {
        let utilisation = rate / (replicas * self.requests_per_second);
        if utilisation < 1.0 { utilisation.powf(self.steepness(replicas)) } else { 1.0 }
    }

    /// The highest rate at which no more than `late_share` of the requests are late.
    pub fn safe_rate(&self, replicas: f64, late_share: f64) -> f64 {
        replicas * self.requests_per_second * late_share.powf(self.steepness(replicas).recip())
    }

    /// The inverse of [`Self::safe_rate`].
    pub fn replicas_for(&self, rate: f64, late_share: f64) -> u32 {
        let least = super::whole_replicas(rate / self.requests_per_second).min(crate::spec::MOST_REPLICAS);
        (least..=crate::spec::MOST_REPLICAS)
            .find(|&replicas| self.safe_rate(replicas.into(), late_share) >= rate)
            .unwrap_or(least)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn erlang_late_share(service: Service, replicas: u32, rate: f64) -> f64 {
        let slots = f64::from(replicas) * service.concurrency;
        let service_time = service.concurrency / service.requests_per_second;
        let load = rate * service_time;
        if load >= slots {
            return 1.0;
        }
        let blocked = (1..=slots as u32).fold(1.0, |b, slot| load * b / (f64::from(slot) + load * b));
        let waits = blocked / (1.0 - load / slots * (1.0 - blocked));
        waits * (-(slots - load) * service.wait_seconds / service_time).exp()
    }

    #[test]
    fn sizes_agree_with_erlang_c() {
        for (concurrency, service_time) in [(1.0, 2.0), (1.0, 30.0), (4.0, 10.0), (16.0, 10.0), (128.0, 20.0)] {
            let service = Service { concurrency, requests_per_second: concurrency / service_time, wait_seconds: 5.0 };
            for load in [0.3, 0.9, 2.5, 7.0, 24.0, 150.0] {
                let rate = load * service.requests_per_second;
                let exact = (1..1000).find(|&n| erlang_late_share(service, n, rate) <= 0.01).unwrap();
                let ours = service.replicas_for(rate, 0.01);
                assert!(ours.abs_diff(exact) <= 1 + exact / 8, "{service:?} at {load}: {ours}, not {exact}");
            }
        }
    }

    #[test]
    fn a_small_fleet_needs_a_wider_margin_than_a_large_one() {
        let service = Service { concurrency: 1.0, requests_per_second: 0.1, wait_seconds: 5.0 };
        assert!(service.replicas_for(0.2, 0.01) >= 5);
        assert!(service.replicas_for(20.0, 0.01) <= 220);
        assert_eq!(service.replicas_for(0.0, 0.01), 0);
    }
}
