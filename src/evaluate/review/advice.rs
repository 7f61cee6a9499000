//! What to sign for one type of GPU: how many nodes, for which term, and what that is expected to cost.

use std::ops::Range;

use super::{
    Basis, Bridge, Case, Decision, LaterStep, Monthly, Offer, TermCase, Terms,
    fleet::GpuFleet,
    future::{Future, Held, nodes_held},
    outlook::{DAYS_A_MONTH, Outlook, Path},
};

/// A term is advised only with this share of it in history, unless it is the shortest on sale.
const HISTORY_FOR_A_TERM: f64 = 0.25;
const DAYS_BETWEEN_STEPS: f64 = 3.0 * DAYS_A_MONTH;
pub(super) const DEMAND_MOVES: [(&str, f64); 2] = [("demand falls 20%", 0.8), ("demand rises 20%", 1.2)];

pub(super) struct Adviser<'a> {
    pub fleet: &'a GpuFleet<'a>,
    pub outlook: Outlook,
    pub held: Vec<Held>,
    /// With no price for the nodes to add, which is an offer's.
    pub terms: Terms,
    /// The limit on spot under which as much runs there as really did.
    pub spot_share_today: f64,
}

pub(super) struct Purchase<'a> {
    pub offer: &'a Offer,
    pub terms: Terms,
    pub days: Range<f64>,
    pub add_nodes: u32,
    /// Days to come, and all the nodes to have added by each.
    later: Vec<(f64, u32)>,
    expected: Future,
}

impl Purchase<'_> {
    fn months(&self) -> f64 {
        self.days.end / DAYS_A_MONTH
    }

    fn saving_per_month(&self, future: &Future) -> f64 {
        (future.cost(&self.days, 0, &self.terms) - future.cost(&self.days, self.add_nodes, &self.terms)) / self.months()
    }

    fn owed(&self) -> f64 {
        f64::from(self.add_nodes) * self.terms.reserved * self.days.end * 24.0
    }

    /// When the rent that the nodes replace has covered all that is owed for them.
    fn payback_months(&self) -> Option<f64> {
        let rent = |day: f64, added| self.expected.rent(&(0.0..day), added, &self.terms);
        let is_paid = |day: f64| rent(day, 0) - rent(day, self.add_nodes) >= self.owed();
        (self.add_nodes > 0 && is_paid(self.days.end)).then(|| least(self.days.clone(), is_paid) / DAYS_A_MONTH)
    }
}

impl Adviser<'_> {
    /// The best purchase on these terms. A node is bought at the first step from which it pays, both until the next step
    /// and over its whole term.
    pub fn purchase<'a>(&self, offer: &'a Offer) -> Purchase<'a> {
        let terms = Terms { reserved: offer.price * f64::from(self.fleet.gpus_per_node()), ..self.terms };
        let term = self.fleet.months_of(offer) * DAYS_A_MONTH;
        let cautious = self.future(|day| self.outlook.factor(Path::Cautious, day), 2.0 * term);
        let quarters = (0..).map(|step| f64::from(step) * DAYS_BETWEEN_STEPS).take_while(|day| *day < term - 1e-6);
        let ends = self.held.iter().map(|it| it.until).filter(|day| *day > 0.0 && *day < term);
        let mut steps: Vec<f64> = quarters.chain(ends).chain([term]).collect();
        steps.sort_by(f64::total_cmp);
        steps.dedup();
        let mut added: Vec<(f64, u32)> = Vec::new();
        for step in steps.windows(2) {
            let (soon, whole) = (step[0]..step[1], step[0]..step[0] + term);
            let nodes = cautious.cheapest(&soon, &terms).min(cautious.cheapest(&whole, &terms));
            if added.last().is_none_or(|(_, before)| nodes > *before) {
                added.push((step[0], nodes));
            }
        }
        let (_, add_nodes) = added.remove(0);
        let expected = self.future(|day| self.outlook.factor(Path::Expected, day), term);
        Purchase { offer, terms, days: 0.0..term, add_nodes, later: added, expected }
    }

    /// The one that saves most among the terms that history supports.
    pub fn choose<'a, 'b>(&self, purchases: &'a [Purchase<'b>]) -> &'a Purchase<'b> {
        let by_length = |a: &&Purchase, b: &&Purchase| a.days.end.total_cmp(&b.days.end);
        // Where use has not moved, a long term is better than none at all. Its warning stays.
        let is_unmoved = matches!(self.outlook.basis, Basis::Steady | Basis::ShortHistory);
        let shortest_that_pays = purchases.iter().filter(|it| is_unmoved && it.add_nodes > 0).min_by(by_length);
        let shortest = shortest_that_pays.or(purchases.iter().min_by(by_length)).expect("one term at least");
        let allowed = purchases.iter().filter(|it| it.days.end <= shortest.days.end || self.is_supported(it));
        let merit = |it: &Purchase| (it.saving_per_month(&it.expected), -it.days.end, -it.terms.reserved);
        let best = allowed.max_by(|a, b| merit(a).partial_cmp(&merit(b)).unwrap_or(std::cmp::Ordering::Equal));
        best.unwrap_or(shortest)
    }

    fn is_supported(&self, purchase: &Purchase) -> bool {
        // In whole weeks, so that 13 of them are a quarter.
        (self.fleet.days_observed() / 7.0).ceil() * 7.0 + 1.0 >= HISTORY_FOR_A_TERM * purchase.days.end
    }

    /// `spent` is what the usage cost, and `repriced` what it would have at the review's prices. Both are for a month.
    pub fn decide(&self, chosen: &Purchase, all: &[Purchase], spent: f64, repriced: f64) -> Decision {
        let Purchase { days, terms, add_nodes, expected, .. } = chosen;
        let (grid, size) = (&self.fleet.grid, self.fleet.gpus_per_node());
        let today = self.as_today(terms);
        let later_steps = self.later_steps(chosen);
        let is_in_doubt = self.outlook.is_falling().then_some(DAYS_BETWEEN_STEPS);
        let reasons_to_look = [
            chosen.later.first().map(|(day, _)| *day),
            self.outlook.day_of_trust(self.fleet.days_observed()),
            is_in_doubt,
        ];
        let look_again = reasons_to_look.into_iter().flatten().fold(days.end, f64::min);
        let term_case = |it: &Purchase| TermCase {
            name: it.offer.name.clone(),
            term_months: it.months(),
            has_enough_history: self.is_supported(it),
            add_nodes: it.add_nodes,
            owed: it.owed().round(),
            monthly: self.monthly(it, &it.expected, &it.terms),
        };
        Decision {
            starts: grid.days_after_end(0.0),
            ends: grid.days_after_end(days.end),
            term_months: chosen.months(),
            is_term_assumed: chosen.offer.months.or(self.fleet.options.term_months).is_none(),
            has_enough_history: self.is_supported(chosen),
            owed: chosen.owed().round(),
            owed_up_front: (f64::from(add_nodes * size) * chosen.offer.up_front).round(),
            monthly: self.monthly(chosen, expected, terms),
            payback_months: chosen.payback_months(),
            break_even_fall: self.break_even_fall(chosen),
            look_again: grid.days_after_end(look_again),
            later_steps,
            existing: self.fleet.existing(),
            spot_percent_today: 100.0 * self.spot_share_today,
            as_today: expected.efficiency(days, 0, &today, size),
            as_advised: expected.efficiency(days, *add_nodes, terms, size),
            from_spend: self.bridge(chosen, spent, repriced),
            cases: self.cases(chosen),
            terms: all.iter().filter(|_| all.len() > 1).map(term_case).collect(),
            projection: self.outlook.projection(grid, days.end),
        }
    }

    fn future(&self, factor: impl Fn(f64) -> f64, days: f64) -> Future {
        Future::new(&self.outlook, factor, &self.held, self.fleet.gpus_per_node(), days)
    }

    fn moved(&self, purchase: &Purchase, by: f64) -> Future {
        self.future(|day| by * self.outlook.factor(Path::Expected, day), purchase.days.end)
    }

    fn as_today(&self, terms: &Terms) -> Terms {
        Terms { spot_share: self.spot_share_today, ..*terms }
    }

    fn monthly(&self, purchase: &Purchase, future: &Future, terms: &Terms) -> Monthly {
        let cost = |added, terms: &Terms| future.cost(&purchase.days, added, terms) / purchase.months();
        Monthly::new(cost(0, &self.as_today(terms)), cost(purchase.add_nodes, terms))
    }

    /// How far below the expected use the added nodes begin to lose money.
    fn break_even_fall(&self, purchase: &Purchase) -> Option<f64> {
        let loses = |fall: f64| purchase.saving_per_month(&self.moved(purchase, 1.0 - fall)) < 0.0;
        (purchase.add_nodes > 0 && loses(1.0)).then(|| least(0.0..1.0, loses))
    }

    fn later_steps(&self, purchase: &Purchase) -> Vec<LaterStep> {
        let mut before = purchase.add_nodes;
        let step = |&(day, nodes): &(f64, u32)| {
            let rest = day..purchase.days.end;
            let cost = |added| purchase.expected.cost(&rest, added, &purchase.terms);
            let step = LaterStep {
                at: self.fleet.grid.days_after_end(day),
                add_nodes: nodes - before,
                saving_per_month: ((cost(before) - cost(nodes)) * DAYS_A_MONTH / (rest.end - day)).round(),
            };
            before = nodes;
            step
        };
        purchase.later.iter().map(step).collect()
    }

    fn cases(&self, purchase: &Purchase) -> Vec<Case> {
        let case = |name: &str, monthly| Case { name: name.to_owned(), monthly };
        let moved = |(name, by)| case(name, self.monthly(purchase, &self.moved(purchase, by), &purchase.terms));
        let mut cases = Vec::from(DEMAND_MOVES.map(moved));
        if (self.outlook.factor(Path::Expected, purchase.days.end) - 1.0).abs() > 1e-9 {
            let unmoved = self.future(|_| 1.0, purchase.days.end);
            cases.push(case("demand stays as it is today", self.monthly(purchase, &unmoved, &purchase.terms)));
        }
        if purchase.terms.spot_share > 0.0 {
            let dry = Terms { spot: purchase.terms.on_demand, ..purchase.terms };
            cases.push(case("spot dries up", self.monthly(purchase, &purchase.expected, &dry)));
        }
        cases
    }

    fn bridge(&self, purchase: &Purchase, spent: f64, repriced: f64) -> Bridge {
        let Purchase { days, terms, expected, add_nodes, .. } = purchase;
        let today = self.as_today(terms);
        let renewed = [Held { nodes: nodes_held(&self.held, 0.0), until: f64::INFINITY }];
        let factor = |day| self.outlook.factor(Path::Expected, day);
        let if_renewed = Future::new(&self.outlook, factor, &renewed, self.fleet.gpus_per_node(), days.end);
        let cost = |future: &Future, added, terms| future.cost(days, added, terms) / purchase.months();
        Bridge::through([
            spent,
            repriced,
            cost(&if_renewed, 0, &today),
            cost(expected, 0, &today),
            cost(expected, 0, terms),
            cost(expected, *add_nodes, terms),
        ])
    }
}

/// The least value in a range from which on something holds, to a millionth of the range.
pub(super) fn least(mut range: Range<f64>, holds: impl Fn(f64) -> bool) -> f64 {
    for _ in 0..20 {
        let middle = range.start.midpoint(range.end);
        range = if holds(middle) { range.start..middle } else { middle..range.end };
    }
    range.end
}
