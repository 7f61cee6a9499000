//! Fits the regression, and its twins that each leave out one block of history.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis};

use super::ridge::Moments;
use super::{Band, MEDIAN_TERMS, Regression, SIZE_TERMS, bands, median_terms, size_terms};
use crate::forecast::LEVELS;
use crate::forecast::features::{Frame, HIGHS, Origin, Past, SPREADS, dot, unlearnable_anchors};

const FOLDS: usize = 5;
/// Longer histories are sampled, which bounds a fit's time and memory.
const MOST_ORIGINS: usize = 20_000;
const FEWEST_ROWS: usize = 40;
/// The first origins have seen too little to be typical.
const WARM_UP: usize = 8;
/// Each is worth that many average rows which say that the present level will last.
const PENALTIES: [f64; 4] = [24.0, 120.0, 600.0, 3000.0];
/// For the fits that only serve to reweight the rows.
const PILOT_PENALTY: f64 = 40.0;
/// Only upper quantiles are wanted, so falling short counts for more in the size of an error.
const UPWARD_TILT: f32 = 0.8;
const REWEIGHTINGS: usize = 2;

pub struct Fitted {
    pub regression: Regression,
    /// For each block of steps in turn, the regression that did not learn from it.
    held_out: Vec<Regression>,
    steps: usize,
}

impl Fitted {
    pub fn blind_to(&self, step: usize) -> &Regression {
        &self.held_out[fold_of(step, self.steps)]
    }
}

fn fold_of(step: usize, steps: usize) -> usize {
    (step * FOLDS / steps.max(1)).min(FOLDS - 1)
}

/// `frame` must serve every origin of `past`.
pub fn fit(past: &Past, frame: &Frame, leads: usize) -> Fitted {
    let steps = past.series().len();
    let (sum, count) = (0..past.len())
        .filter_map(|at| past.target(at))
        .fold((0.0, 0), |(sum, count), root| (sum + f64::from(root), count + 1));
    let typical = (sum / f64::from(count.max(1))) as f32;

    // The stride shifts as it goes, so that it cannot fall in step with a schedule.
    let stride = steps.div_ceil(MOST_ORIGINS).max(1);
    let origins: Vec<_> = (0..steps / stride)
        .map(|index| index * stride + scramble(index) % stride)
        .filter(|&step| step >= WARM_UP && past.target(step as i64 - 1).is_some())
        .map(|step| (step, Origin::new(frame, step)))
        .collect();

    let unlearnable = unlearnable_anchors(past);
    let empty = Regression { typical, bands: Vec::new() };
    let mut fitted = Fitted { regression: empty.clone(), held_out: vec![empty; FOLDS], steps };
    for leads in bands(leads) {
        let (band, twins) = Table::new(past, &origins, &leads, typical, &unlearnable).fit();
        fitted.regression.bands.push(band);
        fitted.held_out.iter_mut().zip(twins).for_each(|(regression, twin)| regression.bands.push(twin));
    }
    fitted
}

/// Spreads consecutive numbers evenly, with no period (Fibonacci hashing).
fn scramble(index: usize) -> usize {
    ((index as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 40) as usize
}

/// Ignores the last column, which is the target.
fn predictions(rows: ArrayView2<f32>, coefficients: &Array1<f32>) -> Array1<f32> {
    let coefficients = coefficients.as_slice().expect("a new array is contiguous");
    let rows = rows.to_slice().expect("whole rows are contiguous").chunks(rows.ncols());
    rows.map(|row| dot(&row[..coefficients.len()], coefficients)).collect()
}

/// One band's training rows, one from each origin, in units of the typical level.
struct Table {
    /// The median's terms, then the change that followed.
    rows: Array2<f32>,
    bases: Vec<f32>,
    spreads: Vec<([f32; SPREADS], [f32; HIGHS])>,
    folds: [Range<usize>; FOLDS],
}

impl Table {
    fn new(
        past: &Past,
        origins: &[(usize, Origin)],
        leads: &Range<usize>,
        typical: f32,
        unlearnable: &[usize],
    ) -> Self {
        let series = past.series();
        let per_unit = if typical > 0.0 { typical.recip() } else { 0.0 };
        let mut cells = Vec::with_capacity(origins.len() * (MEDIAN_TERMS + 1));
        let (mut bases, mut spreads, mut folds) = (Vec::new(), Vec::new(), Vec::new());
        for (step, origin) in origins {
            let lead = leads.start + scramble(*step) % leads.len();
            let Some(actual) = past.target((step + lead) as i64) else { continue };
            let mut row = origin.row(lead);
            for &anchor in unlearnable {
                row.anchors[anchor] = 0.0;
            }
            cells.extend(median_terms(origin.base(), &row, typical).map(|term| term * per_unit));
            cells.push((actual - origin.base()) * per_unit);
            bases.push(origin.base() * per_unit);
            spreads.push((row.spreads.map(|it| it * per_unit), row.highs.map(|it| it * per_unit)));
            folds.push(fold_of(*step, series.len()));
        }
        let start = |fold: usize| folds.partition_point(|&it| it < fold);
        let rows = Array2::from_shape_vec((bases.len(), MEDIAN_TERMS + 1), cells).expect("rows are of one length");
        Self { rows, bases, spreads, folds: std::array::from_fn(|fold| start(fold)..start(fold + 1)) }
    }

    fn fit(&self) -> (Band, [Band; FOLDS]) {
        // Demand that has never moved would teach that it never can.
        if self.bases.len() < FEWEST_ROWS || self.targets().iter().all(|change| change.abs() < 1e-5) {
            return (Band::untrained(), std::array::from_fn(|_| Band::untrained()));
        }
        let (median, twins) = self.fit_median();
        // Error sizes are learned from rows that the median had not seen, as they will be in use.
        let mut errors = Vec::with_capacity(self.bases.len());
        for (fold, twin) in self.folds.iter().zip(&twins) {
            errors.extend(self.errors(fold.clone(), twin));
        }
        let (size, quantiles) = self.fit_size(&errors);
        let band = |median: Array1<f32>| Band { median: std::array::from_fn(|term| median[term]), size, quantiles };
        (band(median), twins.map(band))
    }

    fn targets(&self) -> ArrayView1<'_, f32> {
        self.rows.column(MEDIAN_TERMS)
    }

    fn errors(&self, rows: Range<usize>, coefficients: &Array1<f32>) -> Array1<f32> {
        let rows = self.rows.slice_axis(Axis(0), rows.into());
        &rows.column(MEDIAN_TERMS) - &predictions(rows, coefficients)
    }

    /// Reweights least squares towards least absolute error, so that spikes and outages pull little.
    fn fit_median(&self) -> (Array1<f32>, [Array1<f32>; FOLDS]) {
        let count = self.bases.len();
        let moments = |errors: &Array1<f32>| {
            let floor = 0.7 * errors.mapv(f32::abs).mean().unwrap_or(0.0) + 1e-6;
            // An error in the root costs more requests at a higher level, so those rows count a little more.
            let weights: Array1<f32> =
                errors.iter().zip(&self.bases).map(|(error, base)| (base + 3.0) / error.abs().max(floor)).collect();
            let folds = self.folds.clone().map(|rows| {
                Moments::new(
                    self.rows.slice_axis(Axis(0), rows.clone().into()),
                    weights.slice_axis(Axis(0), rows.into()),
                )
            });
            (folds[1..].iter().fold(folds[0].clone(), |all, fold| all + fold), folds)
        };
        let row_worth =
            |all: &Moments, median: &Array1<f32>| all.squared_error(median).max(1e-4 * all.energy()) / count as f64;

        let mut median = Array1::zeros(MEDIAN_TERMS);
        let (mut all, mut folds) = moments(&self.targets().to_owned());
        for _ in 0..REWEIGHTINGS {
            median = all.solve(PILOT_PENALTY * row_worth(&all, &median));
            (all, folds) = moments(&self.errors(0..count, &median));
        }

        let trials = PENALTIES.map(|rows| {
            let penalty = rows * row_worth(&all, &median);
            let twins = folds.each_ref().map(|fold| (&all - fold).solve(penalty));
            let error: f64 = folds.iter().zip(&twins).map(|(fold, twin)| fold.squared_error(twin)).sum();
            (error, penalty, twins)
        });
        let best = trials.into_iter().min_by(|a, b| a.0.total_cmp(&b.0));
        let (_, penalty, twins) = best.expect("there are penalties to try");
        (all.solve(penalty), twins)
    }

    fn fit_size(&self, errors: &[f32]) -> ([f32; SIZE_TERMS], [f32; 4]) {
        let mut rows = Array2::zeros((errors.len(), SIZE_TERMS + 1));
        for (index, mut row) in rows.outer_iter_mut().enumerate() {
            let change = self.rows[(index, MEDIAN_TERMS)] - errors[index];
            let (spreads, highs) = &self.spreads[index];
            let terms = size_terms(self.bases[index], change, spreads, highs, 1.0);
            row.iter_mut()
                .zip(terms.into_iter().chain([errors[index].abs() + UPWARD_TILT * errors[index]]))
                .for_each(|(cell, it)| *cell = it);
        }
        let mean_error = rows.column(SIZE_TERMS).mean().unwrap_or(0.0) + 1e-6;
        let mut sizes = Array1::from_elem(errors.len(), mean_error);
        let mut size = Array1::zeros(SIZE_TERMS);
        for _ in 0..=REWEIGHTINGS {
            // Errors vary in proportion to their size; and one huge error says little more than a large one.
            let weights: Array1<f32> = (sizes.iter().zip(errors))
                .map(|(size, error)| {
                    (size + 0.3 * mean_error).recip() / (size + 0.3 * mean_error).max(error.abs() / 4.0)
                })
                .collect();
            let moments = Moments::new(rows.view(), weights.view());
            size = moments.solve_non_negative(moments.energy() / errors.len() as f64);
            sizes = predictions(rows.view(), &size);
        }

        let mut scaled: Vec<f32> =
            errors.iter().zip(sizes).map(|(it, size)| it / size.max(0.02 * mean_error)).collect();
        // A short history has seen no tail yet, so it leans on the usual one.
        let trust = errors.len() as f32 / (errors.len() as f32 + 100.0);
        let quantiles = std::array::from_fn(|index| {
            let rank = (LEVELS[index] * scaled.len() as f64) as usize;
            let seen = *scaled.select_nth_unstable_by(rank, f32::total_cmp).1;
            trust * seen + (1.0 - trust) * Band::NORMAL_TAIL[index]
        });
        (std::array::from_fn(|term| size[term]), quantiles)
    }
}
