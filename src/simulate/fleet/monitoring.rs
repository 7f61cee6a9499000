//! What Prometheus would tell a rule about the fleet: rates over a minute, a scrape late.

use std::collections::VecDeque;

use super::{Blueprint, SCRAPES_IN_WINDOW, SimulatedPool, Totals, gateway::Gateway};
use crate::{
    measure::{ReplicaReading, StoredWork, Traffic},
    simulate::TICK_SECONDS,
    spec::{Bound, ByBound, Objective},
};

#[derive(Debug, Default)]
pub(super) struct Scrape {
    /// When a query first sees it.
    visible_at: u32,
    pub traffic: Traffic,
    pub stored: Option<StoredWork>,
    /// For each pool, the replicas that reported, with their ids.
    readings: Vec<Vec<(u64, ReplicaReading)>>,
}

impl Scrape {
    /// Those of the pool's replicas that are still ready.
    pub fn readings_of(&self, index: usize, pool: &SimulatedPool) -> Vec<ReplicaReading> {
        // Ids rise in the order in which replicas turn ready, which is the order of the pool's.
        let is_ready = |id: &u64| pool.ready.binary_search_by_key(id, |replica| replica.id).is_ok();
        let reported = self.readings.get(index).into_iter().flatten();
        reported.filter(|(id, _)| is_ready(id)).map(|(_, reading)| *reading).collect()
    }
}

#[derive(Debug)]
pub(super) struct Monitoring {
    delay: u32,
    objective: Objective,
    interactive_share: Option<f64>,
    /// The fleet's totals at the last few scrapes.
    window: VecDeque<(u32, Totals)>,
    under_way: VecDeque<Scrape>,
    visible: Scrape,
}

impl Monitoring {
    pub fn new(blueprint: &Blueprint) -> Self {
        Self {
            delay: blueprint.scrape_delay.as_secs() as u32,
            objective: blueprint.objective,
            interactive_share: blueprint
                .sidecar
                .map(|mix| mix.interactive / (mix.interactive + mix.standard + mix.batch)),
            window: VecDeque::new(),
            under_way: VecDeque::new(),
            visible: Scrape::default(),
        }
    }

    /// Scrapes fall so that each is exactly the delay old at a tick.
    pub fn is_due(&self, second: u32) -> bool {
        (second + self.delay).is_multiple_of(TICK_SECONDS)
    }

    pub fn scrape(&mut self, second: u32, pools: &mut [SimulatedPool], gateway: Option<&Gateway>, totals: Totals) {
        let mut scrape = Scrape { visible_at: second + self.delay, ..Scrape::default() };
        let (mut waiting, mut running, mut unseen) = (0, 0, Totals::default());
        for pool in pools {
            let mut readings = Vec::new();
            for replica in pool.ready.iter_mut().chain(&mut pool.draining) {
                let Some(reading) = replica.scrape(second, &pool.engine) else {
                    unseen = unseen + replica.totals();
                    continue;
                };
                waiting += replica.waiting();
                running += replica.running();
                readings.push((replica.id, reading));
            }
            scrape.readings.push(readings);
        }
        let anyone_reported = scrape.readings.iter().any(|readings| !readings.is_empty());
        if let Some(gateway) = gateway {
            // It counts for the replicas that are silent, and its queue is shared out as `serve` does.
            let share = gateway.waiting() as f64 / scrape.readings.iter().map(Vec::len).sum::<usize>() as f64;
            scrape.readings.iter_mut().flatten().for_each(|(_, it)| it.waiting = it.waiting.map(|own| own + share));
            let live = (waiting + running).saturating_sub(gateway.stored_running());
            (running, waiting) = (live.saturating_sub(waiting), waiting.min(live) + gateway.waiting());
            (unseen, scrape.stored) = (Totals::default(), gateway.stored_work(second.into()));
        }
        if let Some(&(from, earlier)) = self.window.front().filter(|_| anyone_reported || gateway.is_some()) {
            // A silent replica is younger than the window, so all that it has done lies within it.
            let rates = self.rates(totals.since(earlier).since(unseen), second - from);
            scrape.traffic = Traffic { waiting: Some(waiting as f64), running: Some(running as f64), ..rates };
        }
        if self.window.len() == SCRAPES_IN_WINDOW {
            self.window.pop_front();
        }
        self.window.push_back((second, totals));
        self.under_way.push_back(scrape);
        while let Some(arrived) = self.under_way.pop_front_if(|scrape| scrape.visible_at < second) {
            self.visible = arrived;
        }
    }

    /// The newest scrape that a query sees.
    pub fn latest(&self, second: u32) -> &Scrape {
        self.under_way.iter().rfind(|scrape| scrape.visible_at <= second).unwrap_or(&self.visible)
    }

    fn rates(&self, rise: Totals, seconds: u32) -> Traffic {
        let per_second = |count: u64| count as f64 / f64::from(seconds);
        let is_measured = |bound| bound == Bound::QueueWait || self.objective.bounds[bound].is_some();
        Traffic {
            arrivals_per_second: Some(per_second(rise.arrived)),
            misses_per_second: ByBound::from_fn(|bound| is_measured(bound).then(|| per_second(rise.misses[bound]))),
            interactive_per_second: self.interactive_share.map(|share| share * per_second(rise.arrived)),
            ..Traffic::default()
        }
    }
}
