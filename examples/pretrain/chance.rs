//! Seeded draws, named for how the traffic generator uses them.

use rand::{Rng, SeedableRng};
use rand_distr::{Distribution, Exp1, Gamma, Poisson, StandardNormal};
use rand_pcg::Pcg64Mcg;

pub struct Chance(Pcg64Mcg);

impl Chance {
    pub fn new(seed: u64) -> Self {
        Self(Pcg64Mcg::seed_from_u64(seed))
    }

    pub fn happens(&mut self, probability: f64) -> bool {
        self.0.random::<f64>() < probability
    }

    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        self.0.random_range(low..high)
    }

    /// Even over orders of magnitude.
    pub fn scale(&mut self, low: f64, high: f64) -> f64 {
        self.between(low.ln(), high.ln()).exp()
    }

    /// A [`Self::scale`] with this probability, and otherwise zero.
    pub fn perhaps(&mut self, probability: f64, low: f64, high: f64) -> f64 {
        if self.happens(probability) { self.scale(low, high) } else { 0.0 }
    }

    pub fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.0.random_range(0..options.len())]
    }

    pub fn normal(&mut self) -> f64 {
        StandardNormal.sample(&mut self.0)
    }

    /// A factor around one, whose logarithm has this standard deviation.
    pub fn factor(&mut self, spread: f64) -> f64 {
        (spread * self.normal()).exp()
    }

    /// The minutes below `minutes` at which something happens `per_day` times a day.
    pub fn moments(&mut self, per_day: f64, minutes: usize) -> Vec<usize> {
        let waits = Exp1.sample_iter(&mut self.0).map(|wait: f64| wait * 1440.0 / per_day);
        let times = waits.scan(0.0, |time, wait| {
            *time += wait;
            Some(*time)
        });
        times.take_while(|&time| time < minutes as f64).map(|time| time as usize).collect()
    }

    pub fn poisson(&mut self, mean: f64) -> f64 {
        match mean {
            100.0.. => (mean + mean.sqrt() * self.normal()).round(),
            _ => Poisson::new(mean).map_or(0.0, |it| it.sample(&mut self.0)),
        }
    }

    pub fn gamma(&mut self, shape: f64) -> f64 {
        Gamma::new(shape, 1.0).map_or(0.0, |it| it.sample(&mut self.0))
    }
}
