//! The model that is fitted to each deployment: one regression for the median, another for the size
//! of its error, and quantiles from past errors in units of that size.

mod fit;
mod ridge;

use std::ops::Range;

pub use fit::{Fitted, fit};

use super::features::{ANCHORS, NOISE, Row, SPREADS, WANDER, dot};
use super::quantiles::Roots;

/// The anchors, the present level and the typical one.
pub const MEDIAN_TERMS: usize = ANCHORS + 2;
/// The spreads, the forecast level, the forecast change and the typical level.
pub const SIZE_TERMS: usize = SPREADS + 3;

#[derive(Clone, Debug, PartialEq)]
pub struct Regression {
    /// The mean root of demand in training.
    pub typical: f32,
    /// One for each of [`bands`].
    pub bands: Vec<Band>,
}

/// The coefficients that neighbouring leads share.
#[derive(Clone, Debug, PartialEq)]
pub struct Band {
    pub median: [f32; MEDIAN_TERMS],
    pub size: [f32; SIZE_TERMS],
    /// Each quantile's distance from the median, in error sizes.
    pub quantiles: [f32; 4],
}

/// Splits the leads into bands that widen by half each time: the first minutes differ most.
pub fn bands(leads: usize) -> impl Iterator<Item = Range<usize>> {
    let starts = std::iter::successors(Some(0), |&start| Some(next_band(start)));
    starts.take_while(move |&start| start < leads).map(move |start| start..next_band(start).min(leads))
}

fn next_band(start: usize) -> usize {
    (start + 1).max(start * 3 / 2 + usize::from(start > 2))
}

impl Regression {
    /// Says that the present level will last.
    pub fn untrained(leads: usize) -> Self {
        Self { typical: 0.0, bands: bands(leads).map(|_| Band::untrained()).collect() }
    }

    pub fn predict(&self, base: f32, row: &Row, lead: usize) -> Roots {
        let band = &self.bands[bands(lead + 1).count() - 1];
        let change = dot(&band.median, &median_terms(base, row, self.typical));
        let size = dot(&band.size, &size_terms(base, change, &row.spreads, self.typical));
        band.quantiles.map(|quantile| base + change + quantile * size)
    }
}

impl Band {
    const NORMAL_TAIL: [f32; 4] = [0.0, 1.65, 2.2, 3.4];

    fn untrained() -> Self {
        let mut size = [0.0; SIZE_TERMS];
        (size[NOISE], size[WANDER]) = (0.4, 0.6);
        Self { median: [0.0; MEDIAN_TERMS], size, quantiles: Self::NORMAL_TAIL }
    }
}

/// The simplest forecast, with nothing learned that could go wrong: the present level and its noise.
pub fn persistence(base: f32, row: &Row) -> Roots {
    let size = 0.4 * row.spreads[NOISE] + 0.6 * row.spreads[WANDER];
    Band::NORMAL_TAIL.map(|quantile| base + quantile * size)
}

/// Levels are far larger than changes. Shrinking them makes the one penalty bear harder on them.
const LEVEL_SHRINK: f32 = 0.1;

fn median_terms(base: f32, row: &Row, typical: f32) -> [f32; MEDIAN_TERMS] {
    let mut terms = [0.0; MEDIAN_TERMS];
    terms[..ANCHORS].copy_from_slice(&row.anchors);
    terms[ANCHORS..].copy_from_slice(&[base * LEVEL_SHRINK, typical * LEVEL_SHRINK]);
    terms
}

fn size_terms(base: f32, change: f32, spreads: &[f32; SPREADS], typical: f32) -> [f32; SIZE_TERMS] {
    let mut terms = [0.0; SIZE_TERMS];
    terms[..SPREADS].copy_from_slice(spreads);
    terms[SPREADS..].copy_from_slice(&[(base + change).max(0.0) * LEVEL_SHRINK, change.abs(), typical * LEVEL_SHRINK]);
    terms
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bands_cover_every_lead_once() {
        assert_eq!(bands(15).collect::<Vec<_>>(), [0..1, 1..2, 2..3, 3..5, 5..8, 8..13, 13..15]);
        assert!(bands(120).flatten().eq(0..120));
    }
}
