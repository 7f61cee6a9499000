//! Fits a [`Pace`] to replicas' minutes.
//!
//! The law in `model` makes steps a second a straight line in the three token rates. Those are counters, so all the
//! noise is on the side that is predicted, and weighted least squares is unbiased.

use super::Pace;
use crate::{
    measure::{Lengths, ReplicaReading, validation::sound},
    tuning,
    units::{FadingRatio, smoothing},
};

/// With fewer, the requests that end are no fair sample of those that run.
pub(super) const FEWEST_REQUESTS: f64 = 5.0;

/// Tokens read, written and held, a second.
type Loads = [f64; 3];

#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    pub loads: Loads,
    pub steps_per_second: f64,
    /// The seconds that requests spent running. Weighted so, the mean of the steps is the tokens over those seconds.
    pub weight: f64,
    /// How many steps were timed.
    pub steps: f64,
    pub replica_minutes: f64,
    pub batch: f64,
    /// What the first steps took beyond a usual step, and the tokens that they read.
    pub prefill: (f64, f64),
}

impl Sample {
    /// `None` for a replica that did nothing.
    pub fn of(replica: &ReplicaReading, lengths: Option<Lengths>, elapsed: f64) -> Option<Self> {
        let positive = |value| sound(value).filter(|value| *value > 0.0);
        let completed = sound(replica.completed_per_second)?;
        let input = sound(replica.input_tokens_per_second).filter(|_| lengths.is_some()).unwrap_or(0.0);
        let written = sound(replica.output_tokens_per_second).filter(|_| lengths.is_some());
        let output = positive(Some(written.unwrap_or(0.0).max(completed)))?;

        let between_tokens = positive(replica.inter_token_seconds).filter(|_| lengths.is_some());
        let timed = between_tokens
            .or(positive(replica.service_seconds).filter(|_| lengths.is_none_or(|lengths| lengths.output < 2.0)));
        // A gauge is read a few times a window, so Little's law needs several requests in it.
        let by_gauge = positive(replica.running).filter(|_| completed * tuning::RATE_WINDOW >= FEWEST_REQUESTS);
        let step_seconds = timed.or(by_gauge.map(|running| running / output))?;

        let first_token = sound(replica.first_token_seconds).filter(|_| between_tokens.is_some());
        let prefill = first_token.zip(lengths).map_or((0.0, 0.0), |(seconds, lengths)| {
            ((seconds - step_seconds).max(0.0) * input * elapsed, lengths.input * input * elapsed)
        });
        Some(Self {
            loads: [input, output, output * lengths.map_or(0.0, Lengths::context)],
            steps_per_second: step_seconds.recip(),
            weight: output * step_seconds * elapsed,
            steps: elapsed * if timed.is_some() { output } else { completed },
            replica_minutes: elapsed / 60.0 * (output * step_seconds).min(1.0),
            batch: output * step_seconds,
            prefill,
        })
    }

    /// The steps a second that an idle replica would make, by this sample and these ratios.
    fn idle_steps(&self, ratios: Loads) -> f64 {
        self.steps_per_second + dot(ratios, self.loads)
    }
}

/// Weighted means and sums of products of deviations, of the three loads and then the steps.
#[derive(Clone, Debug, Default)]
struct Moments {
    weight: f64,
    replica_minutes: f64,
    mean: [f64; 4],
    products: [[f64; 4]; 4],
}

impl Moments {
    fn fade(&mut self, kept: f64) {
        self.weight *= kept;
        self.replica_minutes *= kept;
        self.products.as_flattened_mut().iter_mut().for_each(|product| *product *= kept);
    }

    fn add(&mut self, sample: &Sample) {
        let [input, output, cached] = sample.loads;
        let values = [input, output, cached, sample.steps_per_second];
        let deviations: [f64; 4] = std::array::from_fn(|index| values[index] - self.mean[index]);
        let share = sample.weight / (self.weight + sample.weight);
        for row in 0..4 {
            self.mean[row] += share * deviations[row];
            for column in 0..4 {
                self.products[row][column] += self.weight * share * deviations[row] * deviations[column];
            }
        }
        self.weight += sample.weight;
        self.replica_minutes += sample.replica_minutes;
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct PaceFit {
    pace: Option<Pace>,
    /// The ratios that held before the last change, which stand in for the usual ones.
    earlier: Option<Loads>,
    moments: Moments,
    /// All that was ever seen.
    minutes: f64,
    prefill: FadingRatio,
    /// The largest batch that the moments hold.
    pub largest_batch: f64,
    /// The idle steps by the last minute or two, and how many steps those held.
    recent: FadingRatio,
    recent_steps: f64,
}

impl PaceFit {
    pub fn resume(pace: Pace, minutes: f64, largest_batch: f64) -> Self {
        Self { pace: Some(pace), earlier: Some(ratios_of(pace)), minutes, largest_batch, ..Self::default() }
    }

    pub fn pace(&self) -> Option<Pace> {
        self.pace
    }

    pub fn minutes(&self) -> f64 {
        self.minutes
    }

    pub fn start_over(&mut self) {
        *self = self.pace.map(|pace| Self::resume(pace, self.minutes, 0.0)).unwrap_or_default();
    }

    pub fn record(&mut self, samples: &[Sample], counts_tokens: bool, fullest: f64, elapsed: f64) {
        if samples.is_empty() {
            return;
        }
        if self.pace.is_some_and(|pace| pace.counts_tokens != counts_tokens) {
            *self = Self::default();
        }
        if self.has_changed(samples, fullest, elapsed) {
            self.start_over();
        }

        let forgotten = smoothing(elapsed, tuning::PACE_MEMORY);
        self.moments.fade(1.0 - forgotten);
        self.prefill.add(0.0, 0.0, forgotten);
        for sample in samples {
            self.moments.add(sample);
            self.prefill.add(sample.prefill.0, sample.prefill.1, 0.0);
            self.minutes += sample.replica_minutes;
            self.largest_batch = self.largest_batch.max(sample.batch);
        }

        let ratios = self.solve(counts_tokens, fullest);
        let [input, output, cached, steps] = self.moments.mean;
        let step = (steps + dot(ratios, [input, output, cached])).recip();
        let [per_input_token, per_output_token, per_cached_token] = ratios.map(|ratio| ratio * step);
        let prefill_per_token = self.prefill.value().unwrap_or(0.0);
        let pace = Pace { step, per_input_token, per_output_token, per_cached_token, prefill_per_token, counts_tokens };
        self.pace = Some(pace).filter(|pace| pace.is_sound()).or(self.pace);
    }

    /// Whether the last minutes show another speed than the hours before them, beyond chance and beyond
    /// what a load that has not been seen before may explain.
    fn has_changed(&mut self, samples: &[Sample], fullest: f64, elapsed: f64) -> bool {
        let Some(pace) = self.pace else { return false };
        let forgotten = smoothing(elapsed, tuning::RATE_WINDOW);
        let idle_steps = samples.iter().map(|sample| sample.weight * sample.idle_steps(ratios_of(pace))).sum();
        self.recent.add(idle_steps, samples.iter().map(|sample| sample.weight).sum(), forgotten);
        self.recent_steps =
            self.recent_steps * (1.0 - forgotten) + samples.iter().map(|sample| sample.steps).sum::<f64>();
        let by_chance = 3.0 / self.recent_steps.sqrt();
        let by_load = 2.0 * self.doubt_at(samples, fullest) * pace.step;
        self.recent.value().is_some_and(|steps| (steps * pace.step).ln().abs() > tuning::CHANGE + by_chance + by_load)
    }

    /// The standard error of the steps a second that the fit predicts at these samples' load.
    fn doubt_at(&self, samples: &[Sample], fullest: f64) -> f64 {
        if self.moments.weight <= 0.0 {
            return 0.0;
        }
        let (spreads, weight) = (prior_spreads(fullest), samples.iter().map(|sample| sample.weight).sum::<f64>());
        let distance: Loads = std::array::from_fn(|index| {
            let load = samples.iter().map(|sample| sample.weight * sample.loads[index]).sum::<f64>() / weight;
            (load - self.moments.mean[index]) * spreads[index]
        });
        dot(distance, eliminate(self.normal_equations(spreads, distance))).max(0.0).sqrt()
    }

    /// The tokens' costs over a step's: ridge regression towards the prior, with no cost below zero.
    fn solve(&self, counts_tokens: bool, fullest: f64) -> Loads {
        let usual = if counts_tokens { Pace::USUAL_RATIOS } else { [0.0, fullest.max(4.0).recip(), 0.0] };
        let (prior, spreads) = (self.earlier.unwrap_or(usual), prior_spreads(fullest));
        let right = std::array::from_fn(|row| {
            prior[row] / spreads[row] - self.precision() * spreads[row] * self.moments.products[row][3]
        });
        let solution = solve_not_negative(self.normal_equations(spreads, right));
        std::array::from_fn(|index| solution[index] * spreads[index])
    }

    /// In units of the prior's spreads, which keeps them well scaled.
    fn normal_equations(&self, spreads: Loads, right: Loads) -> [[f64; 4]; 3] {
        let (precision, products) = (self.precision(), &self.moments.products);
        std::array::from_fn(|row| {
            std::array::from_fn(|column| match column {
                3 => right[row],
                _ => f64::from(row == column) + precision * spreads[row] * spreads[column] * products[row][column],
            })
        })
    }

    fn precision(&self) -> f64 {
        let Moments { weight, replica_minutes, mean, .. } = self.moments;
        let noise = tuning::PACE_NOISE * self.pace.map_or(mean[3], |pace| pace.step.recip());
        replica_minutes.min(tuning::PACE_EVIDENCE) / (weight * noise * noise)
    }
}

/// A request's part of a step is the least certain cost: anything up to half of a full step is common.
fn prior_spreads(fullest: f64) -> Loads {
    let [input, output, cached] = Pace::USUAL_RATIOS;
    [input, output.max(fullest.max(1.0).recip()), cached]
}

fn ratios_of(pace: Pace) -> Loads {
    [pace.per_input_token, pace.per_output_token, pace.per_cached_token].map(|cost| cost / pace.step)
}

fn dot(left: Loads, right: Loads) -> f64 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}

/// Solves three normal equations, holding each unknown that comes out negative at zero.
fn solve_not_negative(mut equations: [[f64; 4]; 3]) -> Loads {
    for _ in 0..3 {
        let solution = eliminate(equations);
        let lowest = (0..3).min_by(|a, b| solution[*a].total_cmp(&solution[*b])).unwrap_or(0);
        if solution[lowest] >= 0.0 {
            return solution;
        }
        for equation in &mut equations {
            equation[lowest] = 0.0;
        }
        equations[lowest] = std::array::from_fn(|column| f64::from(column == lowest));
    }
    [0.0; 3]
}

/// Gauss-Jordan. The matrix is positive definite, so no pivot is zero.
fn eliminate(mut equations: [[f64; 4]; 3]) -> Loads {
    for pivot in 0..3 {
        let unit = equations[pivot].map(|value| value / equations[pivot][pivot]);
        for equation in &mut equations {
            let factor = equation[pivot];
            *equation = std::array::from_fn(|column| equation[column] - factor * unit[column]);
        }
        equations[pivot] = unit;
    }
    equations.map(|equation| equation[3])
}
