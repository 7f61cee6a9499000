//! The cheapest whole numbers of replicas that meet a requirement.
//!
//! Filling pools in order of cost per request is wrong at the margin: the last half replica of demand may be cheaper
//! on a small GPU that is dearer per request. So this is a branch and bound, whose first leaf is that greedy fill.

/// Capacities that differ by less than this are equal.
pub(super) const ROUNDING: f64 = 1e-9;
/// Past this the best mix so far stands. Only large fleets over many unlike pools get there.
const MOST_NODES: u32 = 400;

/// What a pool sells.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Offer {
    /// Of one replica, above zero.
    pub capacity: f64,
    /// Of one replica.
    pub cost: f64,
    pub limit: u32,
    pub spot: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Requirement {
    pub capacity: f64,
    /// The capacity that must not be spot.
    pub firm: f64,
    /// The most of the capacity bought that may be spot.
    pub spot_share: f64,
    pub max_replicas: u32,
}

/// Replicas for each offer. Where the requirement cannot be met, as much of it as can be.
pub fn cheapest_mix(offers: &[Offer], wanted: &Requirement) -> Vec<u32> {
    let capacity = wanted.capacity.min(most_capacity(offers, wanted.max_replicas));
    let mut search = Search::new(offers, &Requirement { capacity, firm: wanted.firm.min(capacity), ..*wanted });
    search.branch(0, Bought::default());
    search.best.take().unwrap_or_else(|| search.firm_first(wanted))
}

fn most_capacity(offers: &[Offer], mut replicas: u32) -> f64 {
    let mut fastest_first = offers.to_vec();
    fastest_first.sort_by(|a, b| b.capacity.total_cmp(&a.capacity));
    let take = |offer: &Offer| {
        let count = offer.limit.min(replicas);
        replicas -= count;
        f64::from(count) * offer.capacity
    };
    fastest_first.iter().map(take).sum()
}

pub(super) fn cheapest_first(offers: &[Offer]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..offers.len()).collect();
    order.sort_by(|a, b| (offers[*a].cost / offers[*a].capacity).total_cmp(&(offers[*b].cost / offers[*b].capacity)));
    order
}

pub(super) fn capacity(offers: &[Offer], counts: &[u32]) -> f64 {
    offers.iter().zip(counts).map(|(offer, count)| offer.capacity * f64::from(*count)).sum()
}

/// The replicas that `capacity` takes, rounded up.
pub(super) fn replicas_for(capacity: f64, each: f64) -> u32 {
    (capacity / each - ROUNDING).ceil() as u32
}

#[derive(Clone, Copy, Default)]
struct Bought {
    firm: f64,
    spot: f64,
    cost: f64,
    replicas: u32,
}

impl Bought {
    fn and(mut self, offer: &Offer, count: u32) -> Self {
        *(if offer.spot { &mut self.spot } else { &mut self.firm }) += offer.capacity * f64::from(count);
        Self { cost: self.cost + offer.cost * f64::from(count), replicas: self.replicas + count, ..self }
    }
}

struct Search {
    /// Cheapest per request first, each with its place in the caller's list.
    ranked: Vec<(usize, Offer)>,
    firm_per_spot: f64,
    max_replicas: u32,
    capacity: f64,
    firm: f64,
    counts: Vec<u32>,
    nodes: u32,
    best: Option<Vec<u32>>,
    best_cost: f64,
}

impl Search {
    fn new(offers: &[Offer], wanted: &Requirement) -> Self {
        let mut ranked: Vec<_> = offers.iter().copied().enumerate().collect();
        ranked.sort_by(|(_, a), (_, b)| (a.cost / a.capacity).total_cmp(&(b.cost / b.capacity)));
        let first = offers.first().map(|offer| offer.capacity);
        let unit = first.filter(|first| offers.iter().all(|offer| (offer.capacity - first).abs() < ROUNDING));
        // Where all replicas are alike, rounding up changes no answer and makes the bound exact.
        let whole = |capacity| unit.map_or(capacity, |unit| f64::from(replicas_for(capacity, unit)) * unit);
        let capacity = whole(wanted.capacity);
        Self {
            ranked,
            firm_per_spot: (1.0 - wanted.spot_share) / wanted.spot_share.max(ROUNDING),
            max_replicas: wanted.max_replicas,
            capacity,
            firm: whole(wanted.firm.max(capacity * (1.0 - wanted.spot_share))),
            counts: vec![0; offers.len()],
            nodes: 0,
            best: None,
            best_cost: f64::INFINITY,
        }
    }

    /// What is still to buy: of firm capacity, and in all.
    fn missing(&self, bought: Bought) -> (f64, f64) {
        let firm = (self.firm.max(bought.spot * self.firm_per_spot) - bought.firm).max(0.0);
        (firm, firm.max(self.capacity - bought.firm - bought.spot))
    }

    /// The cost of finishing from this rank on, if replicas could be split.
    fn least_cost(&self, rank: usize, bought: Bought) -> f64 {
        let (mut firm, all) = self.missing(bought);
        let (mut any, mut cost) = (all - firm, bought.cost);
        for (_, offer) in &self.ranked[rank..] {
            let stock = offer.capacity * f64::from(offer.limit);
            let as_firm = if offer.spot { 0.0 } else { stock.min(firm) };
            let as_any = (stock - as_firm).min(any);
            (firm, any) = (firm - as_firm, any - as_any);
            cost += (as_firm + as_any) * offer.cost / offer.capacity;
        }
        if firm + any > ROUNDING { f64::INFINITY } else { cost }
    }

    fn branch(&mut self, rank: usize, bought: Bought) {
        let (missing_firm, missing) = self.missing(bought);
        if missing <= ROUNDING {
            (self.best, self.best_cost) = (Some(self.counts.clone()), bought.cost);
            return;
        }
        let Some(&(index, offer)) = self.ranked.get(rank) else { return };
        let useful = replicas_for(if offer.spot { missing - missing_firm } else { missing }, offer.capacity);
        let slots = self.max_replicas - bought.replicas;
        let fastest_left = self.ranked[rank + 1..].iter().map(|(_, it)| it.capacity).fold(0.0, f64::max);
        let mut most = useful.min(offer.limit).min(slots);
        if fastest_left > offer.capacity {
            // Each slow replica takes a slot that a faster one may need.
            let headroom = f64::from(slots) * fastest_left - missing;
            most = most.min((headroom / (fastest_left - offer.capacity) + ROUNDING) as u32);
        }
        let mut previous = None;
        for count in (0..=most).rev() {
            self.nodes += 1;
            let next = bought.and(&offer, count);
            let bound = self.least_cost(rank + 1, next);
            if bound < self.best_cost - ROUNDING {
                self.counts[index] = count;
                self.branch(rank + 1, next);
            } else if previous.is_some_and(|previous| bound >= previous) {
                // The bound is convex in the count, so it only rises from here.
                break;
            }
            if self.nodes > MOST_NODES {
                break;
            }
            previous = Some(bound);
        }
        self.counts[index] = 0;
    }

    /// For when the firm pools cannot hold their part: all that they have, and spot up to its share of what is wanted.
    fn firm_first(&self, wanted: &Requirement) -> Vec<u32> {
        let (mut counts, mut bought) = (vec![0; self.ranked.len()], Bought::default());
        for spot in [false, true] {
            for &(index, offer) in self.ranked.iter().filter(|(_, offer)| offer.spot == spot) {
                let mut count = replicas_for(wanted.capacity - bought.firm - bought.spot, offer.capacity);
                if spot && wanted.spot_share < 1.0 {
                    let allowed = wanted.capacity * wanted.spot_share - bought.spot;
                    count = count.min((allowed / offer.capacity + ROUNDING) as u32);
                }
                counts[index] = count.min(offer.limit).min(wanted.max_replicas - bought.replicas);
                bought = bought.and(&offer, counts[index]);
            }
        }
        counts
    }
}
