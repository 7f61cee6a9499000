//! What Prometheus and the Kubernetes API would tell a rule about the fleet.

use std::collections::VecDeque;

use jiff::{SignedDuration, Timestamp};

use super::{
    TICK_SECONDS,
    fleet::{Fleet, SCRAPES_IN_WINDOW, Totals},
};
use crate::measure::{Observation, PoolObservation, ReplicaReading};

#[derive(Debug)]
struct Scrape {
    /// When a query first sees it.
    visible_at: u32,
    arrivals_per_second: f64,
    late_per_second: f64,
    waiting: usize,
    running: usize,
    replicas: Vec<ReplicaReading>,
}

#[derive(Debug)]
pub(super) struct Monitoring {
    delay: u32,
    window: VecDeque<(u32, Totals)>,
    under_way: VecDeque<Scrape>,
}

impl Monitoring {
    pub fn new(delay: SignedDuration) -> Self {
        Self { delay: delay.as_secs() as u32, window: [(0, Totals::default())].into(), under_way: VecDeque::new() }
    }

    /// Scrapes fall so that each is exactly the delay old at a tick.
    pub fn scrape_if_due(&mut self, fleet: &mut Fleet) {
        let (second, totals) = (fleet.second(), fleet.totals());
        if !(second + self.delay).is_multiple_of(TICK_SECONDS) {
            return;
        }
        let (from, earlier) = self.window[0];
        self.window.push_back((second, totals));
        if self.window.len() > SCRAPES_IN_WINDOW {
            self.window.pop_front();
        }
        let (rise, seconds) = (totals.since(earlier), f64::from(second - from));
        self.under_way.push_back(Scrape {
            visible_at: second + self.delay,
            arrivals_per_second: rise.arrived as f64 / seconds,
            late_per_second: rise.late as f64 / seconds,
            waiting: fleet.waiting(),
            running: fleet.running(),
            replicas: fleet.scrape(),
        });
    }

    /// Traffic as it was, and pods as they are.
    pub fn observe(&mut self, at: Timestamp, fleet: &mut Fleet) -> Observation {
        let pool = PoolObservation {
            ready: Some(fleet.ready()),
            starting: Some(fleet.starting()),
            unschedulable: fleet.unschedulable(),
            startups: fleet.take_startups(),
            ..PoolObservation::default()
        };
        let Some(scrape) = self.under_way.pop_front_if(|scrape| scrape.visible_at <= fleet.second()) else {
            return Observation { at, pools: vec![pool], ..Observation::default() };
        };
        Observation {
            at,
            traffic: crate::measure::Traffic {
                arrivals_per_second: Some(scrape.arrivals_per_second),
                misses_per_second: crate::spec::ByBound {
                    queue_wait: Some(scrape.late_per_second),
                    ..Default::default()
                },
                waiting: Some(scrape.waiting as f64),
                running: Some(scrape.running as f64),
                interactive_per_second: fleet.interactive_share().map(|share| share * scrape.arrivals_per_second),
            },
            history_pending: false,
            partial: scrape.replicas.len() < fleet.ready() as usize,
            pools: vec![PoolObservation { replicas: scrape.replicas, ..pool }],
        }
    }
}
