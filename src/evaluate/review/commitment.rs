//! The cheapest number of nodes to reserve, for one type of GPU.

use std::ops::Range;

/// How long each level of usage lasted. Levels are in nodes, and rise.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LoadCurve {
    levels: Vec<Level>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Level {
    nodes: f64,
    hours: f64,
}

/// Prices are for one node for an hour.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Terms {
    pub on_demand: f64,
    /// Of nodes that are added.
    pub reserved: f64,
    pub spot: f64,
    /// The most of the usage at any moment that may run on spot.
    pub spot_share: f64,
    pub existing_nodes: u32,
    pub existing_price: f64,
}

impl LoadCurve {
    /// One value for each step observed, in GPUs.
    pub fn new(gpus: impl Iterator<Item = f64>, gpus_per_node: u32, step_hours: f64) -> Self {
        let mut gpus: Vec<f64> = gpus.collect();
        gpus.sort_unstable_by(f64::total_cmp);
        let runs = gpus.chunk_by(|a, b| a.total_cmp(b).is_eq());
        Self::of_rising_levels(runs.map(|run| (run[0], run.len() as f64 * step_hours)), gpus_per_node)
    }

    /// Levels in GPUs, with their hours. A node of several GPUs is rented whole. A part of a single GPU is the mean of
    /// whole ones over a step.
    pub(super) fn of_rising_levels(gpus: impl Iterator<Item = (f64, f64)>, gpus_per_node: u32) -> Self {
        let mut levels: Vec<Level> = Vec::new();
        for (gpus, hours) in gpus {
            let nodes = if gpus_per_node > 1 { whole(gpus / f64::from(gpus_per_node)) } else { gpus };
            match levels.last_mut() {
                Some(last) if last.nodes.total_cmp(&nodes).is_eq() => last.hours += hours,
                _ => levels.push(Level { nodes, hours }),
            }
        }
        Self { levels }
    }

    pub fn hours(&self) -> f64 {
        self.sum(|_| 1.0)
    }

    pub fn peak(&self) -> f64 {
        self.levels.last().map_or(0.0, |level| level.nodes)
    }

    /// The least level that usage stays at or under for this share of the time.
    pub fn quantile(&self, share: f64) -> f64 {
        let mut left = self.hours() * (share - 1e-9);
        let reached = self.levels.iter().find(|level| {
            left -= level.hours;
            left <= 0.0
        });
        reached.map_or(self.peak(), |level| level.nodes)
    }

    /// The share of the time in which this many nodes are enough.
    pub fn covered_by(&self, reserved: u32) -> f64 {
        self.sum(|nodes| f64::from(nodes <= f64::from(reserved))) / self.hours()
    }

    pub fn all_on_demand(&self, terms: &Terms) -> f64 {
        self.sum(|nodes| nodes * terms.on_demand)
    }

    /// With `reserved` nodes in all, no fewer than exist already.
    pub fn cost(&self, reserved: u32, terms: &Terms) -> f64 {
        let added = f64::from(reserved - terms.existing_nodes) * terms.reserved;
        (f64::from(terms.existing_nodes) * terms.existing_price + added) * self.hours() + self.rented(reserved, terms)
    }

    /// The fewest nodes that cost the least.
    pub fn cheapest(&self, terms: &Terms) -> u32 {
        let choices = terms.existing_nodes..self.peak().ceil() as u32;
        fewest_that_pay(choices, terms.reserved * self.hours(), |nodes| self.rented(nodes, terms))
    }

    /// The node-hours that run on this many reserved nodes.
    pub(super) fn used_of(&self, reserved: u32) -> f64 {
        self.sum(|nodes| nodes.min(f64::from(reserved)))
    }

    /// For the nodes from the existing ones up to `reserved`: how busy they would be, and how busy they must be for
    /// the rent that they replace to equal their price.
    pub fn utilization_and_break_even(&self, reserved: u32, terms: &Terms) -> (f64, f64) {
        let (existing, added) = (terms.existing_nodes, f64::from(reserved - terms.existing_nodes));
        let used = self.sum(|nodes| (nodes - f64::from(existing)).clamp(0.0, added));
        let rent = if used > 0.0 {
            (self.rented(existing, terms) - self.rented(reserved, terms)) / used
        } else {
            terms.on_demand
        };
        (used / (added * self.hours()), terms.reserved / rent)
    }

    /// What runs above the reservation goes to spot as far as it may, unless spot is the dearer.
    pub(super) fn rented(&self, reserved: u32, terms: &Terms) -> f64 {
        let spot_saving = (terms.on_demand - terms.spot).max(0.0);
        let above = self.sum(|nodes| (nodes - f64::from(reserved)).max(0.0));
        above * terms.on_demand - self.on_spot(reserved, terms.spot_share) * spot_saving
    }

    /// In node-hours. A node is on spot whole or not at all.
    pub(super) fn on_spot(&self, reserved: u32, spot_share: f64) -> f64 {
        self.sum(|nodes| (nodes - f64::from(reserved)).clamp(0.0, (whole(nodes) * spot_share + 1e-9).floor()))
    }

    fn sum(&self, per_hour: impl Fn(f64) -> f64) -> f64 {
        self.levels.iter().map(|level| per_hour(level.nodes) * level.hours).sum::<f64>() + 0.0
    }
}

/// Rounds up. Sums of single-precision levels land a hair above the whole number that they stand for.
fn whole(nodes: f64) -> f64 {
    (nodes - 1e-4).ceil().abs()
}

/// Each further node replaces no more rent than the one before, so the first that does not pay its price ends it.
pub(super) fn fewest_that_pay(choices: Range<u32>, price: f64, rent: impl Fn(u32) -> f64) -> u32 {
    let pays = |node: u32| rent(node) - rent(node + 1) > price * (1.0 + 1e-9);
    let Range { start: mut low, end: mut high } = choices;
    while low < high {
        let middle = low.midpoint(high);
        (low, high) = if pays(middle) { (middle + 1, high) } else { (low, middle) };
    }
    low
}
