//! Turns the members' opinions into one forecast, learning from each outcome how far to trust whom
//! and how wide to be. This is the part that keeps learning when a model is pinned.

use jiff::SignedDuration;

use super::model::{ModelKind, Opinions};
use super::quantiles::Roots;
use super::{LEVELS, Quantiles};

/// The network's shares that are kept on trial, and the belief in each before any evidence.
const SHARES: [(f32, f64); 5] = [(0.0, 0.2), (0.25, 0.5), (0.5, 1.0), (0.75, 2.0), (1.0, 1.0)];

/// Half-lives, in steps.
const BRIEF: f64 = 15.0;
const LATELY: f64 = 180.0;
const USUAL: f64 = 2000.0;

/// How far one step's outcome moves the logarithm of each upper quantile's width. Rarer misses need
/// larger moves to be corrected as soon.
const PACE: [f32; 3] = [0.01, 0.013, 0.025];
const WIDEST: f32 = 1.4;
const NARROWEST: f32 = -0.9;

/// The network's share in the median, and in the distances above it. A member can be good at one only.
#[derive(Clone, Copy, Debug)]
struct Shares {
    median: f32,
    widths: f32,
}

impl Shares {
    const REGRESSION: Self = Self { median: 0.0, widths: 0.0 };
    const NETWORK: Self = Self { median: 1.0, widths: 1.0 };

    fn mix(self, Opinions { regression, network, .. }: &Opinions) -> Roots {
        let between = |regression: f32, network: f32, share: f32| regression + share * (network - regression);
        let median = between(regression[0], network[0], self.median);
        std::array::from_fn(|at| {
            median + between(regression[at] - regression[0], network[at] - network[0], self.widths)
        })
    }
}

/// The mean loss that each of [`SHARES`] would have had.
#[derive(Clone, Copy, Debug, Default)]
struct Trials([f64; SHARES.len()]);

impl Trials {
    fn approach(&mut self, loss: impl Fn(f32) -> f64, pace: f64) {
        for (mean, (share, _)) in self.0.iter_mut().zip(SHARES) {
            *mean += pace * (loss(share) - *mean);
        }
    }

    /// The shares, averaged by how well each has done.
    fn verdict(self, sharpness: f64) -> f32 {
        let best = self.0.into_iter().fold(f64::INFINITY, f64::min).max(f64::MIN_POSITIVE);
        let (mut sum, mut total) = (0.0, 0.0);
        for ((share, belief), loss) in SHARES.into_iter().zip(self.0) {
            let weight = belief * (-sharpness * (loss / best - 1.0).max(0.0)).exp();
            sum += weight * f64::from(share);
            total += weight;
        }
        (sum / total) as f32
    }
}

/// Mean recent losses.
#[derive(Clone, Copy, Debug, Default)]
struct Losses {
    regression: f64,
    network: f64,
    persistence: f64,
}

impl Losses {
    fn approach(&mut self, latest: Self, pace: f64) {
        self.regression += pace * (latest.regression - self.regression);
        self.network += pace * (latest.network - self.network);
        self.persistence += pace * (latest.persistence - self.persistence);
    }
}

#[derive(Clone, Debug)]
pub struct Blend {
    kind: ModelKind,
    /// Coarse steps bring few outcomes a day, so each must move the widths further.
    haste: f32,
    /// How many steps' outcomes have been seen.
    evidence: f64,
    median_trials: Trials,
    width_trials: Trials,
    brief: Losses,
    lately: Losses,
    usual: Losses,
    log_widths: [f32; 3],
}

/// How a [`Blend`] combines opinions at present.
#[derive(Clone, Copy)]
pub struct Recipe {
    /// `None` when both members have gone bad.
    shares: Option<Shares>,
    widths: [f32; 3],
}

impl Blend {
    pub fn new(kind: ModelKind, step: SignedDuration) -> Self {
        let none = Losses::default();
        Self {
            kind,
            haste: (step.as_secs_f32() / 60.0).sqrt().clamp(1.0, 3.0),
            evidence: 0.0,
            median_trials: Trials::default(),
            width_trials: Trials::default(),
            brief: none,
            lately: none,
            usual: none,
            log_widths: [0.0; 3],
        }
    }

    pub fn recipe(&self) -> Recipe {
        // The usual loss keeps a quiet spell, in which persistence is perfect, from condemning anyone.
        let limit = 2.0 * self.brief.persistence + 0.5 * self.usual.persistence;
        let sound = |loss: f64| loss <= limit || self.evidence < BRIEF;
        let shares = match (sound(self.brief.regression), sound(self.brief.network)) {
            (true, true) => Some(self.earned_shares()),
            (true, false) => Some(Shares::REGRESSION),
            (false, true) => Some(Shares::NETWORK),
            (false, false) => None,
        };
        Recipe { shares, widths: self.log_widths.map(f32::exp) }
    }

    fn earned_shares(&self) -> Shares {
        if self.kind == ModelKind::Network {
            return Shares::NETWORK;
        }
        // Evidence sharpens the choice.
        let sharpness = (self.evidence / 10.0).min(200.0);
        Shares { median: self.median_trials.verdict(sharpness), widths: self.width_trials.verdict(sharpness) }
    }

    /// Takes one outcome, which stands for `weight` of a step.
    pub fn learn(&mut self, opinions: &Opinions, published: Quantiles, actual: f64, weight: f64) {
        self.evidence += weight;
        let evidence = self.evidence;
        // Until there is a half-life of evidence, this is a plain mean.
        let pace = |half_life: f64| weight / evidence.min(half_life / std::f64::consts::LN_2);
        let loss = |shares: Shares| Quantiles::from_roots(shares.mix(opinions)).pinball(actual);
        let earned = self.earned_shares();
        self.median_trials.approach(|median| loss(Shares { median, ..earned }), pace(USUAL));
        self.width_trials.approach(|widths| loss(Shares { widths, ..earned }), pace(USUAL));
        let latest = Losses {
            regression: loss(Shares::REGRESSION),
            network: loss(Shares::NETWORK),
            persistence: Quantiles::from_roots(opinions.persistence).pinball(actual),
        };
        self.brief.approach(latest, pace(BRIEF));
        self.lately.approach(latest, pace(LATELY));
        self.usual.approach(latest, pace(USUAL));

        for (index, quantile) in published.to_array().into_iter().enumerate().skip(1) {
            // A quantile that sits on a certain outcome, such as no traffic at night, is not too wide.
            if quantile - published.p50 > 0.1 * self.usual.regression {
                let surprise = f64::from(actual > quantile) - (1.0 - LEVELS[index]);
                let width = &mut self.log_widths[index - 1];
                *width = (*width + self.haste * PACE[index - 1] * (weight * surprise) as f32).clamp(NARROWEST, WIDEST);
            }
        }
    }

    pub fn usual_loss(&self) -> Option<f64> {
        (self.evidence >= BRIEF).then_some(self.usual.regression.min(self.usual.network))
    }

    /// Whether the regression has lately lost much of its usual lead over persistence.
    pub fn has_drifted(&self) -> bool {
        let usual_ratio = self.usual.regression / self.usual.persistence.max(f64::MIN_POSITIVE);
        let expected = usual_ratio * self.lately.persistence.max(0.5 * self.usual.persistence);
        // A model that is nearly exact may double its loss and still be worth keeping.
        self.evidence > LATELY && self.lately.regression > (1.5 * expected).max(0.4 * self.usual.persistence)
    }
}

impl Recipe {
    pub fn has_fallen_back(self) -> bool {
        self.shares.is_none()
    }

    /// In the median. `None` once it has fallen back.
    pub fn network_share(self) -> Option<f64> {
        self.shares.map(|shares| shares.median.into())
    }

    pub fn apply(self, opinions: &Opinions) -> Quantiles {
        let mut roots = self.shares.map_or(opinions.persistence, |shares| shares.mix(opinions));
        let median = roots[0];
        for (root, width) in roots[1..].iter_mut().zip(self.widths) {
            *root = median + (*root - median) * width;
        }
        Quantiles::from_roots(roots)
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::units::MINUTE;

    fn around(median: f32, width: f32) -> Roots {
        [0.0, 0.8, 0.9, 0.98].map(|reach| median + reach * width)
    }

    /// Shows the blend roots that are uniform between 9 and 11, for which `around(10, 1)` is exact.
    fn after(steps: usize, opinions: &Opinions, blend: &mut Blend) -> Quantiles {
        let mut random = rand_pcg::Pcg64::seed_from_u64(1);
        for _ in 0..steps {
            let published = blend.recipe().apply(opinions);
            blend.learn(opinions, published, random.random_range(9.0..11.0_f64).powi(2), 1.0);
        }
        blend.recipe().apply(opinions)
    }

    #[test]
    fn the_better_member_earns_the_larger_share() {
        let (right, off) = (around(10.0, 1.0), around(10.6, 1.0));
        for (regression, network) in [(right, off), (off, right)] {
            let opinions = Opinions { regression, network, persistence: off, usual_rise: 0.0 };
            let median = after(2000, &opinions, &mut Blend::new(ModelKind::Blend, MINUTE)).p50.sqrt();
            assert!((median - 10.0).abs() < 0.1, "{median}");
        }
    }

    #[test]
    fn members_that_go_bad_give_way_to_persistence_and_can_return() {
        let (right, wild) = (around(10.0, 1.0), around(20.0, 1.0));
        let good = Opinions { regression: right, network: right, persistence: around(10.2, 1.0), usual_rise: 0.0 };
        let mut blend = Blend::new(ModelKind::Blend, MINUTE);
        after(1000, &good, &mut blend);
        assert!(!blend.has_drifted());

        let bad = Opinions { regression: wild, network: wild, ..good };
        let median = after(5, &bad, &mut blend).p50.sqrt();
        assert!((median - 10.2).abs() < 1e-3, "{median}");
        after(30, &bad, &mut blend);
        assert!(blend.has_drifted());
        after(200, &good, &mut blend);
        assert!(!blend.recipe().has_fallen_back());
    }

    #[test]
    fn quantiles_that_are_too_narrow_widen_until_they_cover() {
        let narrow = around(10.0, 0.5);
        let opinions = Opinions { regression: narrow, network: narrow, persistence: narrow, usual_rise: 0.0 };
        let p90 = after(3000, &opinions, &mut Blend::new(ModelKind::Blend, MINUTE)).p90.sqrt();
        assert!((p90 - 10.8).abs() < 0.08, "{p90}");
    }
}
