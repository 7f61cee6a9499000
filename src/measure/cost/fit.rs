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

/// How far one replica-minute strays from the law, as a share of the steps that an idle replica makes.
const NOISE: f64 = 0.08;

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
    /// The idle steps by the last minute or two, and how many steps those held.
    recent: FadingRatio,
    recent_steps: f64,
}

impl PaceFit {
    pub fn resume(pace: Pace, minutes: f64) -> Self {
        Self { pace: Some(pace), earlier: Some(ratios_of(pace)), minutes, ..Self::default() }
    }

    pub fn pace(&self) -> Option<Pace> {
        self.pace
    }

    pub fn minutes(&self) -> f64 {
        self.minutes
    }

    pub fn start_over(&mut self) {
        *self = self.pace.map(|pace| Self::resume(pace, self.minutes)).unwrap_or_default();
    }

    pub fn record(&mut self, samples: &[Sample], counts_tokens: bool, fullest: f64, elapsed: f64) {
        if samples.is_empty() {
            return;
        }
        if self.pace.is_some_and(|pace| pace.counts_tokens != counts_tokens) {
            *self = Self::default();
        }
        if self.has_changed(samples, elapsed) {
            self.start_over();
        }

        let forgotten = smoothing(elapsed, tuning::PACE_MEMORY);
        self.moments.fade(1.0 - forgotten);
        self.prefill.add(0.0, 0.0, forgotten);
        for sample in samples {
            self.moments.add(sample);
            self.prefill.add(sample.prefill.0, sample.prefill.1, 0.0);
            self.minutes += sample.replica_minutes;
        }

        let ratios = self.solve(counts_tokens, fullest.max(1.0));
        let [input, output, cached, steps] = self.moments.mean;
        let step = (steps + dot(ratios, [input, output, cached])).recip();
        let [per_input_token, per_output_token, per_cached_token] = ratios.map(|ratio| ratio * step);
        let prefill_per_token = self.prefill.value().unwrap_or(0.0);
        let pace = Pace { step, per_input_token, per_output_token, per_cached_token, prefill_per_token, counts_tokens };
        self.pace = Some(pace).filter(|pace| pace.is_sound()).or(self.pace);
    }

    /// Whether the last minutes show another speed than the hours before them, beyond chance.
    fn has_changed(&mut self, samples: &[Sample], elapsed: f64) -> bool {
        let Some(pace) = self.pace else { return false };
        let forgotten = smoothing(elapsed, tuning::RATE_WINDOW);
        let idle_steps = samples.iter().map(|sample| sample.weight * sample.idle_steps(ratios_of(pace))).sum();
        self.recent.add(idle_steps, samples.iter().map(|sample| sample.weight).sum(), forgotten);
        self.recent_steps =
            self.recent_steps * (1.0 - forgotten) + samples.iter().map(|sample| sample.steps).sum::<f64>();
        let by_chance = 3.0 / self.recent_steps.sqrt();
        self.recent.value().is_some_and(|steps| (steps * pace.step).ln().abs() > tuning::CHANGE + by_chance)
    }

    /// The tokens' costs over a step's: ridge regression towards the prior, with no cost below zero.
    fn solve(&self, counts_tokens: bool, fullest: f64) -> Loads {
        // A request's part of a step is the least certain cost: anything up to half of a full step is common.
        let [input, output, cached] = Pace::USUAL_RATIOS;
        let spreads = [input, output.max(fullest.recip()), cached];
        let usual = if counts_tokens { Pace::USUAL_RATIOS } else { [0.0, fullest.max(4.0).recip(), 0.0] };
        let prior = self.earlier.unwrap_or(usual);

        let Moments { weight, replica_minutes, mean, products } = &self.moments;
        let noise = NOISE * self.pace.map_or(mean[3], |pace| pace.step.recip());
        let precision = replica_minutes.min(tuning::PACE_EVIDENCE) / (weight * noise * noise);
        // In units of the spreads, which keeps the equations well scaled.
        let equations: [[f64; 4]; 3] = std::array::from_fn(|row| {
            std::array::from_fn(|column| match column {
                3 => prior[row] / spreads[row] - precision * spreads[row] * products[row][3],
                _ => f64::from(row == column) + precision * spreads[row] * spreads[column] * products[row][column],
            })
        });
        let solution = solve_not_negative(equations);
        std::array::from_fn(|index| solution[index] * spreads[index])
    }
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
