//! Wanting capacity and getting it are two steps, so that something can stand between them.

use crate::units::Work;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Proposal {
    /// What the expected load, the queue and any hold call for.
    pub floor: Work,
    /// The margin, by falling value.
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    pub capacity: Work,
    /// The load that it is expected to keep from being late.
    pub spares: Work,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    pub capacity: Work,
}

impl Grant {
    pub fn in_full(proposal: &Proposal) -> Self {
        Self { capacity: proposal.floor + proposal.steps.iter().map(|step| step.capacity).sum() }
    }
}
