//! What a tracker says about itself.

use std::fmt;

use jiff::{SignedDuration, Timestamp};

use crate::forecast::{ExternalHealth, Score};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Health {
    /// The model in use, such as `blend` or `lstm (pinned 3fa4c1d2)`.
    pub model: String,
    /// The end of the history that it was trained on.
    pub trained_at: Option<Timestamp>,
    /// Known history, without its gaps.
    pub history: SignedDuration,
    pub seasons: Seasons,
    /// The model is doing so badly that the present level is forecast instead.
    pub fallen_back: bool,
    /// Weighted towards the last day. Both start again when the candidate changes.
    pub live: Option<Score>,
    pub candidate: Option<Score>,
    pub external: Option<ExternalHealth>,
    /// Why the pinned model may be another service's.
    pub pinned_doubt: Option<String>,
    /// Why a model file that was given is not in use.
    pub pinned_problem: Option<String>,
    pub candidate_problem: Option<String>,
}

/// The longest pattern that history is long enough to show.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Seasons {
    #[default]
    None,
    Daily,
    Weekly,
}

impl Seasons {
    pub(super) fn within(history: SignedDuration) -> Self {
        match history.as_hours() {
            ..24 => Self::None,
            // A week with a few gaps is still a week.
            24..160 => Self::Daily,
            _ => Self::Weekly,
        }
    }
}

impl fmt::Display for Seasons {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::None => "none",
            Self::Daily => "daily",
            Self::Weekly => "weekly",
        })
    }
}
