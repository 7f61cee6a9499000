//! The usage of one service whose scaler is known.

use std::sync::Arc;

use rayon::prelude::*;

use super::{
    HOURS_A_MONTH, Measure, PoolId, PoolUsage, ReviewError, ReviewOptions, TradeOff, Usage, review,
    split::split_over_pools,
};
use crate::{
    forecast::ModelFile,
    simulate::{Blueprint, Conditions, Lengths, Overrides, Scenario, ScenarioError, Totals, WARM_UP_MINUTES},
    spec::{CapacityType, Mode, Objective, Settings},
    units::{Demand, MINUTE, Series},
};

const ATTAINMENTS: [f64; 6] = [0.9, 0.95, 0.98, 0.99, 0.995, 0.999];

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ServiceError {
    #[error(
        "spec.replica.maxRequestsPerSecond: the scaler must state it, since demand does not show what a replica serves"
    )]
    NoCapacity,
    #[error("--scaler describes one service, and the usage has several scalers or pools; give --price instead")]
    SeveralServices,
    #[error(transparent)]
    Scenario(#[from] ScenarioError),
}

#[derive(Clone, Debug)]
pub struct Service<'a> {
    /// With its namespace, where that is known.
    pub name: String,
    pub team: Option<&'a str>,
    pub settings: &'a Settings,
    pub model: Option<Arc<ModelFile>>,
}

impl Service<'_> {
    /// All of the demand but for the warm-up, if it can be simulated.
    pub fn scenario(&self, demand: &Demand) -> Result<Scenario, ServiceError> {
        if self.settings.pools.iter().all(|pool| pool.replica.max_requests_per_second.is_none()) {
            return Err(ServiceError::NoCapacity);
        }
        let from = demand.requests.start() + MINUTE * WARM_UP_MINUTES as i32;
        let scenario = Scenario::from_trace(demand, Some(from), None)?;
        scenario.check_size()?;
        Ok(scenario)
    }

    /// What the real core runs on each pool, were every pool always to have room.
    pub fn simulated_usage(&self, scenario: &Scenario) -> Usage {
        self.simulate(scenario, self.settings.objective.attainment).0
    }

    /// What each of several objectives would cost on the days of the demand, with its own advice followed.
    pub fn by_attainment(&self, scenario: &Scenario, options: &ReviewOptions) -> Result<Vec<TradeOff>, ReviewError> {
        let Some(late) = options.late_cost else { return Ok(Vec::new()) };
        let choice = |attainment: f64| {
            let (usage, late_requests) = self.simulate(scenario, attainment);
            let review = review(&usage, options)?;
            let months = 24.0 * review.days_observed / HOURS_A_MONTH;
            let (gpus, cost) = (review.recommended.reserved_gpus, review.decision.monthly.new_cost);
            Ok(TradeOff::new(attainment, gpus, cost, late_requests / months, late.per_request))
        };
        ATTAINMENTS.into_par_iter().map(choice).collect::<Result<_, _>>().map(TradeOff::mark_cheapest)
    }

    /// With the number of requests that were late.
    fn simulate(&self, scenario: &Scenario, attainment: f64) -> (Usage, f64) {
        let objective = Objective { attainment, ..self.settings.objective };
        let settings = &Settings { mode: Mode::Active, objective, ..self.settings.clone() };
        let overrides = Overrides { lengths: scenario.usual_lengths(&Lengths::chat()), ..Overrides::default() };
        let blueprint = &Blueprint::new(settings, &overrides);
        let conditions = Conditions { scenario, blueprint, settings };
        let mut simulation = conditions.simulation(conditions.foresail());
        simulation.rule.scaler_mut().set_pinned(self.model.clone());

        let empty = Series::empty(scenario.window().start, MINUTE);
        let mut replicas = vec![empty.clone(); settings.pools.len()];
        let mut requests = vec![empty; settings.pools.len()];
        let mut totals = Totals::default();
        for (index, minute) in scenario.minutes.iter().enumerate() {
            let record = simulation.run_minute(minute);
            if index < WARM_UP_MINUTES {
                continue;
            }
            totals = totals + record.totals;
            for (pool, totals) in record.totals_by_pool.iter().enumerate() {
                replicas[pool].push(minute.known.then(|| (totals.replica_seconds as f64 / 60.0).round()).into());
                requests[pool].push(minute.known.then(|| totals.arrived as f64 / 60.0).into());
            }
        }
        let by_pool = replicas.into_iter().zip(requests).enumerate();
        let usage = by_pool.map(|(pool, (replicas, requests))| self.usage_of_pool(pool, replicas, requests));
        (usage.collect(), totals.late_share() * totals.arrived as f64)
    }

    /// Takes recorded usage as this service's whole fleet, and shares it out over the pools, cheapest first.
    pub fn adopt(&self, mut usage: Usage) -> Result<Usage, ServiceError> {
        let (id, mut total) = usage.pop_first().filter(|_| usage.is_empty()).ok_or(ServiceError::SeveralServices)?;
        if let Some(team) = self.team {
            team.clone_into(&mut total.team);
        }
        let id = PoolId { scaler: self.name.clone(), ..id };
        Ok(if self.settings.has_pools() { split_over_pools(&id, &total, self.settings) } else { [(id, total)].into() })
    }

    fn usage_of_pool(&self, index: usize, replicas: Series, requests: Series) -> (PoolId, PoolUsage) {
        let pool = &self.settings.pools[index];
        let constant = |value: f64| Series::new(replicas.start(), MINUTE, vec![Some(value); replicas.len()]);
        let mut usage = PoolUsage { team: self.team.unwrap_or_default().to_owned(), ..PoolUsage::default() };
        if pool.capacity_type == CapacityType::Reserved {
            usage.measures.insert(Measure::ReservedReplicas, constant(pool.max_replicas.into()));
        }
        if let Some(price) = pool.price_per_hour {
            usage.measures.insert(Measure::PricePerReplicaHour, constant(price));
        }
        usage.measures.insert(Measure::Replicas, replicas);
        usage.measures.insert(Measure::RequestsPerSecond, requests);
        let capacity_type = self.settings.has_pools().then_some(pool.capacity_type);
        (PoolId { scaler: self.name.clone(), pool: pool.name.clone(), capacity_type, ..PoolId::default() }, usage)
    }
}
