//! What a review says of the coming term. Money is in whole units of the currency, so that it adds up as it is printed.

use std::ops::Add;

use jiff::Timestamp;
use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Decision {
    pub starts: Timestamp,
    pub ends: Timestamp,
    pub term_months: f64,
    /// Neither the price nor `--term` named one.
    pub is_term_assumed: bool,
    pub has_enough_history: bool,
    /// For the added nodes, over the whole term.
    pub owed: f64,
    /// The part of that which is due at the start.
    pub owed_up_front: f64,
    #[serde(flatten)]
    pub monthly: Monthly,
    /// Until the rent that the nodes replace has covered all that is owed.
    pub payback_months: Option<f64>,
    /// The share by which use may stay under the projection before the added nodes lose money.
    pub break_even_fall: Option<f64>,
    pub look_again: Timestamp,
    /// Not counted in the other figures.
    pub later_steps: Vec<LaterStep>,
    pub existing: Vec<Existing>,
    pub spot_percent_today: f64,
    pub as_today: Efficiency,
    pub as_advised: Efficiency,
    pub from_spend: Bridge,
    /// The same purchase in another future.
    pub cases: Vec<Case>,
    /// The best purchase on each term, where there are several.
    pub terms: Vec<TermCase>,
    pub projection: Projection,
}

/// The sum of the decisions.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overall {
    pub owed: f64,
    pub owed_up_front: f64,
    #[serde(flatten)]
    pub monthly: Monthly,
    pub from_spend: Bridge,
}

/// Means over the term.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Monthly {
    /// The projected use, bought as it is today.
    #[serde(rename = "baselinePerMonth")]
    pub baseline: f64,
    #[serde(rename = "savingPerMonth")]
    pub saving: f64,
    #[serde(rename = "newCostPerMonth")]
    pub new_cost: f64,
}

impl Monthly {
    pub(super) fn new(baseline: f64, new_cost: f64) -> Self {
        Self { baseline: baseline.round(), saving: baseline.round() - new_cost.round(), new_cost: new_cost.round() }
    }
}

/// From what a month has cost to what it will. The first four add up to the baseline, and all to the new cost.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Bridge {
    pub spent_per_month: f64,
    /// The same use in whole nodes that all services share, at the review's prices.
    pub repricing: f64,
    pub change_in_use: f64,
    pub commitments_ending: f64,
    pub change_in_spot: f64,
    pub new_commitment: f64,
}

impl Bridge {
    /// From the cost of a month after each step.
    pub(super) fn through(levels: [f64; 6]) -> Self {
        let levels = levels.map(f64::round);
        let step = |index: usize| levels[index] - levels[index - 1];
        Self {
            spent_per_month: levels[0],
            repricing: step(1),
            change_in_use: step(2),
            commitments_ending: step(3),
            change_in_spot: step(4),
            new_commitment: step(5),
        }
    }

    pub(super) fn monthly(&self) -> Monthly {
        let baseline = self.spent_per_month + self.repricing + self.change_in_use + self.commitments_ending;
        Monthly::new(baseline, baseline + self.change_in_spot + self.new_commitment)
    }
}

impl Add for Bridge {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            spent_per_month: self.spent_per_month + other.spent_per_month,
            repricing: self.repricing + other.repricing,
            change_in_use: self.change_in_use + other.change_in_use,
            commitments_ending: self.commitments_ending + other.commitments_ending,
            change_in_spot: self.change_in_spot + other.change_in_spot,
            new_commitment: self.new_commitment + other.new_commitment,
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LaterStep {
    pub at: Timestamp,
    pub add_nodes: u32,
    pub saving_per_month: f64,
}

/// Nodes that are committed already.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Existing {
    pub nodes: u32,
    pub ends: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Efficiency {
    /// The share of the use that runs on reserved nodes.
    pub coverage: Option<f64>,
    /// The share of the reserved hours that is used.
    pub utilization: Option<f64>,
    /// All of the cost, over the GPU-hours of the nodes in use.
    pub effective_rate: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Case {
    pub name: String,
    #[serde(flatten)]
    pub monthly: Monthly,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TermCase {
    pub name: String,
    pub term_months: f64,
    pub has_enough_history: bool,
    pub add_nodes: u32,
    pub owed: f64,
    #[serde(flatten)]
    pub monthly: Monthly,
}

/// What the projected use rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Basis {
    ShortHistory,
    Steady,
    NewLevel,
    Growing,
    Falling,
    Stated,
}

/// Use is a week's mean, in GPUs.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Projection {
    pub basis: Basis,
    pub gpus_now: f64,
    pub gpus_at_term_end: f64,
    /// In a year, as a share.
    pub stated_growth: Option<f64>,
    /// When use last changed its level or its direction.
    pub changed_at: Option<Timestamp>,
    /// The ends of the fitted slope's 95% interval.
    pub change_per_month_low: Option<f64>,
    pub change_per_month_high: Option<f64>,
    pub history: Vec<DailyUse>,
    pub path: Vec<ProjectedUse>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct DailyUse {
    pub at: Timestamp,
    pub gpus: f64,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct ProjectedUse {
    pub at: Timestamp,
    pub gpus: f64,
    pub low: f64,
    pub high: f64,
}
