//! A fleet as a fluid, cheap enough to replay days in milliseconds. Calibration and Shadow run on it.

use std::collections::VecDeque;

use super::Service;

/// How long a client is taken to wait before giving up, unless the objective allows nearly as much.
const PATIENCE_SECONDS: f64 = 60.0;

/// Near capacity a queue takes many minutes to reach its steady length, and one step sees little of that.
const MOST_LATE_BY_CHANCE: f64 = 0.05;

#[derive(Clone, Debug)]
pub struct ModelFleet {
    ready: u32,
    /// Seconds until ready, and how many, oldest first.
    orders: VecDeque<(f64, u32)>,
    backlog: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FleetState {
    pub ready: u32,
    pub starting: u32,
    pub waiting: f64,
    pub running: f64,
    pub late_per_second: f64,
}

impl ModelFleet {
    pub fn new(ready: u32) -> Self {
        Self { ready, orders: VecDeque::new(), backlog: 0.0 }
    }

    pub fn ready(&self) -> u32 {
        self.ready
    }

    pub fn starting(&self) -> u32 {
        self.orders.iter().map(|order| order.1).sum()
    }

    /// As in Kubernetes, the newest of the starting replicas are the first to go.
    pub fn resize(&mut self, replicas: u32, startup_seconds: f64) {
        let size = self.ready + self.starting();
        if replicas > size {
            self.orders.push_back((startup_seconds, replicas - size));
        }
        let mut surplus = size.saturating_sub(replicas);
        for (_, count) in self.orders.iter_mut().rev() {
            let cancelled = surplus.min(*count);
            *count -= cancelled;
            surplus -= cancelled;
        }
        self.orders.retain(|order| order.1 > 0);
        self.ready -= surplus;
    }

    /// Lets time pass without serving anything.
    pub fn wait(&mut self, seconds: f64) {
        for (left, count) in &mut self.orders {
            *left -= seconds;
            if *left <= 0.0 {
                self.ready += std::mem::take(count);
            }
        }
        self.orders.retain(|order| order.1 > 0);
    }

    pub fn serve(&mut self, rate: f64, seconds: f64, service: &Service) -> FleetState {
        let replicas = f64::from(self.ready);
        let capacity = replicas * service.requests_per_second;
        let (before, growth) = (self.backlog, (rate - capacity) * seconds);
        let patience = PATIENCE_SECONDS.max(2.0 * service.wait_seconds);
        self.backlog = (before + growth).clamp(0.0, rate * patience);

        // The backlog moves in a straight line, and requests are late while it is above the tolerable.
        let excess = before.max(before + growth) - capacity * service.wait_seconds;
        let overloaded = if excess > 0.0 { (excess / growth.abs()).min(1.0) } else { 0.0 };
        // A counted rate already varies by chance. What is left, the service times, is half the variance.
        let by_chance = service.late_share(replicas, rate).powi(2).min(MOST_LATE_BY_CHANCE);
        let busy = if self.backlog > 0.0 { replicas } else { rate / service.requests_per_second };
        self.wait(seconds);
        FleetState {
            ready: self.ready,
            starting: self.starting(),
            waiting: self.backlog,
            running: busy * service.concurrency,
            late_per_second: rate * overloaded.max(by_chance),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SERVICE: Service = Service { concurrency: 16.0, requests_per_second: 1.6, wait_seconds: 5.0 };

    #[test]
    fn requests_are_late_until_the_replicas_ordered_have_started_and_drained_the_backlog() {
        let mut fleet = ModelFleet::new(5);
        fleet.resize(20, 120.0);
        let late: Vec<f64> = (0..4).map(|_| fleet.serve(16.0, 60.0, &SERVICE).late_per_second / 16.0).collect();
        assert!(late[0] > 0.9 && late[1] > 0.99 && late[2] > 0.5 && late[3] < 1e-6, "{late:?}");
    }

    #[test]
    fn shrinking_cancels_starting_replicas_first() {
        let mut fleet = ModelFleet::new(5);
        fleet.resize(8, 120.0);
        fleet.resize(6, 120.0);
        assert_eq!((fleet.ready(), fleet.starting()), (5, 1));
        fleet.resize(3, 120.0);
        assert_eq!((fleet.ready(), fleet.starting()), (3, 0));
    }
}
