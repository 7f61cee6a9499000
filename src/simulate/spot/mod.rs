//! Recorded spot interruptions, met by the real allocator and by its peers.
//!
//! The core plans once, on a fleet that is never interrupted. Every strategy then gets that same total, the same
//! reserved pool and the same requests, so that they differ only in how they buy the rest.

mod cloud;
mod strategies;

pub use cloud::Market;
use jiff::SignedDuration;
use rayon::prelude::*;
pub use strategies::{Placement, Strategy};

use self::strategies::{FIRST_ZONE, ON_DEMAND, RESERVED, Splitter};
use super::{Fleet, FleetModel, Foresail, Rule, Simulation, TICK_SECONDS, Workload, workload::WARM_UP_MINUTES};
use crate::{
    scaler::{Scaler, live_load},
    spec::{Mode, Settings},
};

const TICKS_PER_MINUTE: usize = (60 / TICK_SECONDS) as usize;
/// The spares that SpotHedge is tried with, times one for each [`REPLICAS_PER_SPARE`] of the mean plan.
const SPARES: [u32; 7] = [0, 1, 2, 3, 4, 6, 9];
const REPLICAS_PER_SPARE: f64 = 24.0;

pub struct SpotStudy<'a> {
    pub settings: &'a Settings,
    pub fleet: &'a FleetModel,
    pub market: &'a Market,
    pub reserved: u32,
    pub on_demand_price: f64,
    /// For each of the market's zones.
    pub spot_prices: Vec<f64>,
    pub notice: SignedDuration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SpotOutcome {
    pub strategy: Strategy,
    /// Outside the reserved pool.
    pub spend: f64,
    pub late_share: f64,
    pub spot_hours: f64,
    pub on_demand_hours: f64,
    pub interruptions: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SpotComparison {
    pub foresail: SpotOutcome,
    pub all_on_demand: SpotOutcome,
    pub half_spot: SpotOutcome,
    /// At every setting tried.
    pub spot_hedge: Vec<SpotOutcome>,
}

impl SpotComparison {
    /// SpotHedge's cheapest setting with no more than this share late, if it has one.
    pub fn spot_hedge_within(&self, late_share: f64) -> Option<&SpotOutcome> {
        self.spot_hedge.iter().filter(|it| it.late_share <= late_share).min_by(|a, b| a.spend.total_cmp(&b.spend))
    }
}

#[derive(Clone, Copy, Debug)]
struct Planned {
    replicas: u32,
    /// In replicas.
    load: f64,
}

impl SpotStudy<'_> {
    pub fn compare(&self, workload: &Workload) -> SpotComparison {
        let plan = self.plan(workload);
        let mean = plan.iter().map(|tick| f64::from(tick.replicas)).sum::<f64>() / plan.len() as f64;
        let spares = SPARES.map(|spare| spare * (mean / REPLICAS_PER_SPARE).ceil() as u32);
        let hedges = spares.iter().flat_map(|&spare| {
            [Placement::Cheapest, Placement::Even].map(|placement| Strategy::SpotHedge { spare, placement })
        });
        let all: Vec<_> =
            [Strategy::Foresail, Strategy::AllOnDemand, Strategy::HalfSpot].into_iter().chain(hedges).collect();
        let mut runs: Vec<_> = all.par_iter().map(|strategy| self.run(*strategy, workload, &plan)).collect();
        let spot_hedge = runs.split_off(3);
        SpotComparison { foresail: runs[0], all_on_demand: runs[1], half_spot: runs[2], spot_hedge }
    }

    fn plan(&self, workload: &Workload) -> Vec<Planned> {
        let mut scaler = Scaler::new(Settings { mode: Mode::Active, ..self.settings.as_one_pool() });
        scaler.merge_history(&workload.history.clone().into());
        let opening = (workload.minutes[0].rate / self.fleet.max_requests_per_second).ceil() as u32 + 1;
        let mut simulation = Simulation::new(self.fleet, Foresail::new(scaler, self.fleet), workload.start(), opening);
        let tick = |rate: f64| {
            simulation.tick(rate);
            let decision = simulation.rule.decision().expect("it decides at every tick");
            Planned { replicas: decision.desired_replicas, load: live_load(decision.queue, &decision.pools[0].replica) }
        };
        workload.minutes.iter().flat_map(|minute| [minute.rate; TICKS_PER_MINUTE]).map(tick).collect()
    }

    fn run(&self, strategy: Strategy, workload: &Workload, plan: &[Planned]) -> SpotOutcome {
        let startup = self.fleet.startup_time.as_secs() as u32;
        let mut pools = vec![cloud::Workload::new(startup); FIRST_ZONE + self.spot_prices.len()];
        let (mut splitter, mut fleet) = (Splitter::new(self, strategy), Fleet::new(self.fleet, 0));
        let (mut hours, mut interruptions) = (vec![0.0; pools.len()], 0);
        let (mut arrived, mut late) = (0, 0);
        for (tick, planned) in plan.iter().enumerate() {
            let (second, minute) = (fleet.second(), tick / TICKS_PER_MINUTE);
            let on_offer =
                |pool: usize| pool.checked_sub(FIRST_ZONE).map_or(u32::MAX, |zone| self.market.at(second)[zone]);
            for (index, pool) in pools.iter_mut().enumerate() {
                pool.advance(second, on_offer(index), self.notice.as_secs() as u32);
            }
            for (index, count) in splitter.split(second, *planned, &pools).into_iter().enumerate() {
                pools[index].scale_to(count, on_offer(index));
            }
            fleet.set_ready(pools.iter().map(cloud::Workload::ready).sum());
            let before = fleet.totals();
            (0..TICK_SECONDS).for_each(|_| fleet.run_second(workload.minutes[minute].rate));
            if minute >= WARM_UP_MINUTES && workload.minutes[minute].known {
                let totals = fleet.totals().since(before);
                (arrived, late) = (arrived + totals.arrived, late + totals.late);
                for (hours, pool) in hours.iter_mut().zip(&pools) {
                    *hours += f64::from(pool.billed() * TICK_SECONDS) / 3600.0;
                    interruptions += pool.interrupted;
                }
            }
        }
        SpotOutcome {
            strategy,
            spend: hours.iter().enumerate().map(|(pool, hours)| hours * self.price(pool)).sum(),
            late_share: late as f64 / arrived.max(1) as f64,
            spot_hours: hours[FIRST_ZONE..].iter().sum(),
            on_demand_hours: hours[ON_DEMAND],
            interruptions,
        }
    }

    fn price(&self, pool: usize) -> f64 {
        match pool {
            RESERVED => 0.0,
            ON_DEMAND => self.on_demand_price,
            zone => self.spot_prices[zone - FIRST_ZONE],
        }
    }
}
