//! What a number of nodes would cost over the months to come, as use moves and commitments end.

use std::{ops::Range, rc::Rc};

use super::{
    Efficiency, LoadCurve, Terms,
    commitment::fewest_that_pay,
    outlook::{DAYS_A_MONTH, Outlook},
};

/// Nodes that are committed already, until a day to come.
#[derive(Clone, Copy, Debug)]
pub(super) struct Held {
    pub nodes: u32,
    /// Infinite where it is not known.
    pub until: f64,
}

pub(super) fn nodes_held(held: &[Held], day: f64) -> u32 {
    held.iter().filter(|it| it.until > day).map(|it| it.nodes).sum()
}

/// Days in which nothing changes.
struct Period {
    days: Range<f64>,
    hour: Rc<LoadCurve>,
    existing_nodes: u32,
}

pub(super) struct Future(Vec<Period>);

impl Future {
    /// `factor` gives each day's use against today's. It is read once a month.
    pub fn new(outlook: &Outlook, factor: impl Fn(f64) -> f64, held: &[Held], gpus_per_node: u32, days: f64) -> Self {
        let months = (0..).map(|month| f64::from(month) * DAYS_A_MONTH).take_while(|day| *day < days);
        let ends = held.iter().map(|it| it.until).filter(|day| (0.0..days).contains(day));
        let mut edges: Vec<f64> = months.chain(ends).chain([days]).collect();
        edges.sort_by(f64::total_cmp);
        edges.dedup();
        let mut last: Option<(f64, Rc<LoadCurve>)> = None;
        let period = |edges: &[f64]| {
            let middle = edges[0].midpoint(edges[1]);
            let factor = factor(middle);
            last.take_if(|(known, _)| known.total_cmp(&factor).is_ne());
            let (_, hour) = last.get_or_insert_with(|| (factor, Rc::new(outlook.hour(factor, gpus_per_node))));
            Period { days: edges[0]..edges[1], hour: Rc::clone(hour), existing_nodes: nodes_held(held, middle) }
        };
        Self(edges.windows(2).map(period).collect())
    }

    /// Of everything, with `added` nodes beside those that exist.
    pub fn cost(&self, days: &Range<f64>, added: u32, terms: &Terms) -> f64 {
        self.sum(days, |hour, existing_nodes| hour.cost(existing_nodes + added, &Terms { existing_nodes, ..*terms }))
    }

    /// The fewest nodes to add that cost the least on these days.
    pub fn cheapest(&self, days: &Range<f64>, terms: &Terms) -> u32 {
        let peak = self.0.iter().map(|period| period.hour.peak()).fold(0.0, f64::max);
        let price = terms.reserved * self.sum(days, |_, _| 1.0);
        fewest_that_pay(0..peak.ceil() as u32, price, |added| self.rent(days, added, terms))
    }

    /// What is paid for nodes that are not reserved.
    pub fn rent(&self, days: &Range<f64>, added: u32, terms: &Terms) -> f64 {
        self.sum(days, |hour, existing| hour.rented(existing + added, terms))
    }

    pub fn efficiency(&self, days: &Range<f64>, added: u32, terms: &Terms, gpus_per_node: u32) -> Efficiency {
        let used = self.sum(days, |hour, _| hour.used_of(u32::MAX));
        let covered = self.sum(days, |hour, existing| hour.used_of(existing + added));
        let reserved = self.sum(days, |_, existing| f64::from(existing + added));
        let ratio = |above: f64, below: f64| (below > 0.0).then(|| above / below);
        Efficiency {
            coverage: ratio(covered, used),
            utilization: ratio(covered, reserved),
            effective_rate: ratio(self.cost(days, added, terms), used * f64::from(gpus_per_node)),
        }
    }

    fn sum(&self, days: &Range<f64>, per_hour: impl Fn(&LoadCurve, u32) -> f64) -> f64 {
        let hours = |period: &Period| 24.0 * (period.days.end.min(days.end) - period.days.start.max(days.start));
        let within = self.0.iter().filter(|period| hours(period) > 0.0);
        within.map(|period| hours(period) * per_hour(&period.hour, period.existing_nodes)).sum()
    }
}
