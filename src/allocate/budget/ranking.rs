//! Who is entitled to what: the claims, from the strongest to the weakest.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap},
};

use super::{
    Member, Parts,
    knapsack::{self, Choice},
    ladder::{Ladder, Stretch},
    parts,
};

/// How far up its ladder each member gets. `members` are in order of falling priority.
pub(super) fn entitlements(budget: Parts, members: &[&Member], ladders: &[Ladder]) -> Vec<usize> {
    let mut sharing = Sharing { ladders, heights: vec![0; ladders.len()], left: budget };
    let everyone: Vec<usize> = (0..members.len()).collect();
    let priorities = || everyone.chunk_by(|a, b| members[*a].priority == members[*b].priority);

    let mut guarantees = BTreeMap::<usize, (Parts, Vec<usize>)>::new();
    for (index, member) in members.iter().enumerate() {
        if let Some(guarantee) = member.guarantee {
            guarantees.entry(guarantee.entry).or_insert((parts(guarantee.gpus), Vec::new())).1.push(index);
        }
    }
    for (guaranteed, holders) in guarantees.values() {
        sharing.evenly(holders, Stretch::WantedSoon, *guaranteed);
    }
    for stretch in [Stretch::FirstReplica, Stretch::Unseen] {
        priorities().for_each(|peers| sharing.evenly(peers, stretch, Parts::MAX));
    }
    for peers in priorities() {
        sharing.evenly(peers, Stretch::Floor, Parts::MAX);
        sharing.by_late_requests(peers);
        // A replica too few to end an overload still serves requests, if late.
        sharing.evenly(peers, Stretch::WantedSoon, Parts::MAX);
    }
    priorities().for_each(|peers| sharing.evenly(peers, Stretch::Unusable, Parts::MAX));
    sharing.heights
}

struct Sharing<'a> {
    ladders: &'a [Ladder],
    heights: Vec<usize>,
    left: Parts,
}

impl Sharing<'_> {
    /// Spends up to `most` on the rungs up to the end of `stretch`. Whoever has the least goes next, and of equals one
    /// whose replica is there already.
    fn evenly(&mut self, peers: &[usize], stretch: Stretch, most: Parts) {
        let ladders = self.ladders;
        let turn = |member: usize, height: usize| {
            let ladder = &ladders[member];
            let next = ladder.rungs[..ladder.end_of(stretch)].get(height)?;
            Some(Reverse((ladder.parts_up_to(height), next.is_new, member)))
        };
        let mut turns: BinaryHeap<_> = peers.iter().filter_map(|&member| turn(member, self.heights[member])).collect();
        let mut to_spend = most.min(self.left);
        while let Some(Reverse((has, _, member))) = turns.pop() {
            let price = ladders[member].parts_up_to(self.heights[member] + 1) - has;
            if price <= to_spend {
                to_spend -= price;
                self.left -= price;
                self.heights[member] += 1;
                turns.extend(turn(member, self.heights[member]));
            }
        }
    }

    fn by_late_requests(&mut self, peers: &[usize]) {
        let choices_of = |&member: &usize| {
            let (ladder, from) = (&self.ladders[member], self.heights[member]);
            let choice = |height: usize| Choice {
                parts: ladder.parts_up_to(height) - ladder.parts_up_to(from),
                value: ladder.spared_up_to(height) - ladder.spared_up_to(from),
            };
            let heights = from..=ladder.end_of(Stretch::WantedSoon).max(from);
            heights.map(choice).take_while(|choice| choice.parts <= self.left).collect()
        };
        let menus: Vec<Vec<Choice>> = peers.iter().map(choices_of).collect();
        for ((&member, menu), chosen) in peers.iter().zip(&menus).zip(knapsack::best_choices(&menus, self.left)) {
            self.heights[member] += chosen;
            self.left -= menu[chosen].parts;
        }
    }
}
