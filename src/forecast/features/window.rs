//! Weighted averages over the window before an origin.

use std::sync::LazyLock;

use wide::f32x8;

use super::WINDOW;

/// Weights for the window, oldest step first, that sum to one.
pub type Weights = [f32; WINDOW];

/// Exponential weights, named for how quickly they forget, and even ones.
pub struct Speeds {
    pub fastest: Weights,
    pub fast: Weights,
    pub medium: Weights,
    pub slow: Weights,
    pub even: Weights,
}

pub static SPEEDS: LazyLock<Speeds> = LazyLock::new(|| Speeds {
    fastest: halving_every(1.0),
    fast: halving_every(2.0),
    medium: halving_every(5.0),
    slow: halving_every(12.0),
    // Sixty steps hold a whole number of most schedules' periods.
    even: std::array::from_fn(|at| if at >= WINDOW - 60 { 1.0 / 60.0 } else { 0.0 }),
});

fn halving_every(steps: f32) -> Weights {
    let weights: Weights = std::array::from_fn(|at| ((at as f32 - WINDOW as f32) / steps).max(-30.0).exp2());
    let total: f32 = weights.iter().sum();
    weights.map(|weight| weight / total)
}

/// Sums in eight lanes: the compiler may not reorder a float sum, so a plain one is not vectorised.
#[inline]
pub fn dot(left: &[f32], right: &[f32]) -> f32 {
    debug_assert_eq!(left.len(), right.len());
    let ((left, left_rest), (right, right_rest)) = (left.as_chunks::<8>(), right.as_chunks::<8>());
    let mut lanes = f32x8::ZERO;
    for (&left, &right) in left.iter().zip(right) {
        lanes += f32x8::from_array(left) * f32x8::from_array(right);
    }
    lanes.reduce_add() + left_rest.iter().zip(right_rest).map(|(left, right)| left * right).sum::<f32>()
}

/// The weights for only the steps that are 1 in `kept`, scaled to sum to one again.
pub fn only_on(kept: &[f32; WINDOW], weights: &Weights) -> Weights {
    let scale = dot(kept, weights).max(1e-6).recip();
    std::array::from_fn(|at| weights[at] * kept[at] * scale)
}

/// The weighted mean of absolute values.
pub fn mean_size(values: &[f32; WINDOW], weights: &Weights) -> f32 {
    let mut lanes = f32x8::ZERO;
    for (&values, &weights) in values.as_chunks().0.iter().zip(weights.as_chunks().0) {
        lanes += f32x8::from_array(values).abs() * f32x8::from_array(weights);
    }
    lanes.reduce_add()
}

/// The median of the last `N` values, for an odd `N`.
pub fn median_of_last<const N: usize>(window: &[f32; WINDOW]) -> f32 {
    let mut last: [f32; N] = std::array::from_fn(|at| window[WINDOW - N + at]);
    *last.select_nth_unstable_by(N / 2, f32::total_cmp).1
}

/// The window that ends just before `position`.
pub fn before<T>(column: &[T], position: usize) -> &[T; WINDOW] {
    column[..position].last_chunk().expect("a frame starts a window before its first origin")
}
