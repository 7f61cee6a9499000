//! Checkpoints of version 1, which had one budget, for the wait, and measured all pools as one.

use serde::Deserialize;

use super::{Checkpoint, SavedBound, SavedPool};
use crate::{
    measure::{BatchLimit, Pace, SavedCost},
    spec::{Bound, Settings},
};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct Budget {
    requests: f64,
    late: f64,
    seconds: f64,
    debt: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct Replica {
    revision: Option<String>,
    fullest: f64,
    saturated: bool,
    /// The mean output length, or 1 where the engine counted none.
    tokens: f64,
    /// Of the seconds that a token took: five moments over hours, and then the same over minutes. They are a weight,
    /// the mean batch, the mean seconds, the batch's variance, and the covariance.
    pace: Vec<f64>,
    startups: Vec<Vec<u32>>,
}

pub(super) fn migrate(saved: &Checkpoint, settings: &Settings) -> Checkpoint {
    let Budget { requests, late, seconds, debt } = saved.budget;
    let wait = SavedBound { requests, misses: late, seconds, debt, measured_at: saved.time, ..SavedBound::default() };
    let replica = &saved.replica;
    let batch = BatchLimit { fullest: replica.fullest, saturated: replica.saturated, cache_tokens: None };
    let cost =
        SavedCost { reading: None, revision: replica.revision.clone(), pace: pace(replica), tentative: false, batch };
    let pool = |name: &String| SavedPool { name: name.clone(), cost: cost.clone(), startups: replica.startups.clone() };
    Checkpoint {
        bounds: [(Bound::QueueWait.name().to_owned(), wait)].into(),
        pools: settings.pools.iter().map(|spec| pool(&spec.name)).collect(),
        ..saved.clone()
    }
}

/// A whole request's time as a line in the batch. It knows nothing of prompts, so the first tokens read replace it.
fn pace(replica: &Replica) -> Option<Pace> {
    let &[_, _, _, variance, covariance, _, batch, token_seconds, ..] = &replica.pace[..] else { return None };
    let seconds = token_seconds * replica.tokens;
    let slope = if variance > 0.0 { covariance / variance * replica.tokens } else { 0.0 };
    let per_output_token = slope.min(0.9 * seconds / batch).max(0.0);
    Some(Pace { step: seconds - per_output_token * batch, per_output_token, ..Pace::default() })
}
