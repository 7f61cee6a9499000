//! Where a figure about a replica comes from.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sourced<T> {
    pub value: T,
    pub source: Source,
}

/// [`Source::name`] is a released name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Spec,
    Measured,
    /// Never seen near saturation, so on the safe side.
    Cautious,
    /// Capped by the bound on the time between tokens.
    LatencyObjective,
    /// Nothing seen yet.
    Default,
}

impl Source {
    pub fn name(self) -> &'static str {
        match self {
            Self::Spec => "Spec",
            Self::Measured => "Measured",
            Self::Cautious => "Cautious",
            Self::LatencyObjective => "LatencyObjective",
            Self::Default => "Default",
        }
    }
}
