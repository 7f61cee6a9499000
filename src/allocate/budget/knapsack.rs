//! One choice from each menu, for the most value within a budget: the multiple-choice knapsack.
//!
//! Taking replicas one by one would not do, since those below a service's load spare nothing until the last is there.
//! So a greedy pass over each menu's upper hull finds the price of a GPU, and the menus that are nearest to choosing
//! otherwise at that price are then solved exactly (Pisinger's core, 1995).

use super::Parts;

/// With up to this many menus in doubt, the answer is the best there is.
const CORE: usize = 12;
/// Only menus of hundreds of equally good choices come near it.
const MOST_STATES: usize = 256;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Choice {
    pub parts: Parts,
    pub value: f64,
}

/// Each menu starts with a choice that costs nothing, and rises in cost.
pub(super) fn best_choices(menus: &[Vec<Choice>], budget: Parts) -> Vec<usize> {
    let (mut chosen, Some(price)) = greedy(menus, budget) else {
        return menus.iter().map(|menu| menu.len() - 1).collect();
    };
    let spent = |chosen: &[usize]| menus.iter().zip(chosen).map(|(menu, &index)| menu[index].parts).sum::<Parts>();
    let unspent = budget - spent(&chosen);

    // No better answer gives up more profit in all than the unspent GPUs are worth.
    let profit = |choice: Choice| choice.value - price * choice.parts as f64;
    let loss = |menu: usize, index: usize| profit(menus[menu][chosen[menu]]) - profit(menus[menu][index]);
    let slack = price * unspent as f64;
    let mut in_doubt: Vec<Doubt> = (0..menus.len())
        .filter_map(|menu| {
            let others = || (0..menus[menu].len()).filter(|&index| index != chosen[menu] && loss(menu, index) <= slack);
            let least_loss = others().map(|index| loss(menu, index)).reduce(f64::min)?;
            Some(Doubt { menu, least_loss, choices: std::iter::once(chosen[menu]).chain(others()).collect() })
        })
        .collect();
    in_doubt.sort_by(|a, b| a.least_loss.total_cmp(&b.least_loss));
    in_doubt.truncate(CORE);

    let room = unspent + in_doubt.iter().map(|doubt| menus[doubt.menu][chosen[doubt.menu]].parts).sum::<Parts>();
    for (doubt, index) in in_doubt.iter().zip(exactly(menus, &in_doubt, room, price)) {
        chosen[doubt.menu] = index;
    }
    chosen
}

struct Doubt {
    menu: usize,
    least_loss: f64,
    /// The greedy one first.
    choices: Vec<usize>,
}

/// Takes the hulls' steps by falling value for a part, until one does not fit. Returns that one's value for a part too.
fn greedy(menus: &[Vec<Choice>], mut budget: Parts) -> (Vec<usize>, Option<f64>) {
    let mut steps = Vec::new();
    for (menu, choices) in menus.iter().enumerate() {
        let corners = upper_hull(choices);
        steps.extend(corners.windows(2).map(|pair| (slope(choices[pair[0]], choices[pair[1]]), menu, pair[1])));
    }
    steps.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then((a.1, a.2).cmp(&(b.1, b.2))));
    let mut chosen = vec![0; menus.len()];
    for (price, menu, index) in steps {
        let Some(left) = budget.checked_sub(menus[menu][index].parts - menus[menu][chosen[menu]].parts) else {
            return (chosen, Some(price));
        };
        (budget, chosen[menu]) = (left, index);
    }
    (chosen, None)
}

fn slope(from: Choice, to: Choice) -> f64 {
    (to.value - from.value) / (to.parts - from.parts) as f64
}

fn upper_hull(choices: &[Choice]) -> Vec<usize> {
    let mut corners: Vec<usize> = Vec::new();
    for (index, &choice) in choices.iter().enumerate() {
        while let [.., before, last] = corners[..]
            && slope(choices[before], choices[last]) < slope(choices[last], choice)
        {
            corners.pop();
        }
        corners.push(index);
    }
    corners
}

/// A choice from each of the first few menus.
#[derive(Clone, Copy, Default)]
struct State {
    total: Choice,
    choices: [u32; CORE],
}

/// Carries forward every combination that no cheaper one beats.
fn exactly(menus: &[Vec<Choice>], in_doubt: &[Doubt], budget: Parts, price: f64) -> Vec<usize> {
    let mut states = vec![State::default()];
    for (place, doubt) in in_doubt.iter().enumerate() {
        let mut next = Vec::new();
        for &index in &doubt.choices {
            let Choice { parts, value } = menus[doubt.menu][index];
            for state in states.iter().filter(|state| state.total.parts + parts <= budget) {
                let mut state = *state;
                state.total = Choice { parts: state.total.parts + parts, value: state.total.value + value };
                state.choices[place] = index as u32;
                next.push(state);
            }
        }
        next.sort_by(|a, b| a.total.parts.cmp(&b.total.parts).then(b.total.value.total_cmp(&a.total.value)));
        next.dedup_by(|dearer, kept| dearer.total.value <= kept.total.value);
        if next.len() > MOST_STATES {
            // The cheapest stays, since only it is sure to leave room for the menus to come.
            let profit = |state: &State| state.total.value - price * state.total.parts as f64;
            next[1..].sort_by(|a, b| profit(b).total_cmp(&profit(a)));
            next.truncate(MOST_STATES);
        }
        states = next;
    }
    let best = states.into_iter().max_by(|a, b| a.total.value.total_cmp(&b.total.value)).unwrap_or_default();
    best.choices.map(|index| index as usize).to_vec()
}
