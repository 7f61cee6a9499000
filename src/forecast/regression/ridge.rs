//! Weighted ridge regression from sums of products, solved by linfa.
//!
//! The sums of several blocks of rows add up to the sums of all of them. So one pass over the data
//! serves every penalty and every fold, and linfa is left a system no bigger than the feature count.

use std::ops::{Add, Sub};

use linfa::{Dataset, traits::Fit};
use linfa_linear::LinearRegression;
use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis};

/// `[X y]' W [X y]`: the features' products, with the target's in the last row and column.
#[derive(Clone)]
pub struct Moments(Array2<f64>);

impl Moments {
    /// Each row is the features followed by the target.
    pub fn new(rows: ArrayView2<f32>, weights: ArrayView1<f32>) -> Self {
        let mut sums = Array2::zeros((rows.ncols(), rows.ncols()));
        // Single precision is twice as fast, and exact enough over a block that also fits the cache.
        for (rows, weights) in rows.axis_chunks_iter(Axis(0), 256).zip(weights.axis_chunks_iter(Axis(0), 256)) {
            let mut weighted = rows.to_owned();
            weighted.outer_iter_mut().zip(weights).for_each(|(mut row, &weight)| row *= weight);
            sums.zip_mut_with(&weighted.t().dot(&rows), |sum, &block| *sum += f64::from(block));
        }
        Self(sums)
    }

    fn features(&self) -> usize {
        self.0.ncols() - 1
    }

    /// The weighted sum of squared errors that these coefficients leave.
    pub fn squared_error(&self, coefficients: &Array1<f32>) -> f64 {
        let signed: Array1<f64> = coefficients.iter().map(|&it| f64::from(it)).chain([-1.0]).collect();
        signed.dot(&self.0.dot(&signed))
    }

    /// The weighted sum of squared targets.
    pub fn energy(&self) -> f64 {
        self.0[(self.features(), self.features())]
    }

    /// All zeros if the system cannot be solved, as when nothing varies.
    pub fn solve(&self, penalty: f64) -> Array1<f32> {
        self.solve_for(&(0..self.features()).collect::<Vec<_>>(), penalty)
    }

    /// Drops the features that want a negative coefficient, until none does.
    pub fn solve_non_negative(&self, penalty: f64) -> Array1<f32> {
        let mut features: Vec<_> = (0..self.features()).collect();
        loop {
            let coefficients = self.solve_for(&features, penalty);
            let lowest = features.iter().copied().min_by(|&a, &b| coefficients[a].total_cmp(&coefficients[b]));
            match lowest {
                Some(lowest) if coefficients[lowest] < 0.0 => features.retain(|&feature| feature != lowest),
                _ => return coefficients,
            }
        }
    }

    fn solve_for(&self, features: &[usize], penalty: f64) -> Array1<f32> {
        let mut coefficients = Array1::zeros(self.features());
        let rows = self.0.select(Axis(0), features);
        let mut products = rows.select(Axis(1), features);
        // Rounding in the sums must not outweigh the penalty, or the system stops being positive.
        products.diag_mut().mapv_inplace(|product| product * (1.0 + 1e-5) + penalty);
        let system = Dataset::new(products, rows.column(self.features()).to_owned());
        if penalty > 0.0
            && !features.is_empty()
            && let Ok(fitted) = LinearRegression::new().with_intercept(false).fit(&system)
            && fitted.params().iter().all(|it| it.is_finite())
        {
            features.iter().zip(fitted.params()).for_each(|(&feature, &it)| coefficients[feature] = it as f32);
        }
        coefficients
    }
}

impl Add<&Moments> for Moments {
    type Output = Self;

    fn add(self, other: &Self) -> Self {
        Self(self.0 + &other.0)
    }
}

impl Sub for &Moments {
    type Output = Moments;

    fn sub(self, other: Self) -> Moments {
        Moments(&self.0 - &other.0)
    }
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    #[test]
    fn ridge_matches_the_closed_form() {
        // sum(w x y) / (sum(w x x) + penalty) = (2 + 2 * 10) / (1 + 2 * 4 + 2)
        let moments = Moments::new(array![[1.0, 2.0], [2.0, 5.0]].view(), array![1.0, 2.0].view());
        let coefficients = moments.solve(2.0);
        assert!((coefficients[0] - 2.0).abs() < 1e-4);
        assert!((moments.squared_error(&coefficients) - 2.0).abs() < 1e-3);
    }

    #[test]
    fn a_feature_that_wants_a_negative_coefficient_gets_none() {
        let rows = array![[1.0, 0.0, 3.0], [1.0, 1.0, 1.0]];
        let coefficients = Moments::new(rows.view(), array![1.0, 1.0].view()).solve_non_negative(1e-9);
        assert!((coefficients[0] - 2.0).abs() < 1e-4 && coefficients[1].abs() < 1e-9, "{coefficients}");
    }
}
