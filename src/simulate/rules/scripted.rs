//! Rules whose sizes are settled beforehand.

use super::Rule;
use crate::{measure::Observation, simulate::Fleet};

#[derive(Clone, Copy, Debug)]
pub struct Constant(pub u32);

impl Rule for Constant {
    fn act(&mut self, _: &Observation, _: &Fleet) -> Option<u32> {
        Some(self.0)
    }
}

/// Sizes for equal steps of time. `None` keeps the size.
#[derive(Clone, Debug)]
pub struct Recorded {
    pub step_seconds: u32,
    pub sizes: Vec<Option<u32>>,
}

impl Rule for Recorded {
    fn act(&mut self, _: &Observation, fleet: &Fleet) -> Option<u32> {
        *self.sizes.get((fleet.second() / self.step_seconds) as usize)?
    }
}
