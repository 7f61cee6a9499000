//! The model that is fitted to each deployment: one regression for the median, another for the size
//! of its error, and quantiles from past errors in units of that size.

mod fit;
mod ridge;

use std::ops::Range;

pub use fit::{Fitted, fit};

use super::features::{ANCHORS, HIGHS, NOISE, Row, SPREADS, WANDER, dot};
use super::quantiles::Roots;

/// The anchors, the present level and the typical one.
pub const MEDIAN_TERMS: usize = ANCHORS + 2;
/// The spreads, the room up to two of the highs, the forecast level, its rise, its fall, and the typical level.
pub const SIZE_TERMS: usize = SPREADS + 6;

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

/// Splits the leads into bands that double in width: the first minutes differ most.
pub fn bands(leads: usize) -> impl Iterator<Item = Range<usize>> {
    (0..=band_of(leads - 1)).map(move |band| (1 << band) / 2..leads.min(1 << band))
}

fn band_of(lead: usize) -> usize {
    (usize::BITS - lead.leading_zeros()) as usize
}

impl Regression {
    /// Says that the present level will last.
    pub fn untrained(leads: usize) -> Self {
        Self { typical: 0.0, bands: bands(leads).map(|_| Band::untrained()).collect() }
    }

    pub fn predict(&self, base: f32, row: &Row, lead: usize) -> Roots {
        let band = &self.bands[band_of(lead)];
        let change = dot(&band.median, &median_terms(base, row, self.typical));
        let size = dot(&band.size, &size_terms(base, change, &row.spreads, &row.highs, self.typical));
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
    holding(base, row.spreads[NOISE], row.spreads[WANDER])
}

/// Quantiles around a level, from the mean change between steps and the mean distance from that level.
pub fn holding(level: f32, noise: f32, wander: f32) -> Roots {
    let size = 0.4 * noise + 0.6 * wander;
    Band::NORMAL_TAIL.map(|quantile| level + quantile * size)
}

/// Levels are far larger than changes. Shrinking them makes the one penalty bear harder on them.
const LEVEL_SHRINK: f32 = 0.1;

fn median_terms(base: f32, row: &Row, typical: f32) -> [f32; MEDIAN_TERMS] {
    let mut terms = [0.0; MEDIAN_TERMS];
    terms[..ANCHORS].copy_from_slice(&row.anchors);
    terms[ANCHORS..].copy_from_slice(&[base * LEVEL_SHRINK, typical * LEVEL_SHRINK]);
    terms
}

fn size_terms(
    base: f32,
    change: f32,
    spreads: &[f32; SPREADS],
    highs: &[f32; HIGHS],
    typical: f32,
) -> [f32; SIZE_TERMS] {
    let mut terms = [0.0; SIZE_TERMS];
    terms[..SPREADS].copy_from_slice(spreads);
    let level = (base + change).max(0.0);
    let further =
        [highs[0] - level, highs[HIGHS - 1] - level, level * LEVEL_SHRINK, change, -change, typical * LEVEL_SHRINK];
    terms[SPREADS..].copy_from_slice(&further.map(|term| term.max(0.0)));
    terms
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bands_cover_every_lead_once() {
        assert_eq!(bands(15).collect::<Vec<_>>(), [0..1, 1..2, 2..4, 4..8, 8..15]);
        assert!(bands(120).flatten().eq(0..120));
    }
}
