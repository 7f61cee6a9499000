//! Short requests as a fluid behind one queue. It shares nothing with the models that the planner fits.

use foresail::internal::{measure::Traffic, spec::ByBound};

const LONGEST_WAIT_SECONDS: f64 = 5.0;
const PATIENCE_SECONDS: f64 = 60.0;

pub struct Fluid {
    pub slots: f64,
    pub requests_per_second: f64,
    pub startup_seconds: f64,
    /// No more replicas than this get any traffic.
    pub most_serving: u32,
    /// The seconds until each replica is ready, oldest first.
    replicas: Vec<f64>,
    backlog: f64,
}

impl Fluid {
    /// 16 requests at once, 1.6 a second, and 5 minutes to start.
    pub fn new(ready: u32) -> Self {
        Self {
            slots: 16.0,
            requests_per_second: 1.6,
            startup_seconds: 300.0,
            most_serving: u32::MAX,
            replicas: vec![0.0; ready as usize],
            backlog: 0.0,
        }
    }

    pub fn ready(&self) -> u32 {
        self.replicas.iter().filter(|left| **left <= 0.0).count() as u32
    }

    pub fn starting(&self) -> u32 {
        self.replicas.len() as u32 - self.ready()
    }

    pub fn resize(&mut self, replicas: u32, startup_seconds: f64) {
        self.replicas.resize(replicas as usize, startup_seconds);
    }

    pub fn serve(&mut self, rate: f64, seconds: f64) -> Traffic {
        let serving = f64::from(self.ready().min(self.most_serving));
        let capacity = serving * self.requests_per_second;
        self.backlog = (self.backlog + (rate - capacity) * seconds).clamp(0.0, rate * PATIENCE_SECONDS);
        self.replicas.iter_mut().for_each(|left| *left -= seconds);
        let busy = if self.backlog > 0.0 { serving } else { rate / self.requests_per_second };
        let late = if self.backlog > capacity * LONGEST_WAIT_SECONDS { rate } else { 0.0 };
        Traffic {
            arrivals_per_second: Some(rate),
            misses_per_second: ByBound { queue_wait: Some(late), ..ByBound::default() },
            waiting: Some(self.backlog.round()),
            running: Some((busy * self.slots).round()),
            interactive_per_second: None,
        }
    }
}
