//! Recorded spot interruptions, met by the real core and by its peers.
//!
//! Foresail runs in a closed loop, with a pool for each zone. The peers only choose how to buy a total, so they are
//! given the one that the core plans on a fleet that is never interrupted. All meet the same requests.

use jiff::SignedDuration;
use rayon::prelude::*;

use super::{Study, review::StatedPrice};
use crate::{
    simulate::{
        Blueprint, Conditions, Market, Placement, PoolBlueprint, Rule, Scenario, SpotPeer, SpotStrategy,
        TICKS_PER_MINUTE, Totals, WARM_UP_MINUTES,
    },
    spec::{CapacityType, Mode, Pool, Settings, TargetRef},
};

/// The spares that SpotHedge is tried with, times one for each [`REPLICAS_PER_SPARE`] of the mean plan.
const SPARES: [u32; 9] = [0, 1, 2, 3, 4, 6, 8, 11, 16];
const REPLICAS_PER_SPARE: f64 = 24.0;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PriceError {
    #[error("--price names the zone {name:?}, and the recording has: {known}")]
    UnknownZone { name: String, known: String },
    #[error("no on-demand price; give --price on-demand=PRICE")]
    NoOnDemand,
    #[error("no spot price in {0}; give --price spot=PRICE")]
    NoSpot(String),
}

/// For a replica-hour.
#[derive(Clone, Debug, PartialEq)]
pub struct SpotPrices {
    on_demand: f64,
    by_zone: Vec<f64>,
}

impl SpotPrices {
    /// A zone takes the price whose scope is the longest start of its name.
    pub fn new(stated: &[StatedPrice], market: &Market) -> Result<Self, PriceError> {
        let is_unknown = |name: &&String| !market.zones.iter().any(|zone| zone.starts_with(*name));
        if let Some(name) = stated.iter().filter_map(|price| price.scope.as_ref()).find(is_unknown) {
            return Err(PriceError::UnknownZone { name: name.clone(), known: market.zones.join(", ") });
        }
        let price_in = |zone: &str, capacity_type: CapacityType| {
            let of_type = stated.iter().filter(|price| price.capacity_type == capacity_type);
            let applying = of_type.filter(|price| price.scope.as_ref().is_none_or(|name| zone.starts_with(name)));
            applying.max_by_key(|price| price.scope.as_ref().map(String::len)).map(|closest| closest.price)
        };
        let spot = |zone: &String| price_in(zone, CapacityType::Spot).ok_or_else(|| PriceError::NoSpot(zone.clone()));
        Ok(Self {
            on_demand: price_in("", CapacityType::OnDemand).ok_or(PriceError::NoOnDemand)?,
            by_zone: market.zones.iter().map(spot).collect::<Result<_, _>>()?,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SpotOutcome {
    /// `None` for Foresail.
    pub peer: Option<SpotStrategy>,
    /// Outside the reserved pool.
    pub spend: f64,
    pub late_share: f64,
    pub spot_hours: f64,
    pub on_demand_hours: f64,
    pub interruptions: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TunedTo {
    Objective,
    ForesailsLateShare,
    /// No setting reached the goal.
    FewestLate,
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
    /// SpotHedge's cheapest setting that is late no more often than the objective allows, and than Foresail was.
    pub fn tuned_spot_hedges(&self, allowed: f64) -> Vec<(TunedTo, SpotOutcome)> {
        let fewest_late = self.spot_hedge.iter().map(|outcome| outcome.late_share).fold(f64::INFINITY, f64::min);
        let mut tuned = Vec::new();
        for (goal, most_late) in
            [(TunedTo::Objective, allowed), (TunedTo::ForesailsLateShare, self.foresail.late_share)]
        {
            let goal = if fewest_late <= most_late { goal } else { TunedTo::FewestLate };
            let good_enough = self.spot_hedge.iter().filter(|outcome| outcome.late_share <= most_late.max(fewest_late));
            tuned.extend(good_enough.min_by(|a, b| a.spend.total_cmp(&b.spend)).map(|cheapest| (goal, *cheapest)));
        }
        tuned.dedup();
        tuned
    }
}

pub struct SpotStudy<'a> {
    /// Its first pool says what a replica is. Its peers play no part.
    pub study: &'a Study,
    pub market: &'a Market,
    pub reserved: u32,
    pub prices: SpotPrices,
    pub notice: SignedDuration,
}

impl SpotStudy<'_> {
    pub fn compare(&self, scenario: &Scenario) -> SpotComparison {
        let (settings, blueprint) = (&self.settings(), &self.blueprint());
        let conditions = Conditions { scenario, blueprint, settings };
        let (foresail, mut peers) =
            rayon::join(|| run(conditions, conditions.foresail(), None), || self.run_peers(conditions));
        let spot_hedge = peers.split_off(2);
        SpotComparison { foresail, all_on_demand: peers[0], half_spot: peers[1], spot_hedge }
    }

    /// All on-demand, half spot, then SpotHedge at each setting.
    fn run_peers(&self, conditions: Conditions) -> Vec<SpotOutcome> {
        let plan = self.uninterrupted_plan(conditions.scenario);
        let mean = plan.iter().map(|replicas| f64::from(*replicas)).sum::<f64>() / plan.len() as f64;
        let mut strategies = vec![SpotStrategy::AllOnDemand, SpotStrategy::HalfSpot];
        for spare in SPARES.map(|spare| spare * (mean / REPLICAS_PER_SPARE).ceil() as u32) {
            let placements = [Placement::Cheapest, Placement::Even];
            strategies.extend(placements.map(|placement| SpotStrategy::SpotHedge { spare, placement }));
        }
        let run_peer = |strategy: SpotStrategy| {
            run(conditions, SpotPeer::new(strategy, &plan, self.reserved, &self.prices.by_zone), Some(strategy))
        };
        strategies.into_par_iter().map(run_peer).collect()
    }

    /// The total at each tick.
    fn uninterrupted_plan(&self, scenario: &Scenario) -> Vec<u32> {
        let Study { settings, blueprint, .. } = self.study.on_one_workload();
        let settings = &Settings { mode: Mode::Active, ..settings };
        let conditions = Conditions { scenario, blueprint: &blueprint, settings };
        let mut simulation = conditions.simulation(conditions.foresail());
        let mut plan = Vec::new();
        for load in scenario.minutes.iter().flat_map(|minute| [minute.load; TICKS_PER_MINUTE]) {
            simulation.tick(load);
            plan.push(simulation.rule.decision().expect("it decides at every tick").desired_replicas.0);
        }
        plan
    }

    /// With pools in the order that [`SpotPeer`] expects.
    fn settings(&self) -> Settings {
        let stated = &self.study.settings;
        let pool = |name: &str, capacity_type: CapacityType, max_replicas: u32, price: f64| Pool {
            name: name.to_owned(),
            capacity_type,
            target: TargetRef { name: name.to_owned(), ..stated.pools[0].target.clone() },
            max_replicas,
            replica: stated.pools[0].replica,
            price_per_hour: Some(price),
            price_per_kilowatt_hour: None,
        };
        let mut pools = vec![
            pool("reserved", CapacityType::Reserved, self.reserved, 0.0),
            pool("on-demand", CapacityType::OnDemand, stated.max_replicas, self.prices.on_demand),
        ];
        for (zone, price) in self.prices.by_zone.iter().enumerate() {
            pools.push(pool(&format!("spot-{zone}"), CapacityType::Spot, stated.max_replicas, *price));
        }
        Settings { pools, mode: Mode::Active, ..stated.clone() }
    }

    fn blueprint(&self) -> Blueprint {
        let firm = &self.study.blueprint.pools[0];
        let mut pools = vec![firm.clone(); SpotPeer::FIRST_ZONE];
        for zone in 0..self.market.zones.len() {
            pools.push(PoolBlueprint { spot: Some(self.market.supply(zone, self.notice)), ..firm.clone() });
        }
        Blueprint { pools, ..self.study.blueprint.clone() }
    }
}

fn run(conditions: Conditions, rule: impl Rule, peer: Option<SpotStrategy>) -> SpotOutcome {
    let pools = &conditions.settings.pools;
    let mut simulation = conditions.simulation(rule);
    let (mut whole, mut hours) = (Totals::default(), vec![0.0; pools.len()]);
    for (index, minute) in conditions.scenario.minutes.iter().enumerate() {
        let record = simulation.run_minute(minute);
        if index >= WARM_UP_MINUTES && minute.known {
            whole = whole + record.totals;
            for (hours, totals) in hours.iter_mut().zip(record.totals_by_pool) {
                *hours += totals.replica_hours();
            }
        }
    }
    SpotOutcome {
        peer,
        spend: pools.iter().zip(&hours).map(|(pool, hours)| hours * pool.price_per_hour.unwrap_or(0.0)).sum(),
        late_share: whole.late_share(),
        spot_hours: hours[SpotPeer::FIRST_ZONE..].iter().sum(),
        on_demand_hours: hours[SpotPeer::ON_DEMAND],
        interruptions: whole.interruptions,
    }
}
