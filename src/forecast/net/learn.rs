//! Trains the network by gradient descent on the pinball loss.
//!
//! burn's random seed is one for the whole process, so all chance here comes from a generator of our
//! own. That keeps training repeatable when several series are trained at once.

use burn::grad_clipping::GradientClippingConfig;
use burn::optim::{AdamWConfig, GradientsParams};
use burn::tensor::activation::relu;
use burn::tensor::{Device, Tensor};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use super::Network;
use super::inputs::{Batch, CHOICES};
use super::layers::{Layers, RECURRENT, Shape, matrix, values};
use crate::forecast::LEVELS;
use crate::forecast::features::{Frame, Origin, Past, dot};
use crate::forecast::regression::Regression;
use crate::forecast::tensors::Tensors;

/// Situations, each with what came of it.
pub struct Lessons {
    batch: Batch,
    outcomes: Vec<Outcome>,
}

#[derive(Clone, Copy)]
struct Outcome {
    /// In the row's unit.
    actual: f32,
    idle: bool,
    weight: f32,
}

pub struct Schedule {
    pub steps: usize,
    pub batch_size: usize,
    pub peak_rate: f64,
}

impl Lessons {
    pub fn new(with_sequences: bool) -> Self {
        Self { batch: Batch::with_capacity(0, with_sequences), outcomes: Vec::new() }
    }

    fn len(&self) -> usize {
        self.outcomes.len()
    }

    /// Adds a lesson for each origin and lead whose outcome is known.
    pub fn add<'a>(&mut self, past: &Past, frame: &Frame, cases: impl Iterator<Item = (usize, usize, &'a Regression)>) {
        let first = self.len();
        let mut total_error = 0.0;
        for (step, lead, regression) in cases {
            let Some(actual) = past.target((step + lead) as i64) else { continue };
            let origin = Origin::new(frame, step);
            let row = origin.row(lead);
            let roots = regression.predict(origin.base(), &row, lead);
            self.batch.at_origin(&origin, regression.typical).push(&row, lead, roots);
            let unit = self.batch.units[self.len()];
            total_error += (actual - unit.zero).abs() + 0.1 * unit.size;
            self.outcomes.push(Outcome { actual: (actual - unit.zero) / unit.size, idle: actual == 0.0, weight: 0.0 });
        }
        // Every series counts alike. Within one, hard moments count more, as they do in its score.
        let mean_error = total_error / (self.len() - first) as f32;
        for (row, outcome) in self.outcomes.iter_mut().enumerate().skip(first) {
            let relative = self.batch.units[row].size / mean_error;
            // A row whose choices lie far apart would otherwise drown out the rest of its batch.
            let choices = &self.batch.choices[row * CHOICES..][..CHOICES];
            let stakes = (dot(choices, choices) / CHOICES as f32).sqrt();
            outcome.weight = (relative.min(relative.sqrt()).recip() + 0.15 * stakes).recip();
        }
    }

    fn loss(&self, layers: &Layers, rows: &[usize], device: &Device) -> Tensor<1> {
        let per_level = |value: &dyn Fn(Outcome, f32) -> f32| {
            let cells = rows.iter().flat_map(|&row| LEVELS.map(|level| value(self.outcomes[row], level as f32)));
            matrix(cells.collect(), LEVELS.len(), device)
        };
        // A quantile below zero means zero, so it does not fall short of an idle step.
        let short_cost = per_level(&|outcome, level| if outcome.idle { 0.0 } else { outcome.weight * level });
        let over_cost = per_level(&|outcome, level| outcome.weight * (1.0 - level));
        let error = per_level(&|outcome, _| outcome.actual) - layers.forward(self.batch.select(rows), device);
        (relu(error.clone()) * short_cost + relu(-error) * over_cost).mean()
    }

    /// Trains from `start`. `progress` hears each step's share done and its loss.
    pub fn teach(
        &self,
        start: &Tensors,
        schedule: &Schedule,
        random: &mut Pcg64,
        progress: &mut dyn FnMut(f64, f32),
    ) -> Network {
        let (device, with_lstm) = (Device::flex().autodiff(), self.batch.sequences.is_some());
        let mut layers = Layers::load(start, with_lstm, &device).expect("training starts from a whole network");
        let clipping = Some(GradientClippingConfig::Norm(0.1));
        let mut optimiser = AdamWConfig::new().with_weight_decay(0.02).with_grad_clipping(clipping).init();
        let steps = if self.outcomes.is_empty() { 0 } else { schedule.steps };
        for step in 0..steps {
            let rows: Vec<_> = (0..schedule.batch_size).map(|_| random.random_range(0..self.len())).collect();
            let loss = self.loss(&layers, &rows, &device);
            let gradients = GradientsParams::from_grads(loss.backward(), &layers);
            let done = (step + 1) as f64 / steps as f64;
            layers = optimiser.step(schedule.peak_rate * (done / 0.03).min(1.0 - done), layers, gradients);
            progress(done, values(loss)[0]);
        }
        Network::from_tensors(&layers.save(), with_lstm).expect("clipped gradients keep the weights finite")
    }
}

impl Network {
    /// Gives the pre-trained network an LSTM, and trains both on one deployment's lessons.
    pub fn with_lstm(lessons: &Lessons, seed: u64, progress: &mut dyn FnMut(f64)) -> Self {
        const BATCH_SIZE: usize = 128;
        const PASSES: usize = 6;
        let mut random = Pcg64::seed_from_u64(seed);
        let mut start = Self::pretrained().to_tensors();
        for layer in RECURRENT {
            // The LSTM starts silent, so that training starts from the pre-trained forecasts.
            let gain = if layer.0 == "lstm.readout" { 0.0 } else { 0.5 };
            initialise(&mut start, layer, gain, 0.0, &mut random);
        }
        let steps = (lessons.len() * PASSES).div_ceil(BATCH_SIZE).min(1000);
        let schedule = Schedule { steps, batch_size: BATCH_SIZE, peak_rate: 6e-4 };
        lessons.teach(&start, &schedule, &mut random, &mut |done, _| progress(done))
    }
}

/// Gives a layer random weights, and one bias throughout.
pub fn initialise(tensors: &mut Tensors, (name, inputs, outputs): Shape, gain: f32, bias: f32, random: &mut Pcg64) {
    let reach = gain * (3.0 / inputs as f32).sqrt();
    let weights = (0..inputs * outputs).map(|_| reach * random.random_range(-1.0..1.0)).collect();
    tensors.insert(&format!("{name}.weight"), &[inputs, outputs], weights);
    tensors.insert(&format!("{name}.bias"), &[outputs], vec![bias; outputs]);
}
