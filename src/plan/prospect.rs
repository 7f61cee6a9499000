//! What a service that shares its GPUs will need, and what it would lose with fewer.

use super::{Supply, outlook::Estimate, sizing::Risk};
use crate::units::{Rate, Work};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prospect {
    /// The units that the forecast term will ask for once the notice has passed, and at most within its horizon.
    pub units_soon: u32,
    pub units_in_horizon: u32,
    /// The peak until GPUs that are asked for now could serve.
    pub(super) load: Estimate,
    pub(super) supply: Supply,
}

impl Prospect {
    pub fn requests(&self) -> Rate {
        self.supply.rate(self.load.median())
    }

    /// The units that the load fills.
    pub fn load(&self) -> f64 {
        self.load.median() / self.supply.unit
    }

    pub fn late_share(&self, units: u32) -> f64 {
        if self.load.median() <= Work::ZERO {
            return 0.0;
        }
        Risk::new(&self.supply, self.load, self.load.median()).late_share(units)
    }
}
