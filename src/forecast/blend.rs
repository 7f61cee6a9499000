//! Turns the members' opinions into one forecast, learning from each outcome how far to trust whom
//! and how wide to be. This is the part that keeps learning when a model is pinned.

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
    /// How many steps' outcomes have been seen.
    evidence: f64,
    trials: [f64; SHARES.len()],
    brief: Losses,
    lately: Losses,
    usual: Losses,
    log_widths: [f32; 3],
}

/// How a [`Blend`] combines opinions at present.
#[derive(Clone, Copy)]
pub struct Recipe {
    /// `None` when both members have gone bad.
    network_share: Option<f32>,
    widths: [f32; 3],
}

impl Blend {
    pub fn new(kind: ModelKind) -> Self {
        let none = Losses::default();
        Self { kind, evidence: 0.0, trials: [0.0; 5], brief: none, lately: none, usual: none, log_widths: [0.0; 3] }
    }

    pub fn recipe(&self) -> Recipe {
        // The usual loss keeps a quiet spell, in which persistence is perfect, from condemning anyone.
        let limit = 2.0 * self.brief.persistence + 0.5 * self.usual.persistence;
        let sound = |loss: f64| loss <= limit || self.evidence < BRIEF;
        let network_share = match (sound(self.brief.regression), sound(self.brief.network)) {
            (true, true) => Some(self.earned_share()),
            (true, false) => Some(0.0),
            (false, true) => Some(1.0),
            (false, false) => None,
        };
        Recipe { network_share, widths: self.log_widths.map(f32::exp) }
    }

    /// The shares on trial, averaged by how well each has done. Evidence sharpens the choice.
    fn earned_share(&self) -> f32 {
        if self.kind == ModelKind::Network {
            return 1.0;
        }
        let best = self.trials.into_iter().fold(f64::INFINITY, f64::min).max(f64::MIN_POSITIVE);
        let sharpness = (self.evidence / 10.0).min(200.0);
        let (mut sum, mut total) = (0.0, 0.0);
        for ((share, belief), loss) in SHARES.into_iter().zip(self.trials) {
            let weight = belief * (-sharpness * (loss / best - 1.0).max(0.0)).exp();
            sum += weight * f64::from(share);
            total += weight;
        }
        (sum / total) as f32
    }

    /// Takes one outcome, which stands for `weight` of a step.
    pub fn learn(&mut self, opinions: &Opinions, published: Quantiles, actual: f64, weight: f64) {
        self.evidence += weight;
        // Until there is a half-life of evidence, this is a plain mean.
        let pace = |half_life: f64| weight / self.evidence.min(half_life / std::f64::consts::LN_2);
        let losses = SHARES.map(|(share, _)| Quantiles::from_roots(mix(opinions, share)).pinball(actual));
        for (trial, loss) in self.trials.iter_mut().zip(losses) {
            *trial += pace(USUAL) * (loss - *trial);
        }
        let persistence = Quantiles::from_roots(opinions.persistence).pinball(actual);
        let latest = Losses { regression: losses[0], network: losses[SHARES.len() - 1], persistence };
        self.brief.approach(latest, pace(BRIEF));
        self.lately.approach(latest, pace(LATELY));
        self.usual.approach(latest, pace(USUAL));

        for (index, quantile) in published.to_array().into_iter().enumerate().skip(1) {
            // A quantile that sits on a certain outcome, such as no traffic at night, is not too wide.
            if quantile - published.p50 > 0.1 * self.usual.regression {
                let surprise = f64::from(actual > quantile) - (1.0 - LEVELS[index]);
                let width = &mut self.log_widths[index - 1];
                *width = (*width + PACE[index - 1] * (weight * surprise) as f32).clamp(NARROWEST, WIDEST);
            }
        }
    }

    /// Whether the regression has lately lost much of its usual lead over persistence.
    pub fn has_drifted(&self) -> bool {
        let usual_ratio = self.usual.regression / self.usual.persistence.max(f64::MIN_POSITIVE);
        let expected = usual_ratio * self.lately.persistence.max(0.5 * self.usual.persistence);
        self.evidence > LATELY && self.lately.regression > 1.5 * expected
    }
}

impl Recipe {
    pub fn has_fallen_back(self) -> bool {
        self.network_share.is_none()
    }

    pub fn apply(self, opinions: &Opinions) -> Quantiles {
        let mut roots = self.network_share.map_or(opinions.persistence, |share| mix(opinions, share));
        let median = roots[0];
        for (root, width) in roots[1..].iter_mut().zip(self.widths) {
            *root = median + (*root - median) * width;
        }
        Quantiles::from_roots(roots)
    }
}

fn mix(opinions: &Opinions, network_share: f32) -> Roots {
    let (regression, network) = (opinions.regression, opinions.network);
    std::array::from_fn(|index| regression[index] * (1.0 - network_share) + network[index] * network_share)
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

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
            let opinions = Opinions { regression, network, persistence: off };
            let median = after(2000, &opinions, &mut Blend::new(ModelKind::Blend)).p50.sqrt();
            assert!((median - 10.0).abs() < 0.1, "{median}");
        }
    }

    #[test]
    fn members_that_go_bad_give_way_to_persistence_and_can_return() {
        let (right, wild) = (around(10.0, 1.0), around(20.0, 1.0));
        let good = Opinions { regression: right, network: right, persistence: around(10.2, 1.0) };
        let mut blend = Blend::new(ModelKind::Blend);
        after(1000, &good, &mut blend);
        assert!(!blend.has_drifted());

        let median = after(5, &Opinions { regression: wild, network: wild, ..good }, &mut blend).p50.sqrt();
        assert!((median - 10.2).abs() < 1e-3 && blend.has_drifted(), "{median}");
        after(100, &good, &mut blend);
        assert!(!blend.recipe().has_fallen_back());
    }

    #[test]
    fn quantiles_that_are_too_narrow_widen_until_they_cover() {
        let narrow = around(10.0, 0.5);
        let opinions = Opinions { regression: narrow, network: narrow, persistence: narrow };
        let p90 = after(3000, &opinions, &mut Blend::new(ModelKind::Blend)).p90.sqrt();
        assert!((p90 - 10.8).abs() < 0.08, "{p90}");
    }
}
