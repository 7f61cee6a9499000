//! A plan, and the terms that it is the larger of.

use jiff::Timestamp;

use super::{Hold, Prospect};
use crate::units::{Replicas, Work};

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub units: u32,
    pub basis: Basis,
    /// Beyond `units`, so that stored work finishes in time.
    pub for_stored_work: u32,
    /// The larger term, without any units that are only being kept.
    pub needed: u32,
    pub forecast: Option<ForecastTerm<u32>>,
    pub queue: Option<QueueTerm<u32>>,
    /// `None` unless the situation has a notice, and a replica's capacity is known.
    pub prospect: Option<Prospect>,
    /// The units that it would be worth running now to lower the share of late requests by 1.
    pub price: Option<f64>,
    /// The load that is on the fleet now, its backlog included.
    pub load: Option<Work>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    Forecast,
    Queue,
    Held(Hold),
    NoData,
    Idle,
}

/// A plan sizes its terms in units, and a decision in replicas.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ForecastTerm<Size = Replicas> {
    pub size: Size,
    /// The median forecast at its peak within the lead, in requests of today's lengths a second.
    pub expected_rate: f64,
    /// The rate that the replicas are sized for: the above plus the margin.
    pub planned_rate: f64,
    pub peak_at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct QueueTerm<Size = Replicas> {
    pub size: Size,
    pub arrivals_per_second: Option<f64>,
    pub waiting: Option<f64>,
}

impl ForecastTerm<u32> {
    pub fn counted(self, replicas_in: impl Fn(u32) -> Replicas) -> ForecastTerm {
        let Self { size, expected_rate, planned_rate, peak_at } = self;
        ForecastTerm { size: replicas_in(size), expected_rate, planned_rate, peak_at }
    }
}

impl QueueTerm<u32> {
    pub fn counted(self, replicas_in: impl Fn(u32) -> Replicas) -> QueueTerm {
        let Self { size, arrivals_per_second, waiting } = self;
        QueueTerm { size: replicas_in(size), arrivals_per_second, waiting }
    }
}
