//! What a spot pool's past says about its next interruption.
//!
//! A cloud takes capacity back in bursts, often a whole zone at once, so a rate per replica would understate the
//! risk. The record keeps how often bursts come and how much of the pool they take.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

const HALF_LIFE_HOURS: f64 = 72.0;
/// A new pool starts as if it had been watched this long, at the rate below.
const PRIOR_HOURS: f64 = 6.0;
const PRIOR_RATE: f64 = 0.05;
const STREAK_HALF_LIFE_HOURS: f64 = 0.25;
/// Reached by the third burst in about a quarter of an hour, and left a half-life or more later.
const STREAK_TO_REST: f64 = 2.0;
const STREAK_TO_RESUME: f64 = 1.0;
const SIZES: usize = 10;

/// Every sum fades with time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Interruptions {
    /// Hours in which the pool had replicas.
    hours: f64,
    replica_hours: f64,
    replicas_lost: f64,
    /// Bursts that took up to a tenth of the pool, up to two tenths, and so on.
    bursts: [f64; SIZES],
    #[serde(skip_serializing_if = "Option::is_none")]
    open: Option<Burst>,
    streak: f64,
    resting: bool,
}

/// Losses so close together that the first one's replacement was not ready for the last.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Burst {
    since: Timestamp,
    lost: u32,
    of: u32,
}

impl Interruptions {
    /// `lost` of the pool's `held` replicas were interrupted in the `hours` that end `at`.
    pub fn record(&mut self, at: Timestamp, hours: f64, held: u32, lost: u32, startup: SignedDuration) {
        let fade = 0.5_f64.powf(hours / HALF_LIFE_HOURS);
        self.hours = self.hours * fade + if held > 0 { hours } else { 0.0 };
        self.replica_hours = self.replica_hours * fade + hours * f64::from(held);
        self.replicas_lost = self.replicas_lost * fade + f64::from(lost);
        self.bursts = self.bursts.map(|count| count * fade);
        self.streak *= 0.5_f64.powf(hours / STREAK_HALF_LIFE_HOURS);

        if let Some(burst) = self.open.take_if(|burst| at.duration_since(burst.since) >= startup) {
            let tenths = (burst.lost as usize * SIZES).div_ceil(burst.of.max(1) as usize);
            self.bursts[tenths.clamp(1, SIZES) - 1] += 1.0;
        }
        if lost > 0 {
            // A zone is often taken back over several ticks, which is not several failures.
            self.streak += if self.open.is_some() { 0.5 } else { 1.0 };
            self.open.get_or_insert(Burst { since: at, lost: 0, of: held }).lost += lost;
        }
        self.resting = self.streak >= if self.resting { STREAK_TO_RESUME } else { STREAK_TO_REST };
    }

    pub fn is_sound(&self) -> bool {
        let sums = [self.hours, self.replica_hours, self.replicas_lost, self.streak].into_iter().chain(self.bursts);
        sums.chain(self.open.map(|burst| f64::from(burst.lost))).all(|sum| (0.0..1e9).contains(&sum))
    }

    /// Interruptions per replica-hour.
    pub fn rate(&self) -> f64 {
        (self.replicas_lost + PRIOR_RATE * PRIOR_HOURS) / (self.replica_hours + PRIOR_HOURS)
    }

    /// The smallest share of the pool such that larger bursts come no more than `tolerated` times an hour.
    pub fn share_at_risk(&self, tolerated: f64) -> f64 {
        let mut allowed = tolerated * (self.hours + PRIOR_HOURS);
        let largest_to_survive = self.bursts.iter().rposition(|count| {
            allowed -= count;
            allowed < 0.0
        });
        largest_to_survive.map_or(0.0, |size| (size + 1) as f64 / SIZES as f64)
    }

    /// Interrupted so often of late that new replicas would hardly outlive their start-up.
    pub fn is_resting(&self) -> bool {
        self.resting
    }
}
