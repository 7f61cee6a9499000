//! What a review says. `cost --output json` prints it. Outside the decisions and outages, money is over the hours observed.

use jiff::Timestamp;
use serde::Serialize;

use super::{Decision, Outage, Overall, SpotOverhead, TradeOff};

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Review {
    pub from: Timestamp,
    pub to: Timestamp,
    /// Gaps left out.
    pub days_observed: f64,
    pub currency: Option<String>,
    pub warnings: Vec<String>,
    pub decision: Overall,
    /// The sum over `commitments`.
    pub recommended: Recommended,
    /// One for each type of GPU in each region, where a commitment is on sale.
    pub commitments: Vec<Commitment>,
    pub spend: Spend,
    pub late_cost: Option<f64>,
    pub shortage_percent: Option<f64>,
    /// Simulated, and empty without demand, a scaler and the cost of a late request.
    pub by_attainment: Vec<TradeOff>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Recommended {
    /// Existing commitments included.
    pub reserved_replicas: u32,
    pub reserved_gpus: u32,
    pub add_gpus: u32,
    #[serde(flatten)]
    pub outcome: Outcome,
}

/// The same usage under three commitments: the recommended, the existing, and none with no spot.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub cost: f64,
    pub cost_today: f64,
    pub cost_all_on_demand: f64,
    pub saving_against_today: f64,
    pub saving_against_on_demand: f64,
}

impl Outcome {
    pub fn new(cost: f64, cost_today: f64, cost_all_on_demand: f64) -> Self {
        Self {
            cost,
            cost_today,
            cost_all_on_demand,
            saving_against_today: cost_today - cost,
            saving_against_on_demand: cost_all_on_demand - cost,
        }
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Commitment {
    /// Empty where the usage names none.
    pub gpu_model: String,
    /// Empty where the usage names none.
    pub region: String,
    pub gpus_per_node: u32,
    /// The price list's machine and region.
    pub listing: Option<String>,
    pub price_per_gpu_hour: PricesUsed,
    pub max_spot_percent: f64,
    pub existing_nodes: u32,
    pub add_nodes: u32,
    /// The price list's name for the advised term.
    pub term: Option<String>,
    /// The share of the time in which the reserved nodes are enough.
    pub quantile_reserved: f64,
    /// Of the nodes to add, or of the next node if there are none.
    pub expected_utilization: f64,
    pub break_even_utilization: f64,
    #[serde(flatten)]
    pub outcome: Outcome,
    /// The best of each of the price list's terms, where it has several.
    pub terms: Vec<Alternative>,
    /// The recommended commitment in another future.
    pub scenarios: Vec<Alternative>,
    pub curves: Vec<Curve>,
    pub decision: Decision,
    pub outage: Outage,
}

impl Commitment {
    pub fn reserved_nodes(&self) -> u32 {
        self.existing_nodes + self.add_nodes
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PricesUsed {
    /// Of the nodes to add.
    pub reserved: f64,
    pub existing: f64,
    pub on_demand: f64,
    pub spot: Option<f64>,
    /// On top of `spot`, where the rate of interruptions is given.
    pub spot_overhead: Option<SpotOverhead>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Alternative {
    pub name: String,
    /// What would be cheapest to add in this case.
    pub best_add_nodes: u32,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Curve {
    /// `all`, `weekdays` or `weekends`.
    pub days: &'static str,
    /// One for each percentile from 0 to 100.
    pub points: Vec<CurvePoint>,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CurvePoint {
    pub percentile: u32,
    pub nodes: f64,
    /// On these days, with that many nodes reserved, or the existing ones if they are more.
    pub cost_per_hour: f64,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Spend {
    pub total: SpendLine,
    pub by_pool: Vec<SpendLine>,
    pub by_scaler: Vec<SpendLine>,
    /// Empty where the usage names no team.
    pub by_team: Vec<SpendLine>,
    /// For each team, or each scaler where the usage names no team.
    pub charges: Vec<Charge>,
}

/// Reserve that no replica held is shared among the users of its type of GPU, by their hours.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Charge {
    pub name: String,
    pub used: f64,
    pub unused_reserve: f64,
    pub total: f64,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SpendLine {
    pub name: String,
    pub cost: f64,
    /// Held by replicas.
    pub gpu_hours: f64,
    /// Over the scalers whose requests are known.
    pub cost_per_thousand_requests: Option<f64>,
    pub reserved_gpu_hours: f64,
    /// Reserved, and held by no replica.
    pub unused_reserved_gpu_hours: f64,
    /// Reserved, and running no kernel, held or not. Unknown without NVML's utilisation.
    pub idle_reserved_gpu_hours: Option<f64>,
    /// The same for each type of GPU in each region, since hours of unlike GPUs say little as a sum.
    pub by_gpu: Vec<GpuSpend>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GpuSpend {
    pub gpu_model: String,
    pub region: String,
    pub cost: f64,
    pub gpu_hours: f64,
    pub reserved_gpu_hours: f64,
    pub unused_reserved_gpu_hours: f64,
    pub idle_reserved_gpu_hours: Option<f64>,
}
