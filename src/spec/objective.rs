//! The objective: bounds on latency, each of which must hold for a share of the requests.

use std::ops::{Index, IndexMut};

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::RoleKind;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Objective {
    /// At least one of the wait and the first token is bounded.
    pub bounds: ByBound<Option<SignedDuration>>,
    pub attainment: f64,
}

impl Objective {
    pub const DEFAULT_QUEUE_WAIT: SignedDuration = SignedDuration::from_secs(5);

    /// The bounds that apply, with their limits.
    pub fn stated(self) -> impl Iterator<Item = (Bound, SignedDuration)> {
        Bound::ALL.into_iter().filter_map(move |bound| Some((bound, self.bounds[bound]?)))
    }

    /// The share of requests that may miss each bound.
    pub fn allowed_share(self) -> f64 {
        1.0 - self.attainment
    }

    /// A request that waits longer than this is late. Without `queueWait` that is the bound on the first token, which
    /// includes the wait.
    pub fn longest_wait(self) -> SignedDuration {
        self.bounds.queue_wait.or(self.bounds.time_to_first_token).unwrap_or(Self::DEFAULT_QUEUE_WAIT)
    }

    /// The bounds of one of `roles` roles. `seconds_in_others` is how long
    /// the other roles work on a request before its first token.
    pub fn for_role(self, kind: Option<RoleKind>, is_last: bool, roles: usize, seconds_in_others: f64) -> Self {
        let ByBound { queue_wait, time_to_first_token, inter_token_latency } = self.bounds;
        // Waits in a chain add up. Decode has none until it is overloaded, and then they pass any bound.
        let waits = if kind == Some(RoleKind::Stage) { roles as f64 } else { 1.0 };
        let own_wait = queue_wait.map(|wait| wait.div_f64(waits));
        // A bound that the others use up is missed whatever this role does, which its own readings will then show.
        let left =
            time_to_first_token.map(|bound| bound.mul_f64((1.0 - seconds_in_others / bound.as_secs_f64()).max(0.1)));
        let own_first_token = left.map(|left| left.div_f64(waits));
        let gives_first_token = kind == Some(RoleKind::Prefill) || kind == Some(RoleKind::Stage) && is_last;
        let bounds = ByBound {
            queue_wait: if gives_first_token { own_wait } else { own_wait.into_iter().chain(own_first_token).min() },
            time_to_first_token: own_first_token.filter(|_| gives_first_token),
            inter_token_latency: inter_token_latency.filter(|_| is_last),
        };
        Self { bounds, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    QueueWait,
    /// The wait included.
    TimeToFirstToken,
    /// A request's mean time between tokens.
    InterTokenLatency,
}

impl Bound {
    pub const ALL: [Self; 3] = [Self::QueueWait, Self::TimeToFirstToken, Self::InterTokenLatency];

    /// Its field under `spec.objective`, which is also its value as a label.
    pub fn name(self) -> &'static str {
        match self {
            Self::QueueWait => "queueWait",
            Self::TimeToFirstToken => "timeToFirstToken",
            Self::InterTokenLatency => "interTokenLatency",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ByBound<T> {
    pub queue_wait: T,
    pub time_to_first_token: T,
    pub inter_token_latency: T,
}

impl<T> ByBound<T> {
    pub fn from_fn(value: impl FnMut(Bound) -> T) -> Self {
        let [queue_wait, time_to_first_token, inter_token_latency] = Bound::ALL.map(value);
        Self { queue_wait, time_to_first_token, inter_token_latency }
    }
}

impl<T> Index<Bound> for ByBound<T> {
    type Output = T;

    fn index(&self, bound: Bound) -> &T {
        match bound {
            Bound::QueueWait => &self.queue_wait,
            Bound::TimeToFirstToken => &self.time_to_first_token,
            Bound::InterTokenLatency => &self.inter_token_latency,
        }
    }
}

impl<T> IndexMut<Bound> for ByBound<T> {
    fn index_mut(&mut self, bound: Bound) -> &mut T {
        match bound {
            Bound::QueueWait => &mut self.queue_wait,
            Bound::TimeToFirstToken => &mut self.time_to_first_token,
            Bound::InterTokenLatency => &mut self.inter_token_latency,
        }
    }
}
