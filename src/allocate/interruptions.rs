//! What a spot pool's past says about its next interruption.
//!
//! A cloud takes capacity back in bursts, often a whole zone at once, and bursts come in runs: capacity that has just
//! returned is many times likelier to go than capacity that has held for hours. So the record keeps how much a burst
//! takes, and how often one comes after each length of calm.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

const HALF_LIFE_HOURS: f64 = 72.0;
/// A new pool starts as if it had been watched this long, at the rate below.
const PRIOR_HOURS: f64 = 6.0;
const PRIOR_RATE: f64 = 0.05;
/// Each length of calm starts at the pool's overall rate, as if it had seen this many bursts.
const PRIOR_BURSTS: f64 = 0.5;
/// Where each length of calm but the last ends, in hours.
const CALMS: [f64; 3] = [0.5, 2.0, 8.0];
const SIZES: usize = 8;

const STREAK_HALF_LIFE_HOURS: f64 = 0.25;
/// Reached by the third burst in about a quarter of an hour, and left a half-life or more later.
const STREAK_TO_REST: f64 = 2.0;
const STREAK_TO_RESUME: f64 = 1.0;

/// Every sum fades with time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Interruptions {
    replica_hours: f64,
    replicas_lost: f64,
    /// Hours with replicas since the pool was last interrupted or dry.
    calm: f64,
    hours_by_calm: [f64; CALMS.len() + 1],
    bursts_by_calm: [f64; CALMS.len() + 1],
    /// Bursts that took about an eighth of the pool, two eighths, and so on.
    bursts_by_size: [f64; SIZES],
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

/// Bursts an hour that take an eighth of a pool, two eighths, and so on.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Risk([f64; SIZES]);

impl Risk {
    /// The sum over an hour's bursts of what each takes from a pool of this capacity, beyond `headroom`.
    pub fn lost_beyond(&self, capacity: f64, headroom: f64) -> f64 {
        if capacity <= headroom {
            return 0.0;
        }
        let lost = |size: usize| capacity * (size + 1) as f64 / SIZES as f64;
        self.0.iter().enumerate().map(|(size, rate)| rate * (lost(size) - headroom).max(0.0)).sum()
    }
}

impl Interruptions {
    /// `lost` of the pool's `held` replicas were interrupted in the `hours` that end `at`.
    pub fn record(&mut self, at: Timestamp, hours: f64, held: u32, lost: u32, startup: SignedDuration) {
        let fade = 0.5_f64.powf(hours / HALF_LIFE_HOURS);
        let sums = self.hours_by_calm.iter_mut().chain(&mut self.bursts_by_calm).chain(&mut self.bursts_by_size);
        sums.for_each(|sum| *sum *= fade);
        self.replica_hours = self.replica_hours * fade + hours * f64::from(held);
        self.replicas_lost = self.replicas_lost * fade + f64::from(lost);
        self.streak *= 0.5_f64.powf(hours / STREAK_HALF_LIFE_HOURS);

        let length = self.length_of_calm();
        if held > 0 {
            self.hours_by_calm[length] += hours;
            self.calm += hours;
        }
        if let Some(burst) = self.open.take_if(|burst| at.duration_since(burst.since) >= startup) {
            let size = (f64::from(burst.lost) / f64::from(burst.of.max(1)) * SIZES as f64).round() as usize;
            self.bursts_by_size[size.clamp(1, SIZES) - 1] += 1.0;
        }
        if lost > 0 {
            self.calm = 0.0;
            self.bursts_by_calm[length] += f64::from(self.open.is_none());
            // A zone is often taken back over several ticks, which is not several failures.
            self.streak += if self.open.is_some() { 0.5 } else { 1.0 };
            self.open.get_or_insert(Burst { since: at, lost: 0, of: held }).lost += lost;
        }
        self.resting = self.streak >= if self.resting { STREAK_TO_RESUME } else { STREAK_TO_REST };
    }

    /// Capacity that comes back after this has yet to prove itself.
    pub fn record_dry(&mut self) {
        self.calm = 0.0;
    }

    pub fn is_sound(&self) -> bool {
        let sums = [self.replica_hours, self.replicas_lost, self.calm, self.streak].into_iter();
        let sums = sums.chain(self.hours_by_calm).chain(self.bursts_by_calm).chain(self.bursts_by_size);
        sums.chain(self.open.map(|burst| f64::from(burst.lost))).all(|sum| (0.0..1e9).contains(&sum))
    }

    /// Interruptions per replica-hour.
    pub fn rate(&self) -> f64 {
        (self.replicas_lost + PRIOR_RATE * PRIOR_HOURS) / (self.replica_hours + PRIOR_HOURS)
    }

    /// As things stand now. None until a burst has been seen.
    pub fn risk(&self) -> Risk {
        let (bursts, sized) = (self.bursts_by_calm.iter().sum::<f64>(), self.bursts_by_size.iter().sum::<f64>());
        if bursts <= 0.0 || sized <= 0.0 {
            return Risk::default();
        }
        let overall = bursts / (self.hours_by_calm.iter().sum::<f64>() + PRIOR_HOURS);
        let length = self.length_of_calm();
        let rate = (self.bursts_by_calm[length] + PRIOR_BURSTS) / (self.hours_by_calm[length] + PRIOR_BURSTS / overall);
        Risk(self.bursts_by_size.map(|count| rate * count / sized))
    }

    /// Interrupted so often of late that new replicas would hardly outlive their start-up.
    pub fn is_resting(&self) -> bool {
        self.resting
    }

    pub fn is_in_a_burst(&self) -> bool {
        self.open.is_some()
    }

    fn length_of_calm(&self) -> usize {
        CALMS.partition_point(|end| *end <= self.calm)
    }
}

/// How often a burst takes from several pools at once. Zones of one cloud run short together, and a spare in another
/// is then no use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct CommonShocks {
    /// Bursts while another spot pool had replicas, and those of them in which it lost some too. Both fade with time.
    bursts: f64,
    shared: f64,
}

impl CommonShocks {
    pub fn fade(&mut self, hours: f64) {
        let fade = 0.5_f64.powf(hours / HALF_LIFE_HOURS);
        self.bursts *= fade;
        self.shared *= fade;
    }

    pub fn record_lone_burst(&mut self) {
        self.bursts += 1.0;
    }

    /// The burst that it joins was taken for a lone one, and is shared too.
    pub fn record_joining_burst(&mut self) {
        self.bursts += 1.0;
        self.shared = (self.shared + 2.0).min(self.bursts);
    }

    pub fn share(self) -> f64 {
        self.shared / (self.bursts + PRIOR_BURSTS)
    }

    pub fn is_empty(&self) -> bool {
        self.bursts == 0.0
    }

    pub fn is_sound(self) -> bool {
        (0.0..1e9).contains(&self.bursts) && (0.0..=self.bursts).contains(&self.shared)
    }
}
