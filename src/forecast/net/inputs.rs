//! Lays out features for the network, in units of the local error size so that scale does not matter.

use crate::forecast::features::{ANCHORS, HIGHS, MISFITS, NOISE, Origin, Row, SPREADS, WINDOW};
use crate::forecast::quantiles::Roots;

const RAW_STEPS: usize = 12;
const CONTEXT: usize = 12;
pub const INPUTS: usize = ANCHORS + SPREADS + HIGHS + MISFITS + RAW_STEPS + CONTEXT;
/// The anchors, the regression's median, no demand at all, and two error sizes either way.
pub const CHOICES: usize = ANCHORS + 4;
/// The spreads, and further yardsticks for how far above the median demand could be.
pub const YARDSTICKS: usize = SPREADS + HIGHS + 8;
/// How many steps the LSTM reads.
pub const SEQUENCE: usize = 32;

/// Rows for the network, each field flat.
pub struct Batch {
    pub(super) inputs: Vec<f32>,
    /// What the median is a weighted mean of.
    pub(super) choices: Vec<f32>,
    /// What the distances between quantiles are weighted sums of.
    pub(super) yardsticks: Vec<f32>,
    /// One for each origin, if the network has an LSTM to read them.
    pub(super) sequences: Option<Vec<f32>>,
    pub(super) units: Vec<Unit>,
}

/// The network's zero and its one, as roots of demand.
#[derive(Clone, Copy)]
pub struct Unit {
    pub zero: f32,
    pub size: f32,
}

/// Adds the rows of one origin to a batch.
pub struct OriginRows<'a> {
    batch: &'a mut Batch,
    origin: &'a Origin<'a>,
    typical: f32,
    peak: f32,
    idle_share: f32,
}

impl Batch {
    pub(super) fn with_capacity(rows: usize, with_sequences: bool) -> Self {
        Self {
            inputs: Vec::with_capacity(rows * INPUTS),
            choices: Vec::with_capacity(rows * CHOICES),
            yardsticks: Vec::with_capacity(rows * YARDSTICKS),
            sequences: with_sequences.then(Vec::new),
            units: Vec::with_capacity(rows),
        }
    }

    /// Every origin of a batch must be given as many rows as the others.
    pub fn at_origin<'a>(&'a mut self, origin: &'a Origin<'a>, typical: f32) -> OriginRows<'a> {
        let window = origin.window();
        if let Some(sequences) = &mut self.sequences {
            let size = origin.row(0).spreads[NOISE] + floor(origin.base(), typical);
            sequences.extend(window[WINDOW - SEQUENCE..].iter().map(|root| squash((root - origin.base()) / size)));
        }
        let peak = window.iter().copied().fold(0.0, f32::max);
        let idle_share = window.iter().filter(|&&root| root == 0.0).count() as f32 / WINDOW as f32;
        OriginRows { batch: self, origin, typical, peak, idle_share }
    }

    pub(super) fn len(&self) -> usize {
        self.units.len()
    }

    /// Copies the given rows, from a batch with one row for each origin.
    pub(super) fn select(&self, rows: &[usize]) -> Self {
        let gather = |values: &[f32]| {
            let width = values.len() / self.len();
            let mut gathered = Vec::with_capacity(rows.len() * width);
            for row in rows {
                gathered.extend_from_slice(&values[row * width..][..width]);
            }
            gathered
        };
        Self {
            inputs: gather(&self.inputs),
            choices: gather(&self.choices),
            yardsticks: gather(&self.yardsticks),
            sequences: self.sequences.as_deref().map(gather),
            units: rows.iter().map(|&row| self.units[row]).collect(),
        }
    }
}

impl OriginRows<'_> {
    pub fn push(&mut self, row: &Row, lead: usize, regression: Roots) {
        let (origin, batch) = (self.origin, &mut *self.batch);
        let (base, zero, level) = (origin.base(), regression[0], regression[0].max(0.0));
        let widths: [f32; 3] = std::array::from_fn(|at| (regression[at + 1] - regression[at]).max(0.0));
        let size = 0.4 * widths[0] + 0.3 * row.spreads[NOISE] + floor(base, self.typical);
        let per_size = size.recip();
        batch.units.push(Unit { zero, size });

        let first_choice = batch.choices.len();
        batch.choices.extend(row.anchors.iter().map(|anchor| ((base + anchor).max(0.0) - zero) * per_size));
        batch.inputs.extend(batch.choices[first_choice..].iter().copied().map(squash));
        batch.choices.extend([0.0, -zero * per_size, -2.0, 2.0]);

        let above = |root: f32| (root - zero).max(0.0);
        let highs = row.highs.map(above);
        let window = origin.window();
        let further: [f32; YARDSTICKS - SPREADS - HIGHS] = [
            widths[0],
            widths[1],
            widths[2],
            size,
            0.1 * level,
            0.3 * above(self.peak),
            above(window[WINDOW - 1]),
            above(base),
        ];
        batch.yardsticks.extend(row.spreads.iter().map(|it| it * per_size));
        batch.yardsticks.extend(further.map(|it| it * per_size));
        batch.yardsticks.extend(highs.map(|it| it * per_size));

        let magnitude = |value: f32| if value.is_nan() { -1.5 } else { (value * per_size).sqrt().sqrt() * 2.0 - 2.0 };
        let recent: [f32; RAW_STEPS] = std::array::from_fn(|back| window[WINDOW - 1 - back]);
        let context: [f32; CONTEXT] = [
            squash((base - zero) * per_size),
            magnitude(widths[0]),
            magnitude(widths[1] + widths[2]),
            0.5 * magnitude(level),
            0.5 * magnitude(self.typical),
            magnitude(above(self.peak)),
            2.0 * self.idle_share,
            2.0 / (lead + 1) as f32,
            (lead as f32).sqrt().sqrt() - 1.5,
            (origin.step_minutes().clamp(1.0, 60.0)).sqrt().sqrt() * 2.0 - 2.5,
            (origin.history_days().min(9.0)).sqrt() - 2.0,
            f32::from(origin.blind_for() > 0.0),
        ];
        batch.inputs.extend(row.spreads.iter().copied().map(magnitude));
        batch.inputs.extend(highs.map(magnitude));
        batch.inputs.extend(origin.misfits.iter().copied().map(magnitude));
        batch.inputs.extend(recent.map(|root| squash((root - zero) * per_size)));
        batch.inputs.extend(context);
    }
}

/// Keeps the unit away from zero when demand is perfectly steady.
fn floor(base: f32, typical: f32) -> f32 {
    0.002 * base + 0.005 * typical + 1e-9
}

/// Nearly unchanged up to 1, and never beyond 6.
fn squash(value: f32) -> f32 {
    value / (1.0 + value.abs() / 6.0)
}
