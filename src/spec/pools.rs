//! Capacity pools: the fields, and their checked form.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum CapacityType {
    Reserved,
    OnDemand,
    Spot,
}
