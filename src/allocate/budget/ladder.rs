//! A member's wants as whole replicas, in the order in which it would take them.

use super::{Member, Parts, parts};
use crate::{allocate::PoolProposal, tuning};

/// One replica. The first rung has one of each role, since any fewer would serve nothing.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rung {
    /// The first two are totals, from the ground up to this rung.
    pub parts: Parts,
    pub spared_requests: f64,
    /// It would have to start.
    pub is_new: bool,
    replicas: usize,
}

/// The stretches of a ladder, in order. Each ends where a member's claim gets weaker.
#[derive(Clone, Copy, Debug)]
pub(super) enum Stretch {
    FirstReplica,
    /// What a role without readings has.
    Unseen,
    Floor,
    Wanted,
    WantedSoon,
    /// Replicas beyond those that the member has been able to start.
    Unusable,
}

const STRETCHES: usize = Stretch::Unusable as usize + 1;

#[derive(Clone, Debug, Default)]
pub(super) struct Ladder {
    pub rungs: Vec<Rung>,
    /// The workload of each replica in turn.
    replicas: Vec<usize>,
    ends: [usize; STRETCHES],
}

impl Ladder {
    /// It stops where it alone would pass `budget`.
    pub fn of(member: &Member, budget: Parts) -> Self {
        let mut climb = Climb::new(member);
        if !member.is_steered() {
            return climb.ladder;
        }
        let before = climb.late_requests();
        for role in 0..member.roles.len() {
            if let Some(workload) = climb.next_of_role(role, Stretch::FirstReplica) {
                climb.add(workload);
            }
        }
        if !climb.ladder.replicas.is_empty() {
            climb.close_rung(before);
        }
        climb.ladder.ends[Stretch::FirstReplica as usize] = climb.ladder.rungs.len();
        for stretch in [Stretch::Unseen, Stretch::Floor, Stretch::Wanted, Stretch::WantedSoon, Stretch::Unusable] {
            while let Some(workload) = climb.next(stretch).filter(|_| climb.parts <= budget) {
                let before = climb.late_requests();
                climb.add(workload);
                climb.close_rung(before);
            }
            climb.ladder.ends[stretch as usize] = climb.ladder.rungs.len();
        }
        climb.ladder
    }

    /// The height at which `stretch` ends. A height is a number of rungs.
    pub fn end_of(&self, stretch: Stretch) -> usize {
        self.ends[stretch as usize]
    }

    pub fn parts_up_to(&self, height: usize) -> Parts {
        self.rungs[..height].last().map_or(0, |rung| rung.parts)
    }

    pub fn spared_up_to(&self, height: usize) -> f64 {
        self.rungs[..height].last().map_or(0.0, |rung| rung.spared_requests)
    }

    /// The workload of each replica up to this height.
    pub fn replicas_up_to(&self, height: usize) -> &[usize] {
        &self.replicas[..self.rungs[..height].last().map_or(0, |rung| rung.replicas)]
    }
}

/// A ladder while it is built.
struct Climb<'a> {
    member: &'a Member<'a>,
    ladder: Ladder,
    /// For each workload.
    counts: Vec<u32>,
    /// For each role, its pools outside the budget included.
    fleets: Vec<Fleet>,
    parts: Parts,
    /// The longest start-up of the replicas on the open rung, if any has to start.
    startup_seconds: Option<f64>,
}

#[derive(Clone, Copy, Default)]
struct Fleet {
    replicas: u32,
    units: f64,
}

impl<'a> Climb<'a> {
    fn new(member: &'a Member<'a>) -> Self {
        let mut fleets = vec![Fleet::default(); member.roles.len()];
        for (role, proposal) in member.roles.iter().enumerate() {
            for (pool, outside) in proposal.pools.iter().enumerate() {
                if !member.workloads.iter().any(|workload| (workload.role, workload.pool) == (role, pool)) {
                    fleets[role].replicas += outside.wanted;
                    fleets[role].units += f64::from(outside.wanted) * outside.units_per_replica;
                }
            }
        }
        let counts = vec![0; member.workloads.len()];
        Self { member, ladder: Ladder::default(), counts, fleets, parts: 0, startup_seconds: None }
    }

    /// The next replica goes to the role that holds the others up.
    fn next(&self, stretch: Stretch) -> Option<usize> {
        let candidates = (0..self.fleets.len()).filter_map(|role| Some((role, self.next_of_role(role, stretch)?)));
        candidates.max_by(|a, b| self.shortness(a.0).total_cmp(&self.shortness(b.0))).map(|(_, workload)| workload)
    }

    /// An overloaded role is all late at any size, so there the load on each unit tells roles apart.
    fn shortness(&self, role: usize) -> f64 {
        let (proposal, units) = (&self.member.roles[role], self.fleets[role].units);
        if units < proposal.load { proposal.load / units } else { proposal.late_shares.at(units) }
    }

    /// Replicas that are there already come first, and then those that do the most with a GPU.
    fn next_of_role(&self, role: usize, stretch: Stretch) -> Option<usize> {
        let workloads = &self.member.workloads;
        let has_room =
            |index: &usize| workloads[*index].role == role && self.counts[*index] < self.most(*index, stretch);
        let rank = |index: usize| {
            let workload = &workloads[index];
            let units_per_gpu = self.member.proposal(workload).units_per_replica / workload.gpus_per_replica.0;
            (self.counts[index] < workload.granted, units_per_gpu)
        };
        (0..workloads.len()).filter(has_room).reduce(|best, index| if rank(index) > rank(best) { index } else { best })
    }

    /// The replicas that a workload may have within a stretch.
    fn most(&self, index: usize, stretch: Stretch) -> u32 {
        let workload = &self.member.workloads[index];
        let (role, fleet) = (&self.member.roles[workload.role], self.fleets[workload.role]);
        let &PoolProposal { wanted, wanted_soon, obtainable, .. } = self.member.proposal(workload);
        // One more is the only way to learn that it can start again.
        let usable = obtainable.map_or(u32::MAX, |obtainable| obtainable + 1);
        match stretch {
            Stretch::FirstReplica if fleet.replicas == 0 && !role.may_be_empty => wanted,
            Stretch::Unseen if role.is_blind => wanted.min(workload.granted).min(usable),
            Stretch::Floor if fleet.replicas < role.floor => wanted.min(usable),
            Stretch::FirstReplica | Stretch::Unseen | Stretch::Floor => 0,
            Stretch::Wanted => wanted.min(usable),
            Stretch::WantedSoon => wanted_soon.min(usable),
            Stretch::Unusable => wanted,
        }
    }

    fn add(&mut self, index: usize) {
        let workload = &self.member.workloads[index];
        self.counts[index] += 1;
        self.fleets[workload.role].replicas += 1;
        self.fleets[workload.role].units += self.member.proposal(workload).units_per_replica;
        self.parts += parts(workload.gpus_per_replica);
        self.ladder.replicas.push(index);
        if self.counts[index] > workload.granted {
            let startup = self.member.roles[workload.role].startup.as_secs_f64();
            self.startup_seconds = Some(startup.max(self.startup_seconds.unwrap_or(0.0)));
        }
    }

    /// Over a tenure. A request is late if any role makes it so.
    fn late_requests(&self) -> f64 {
        let roles = self.member.roles.iter().zip(&self.fleets);
        let on_time: f64 = roles.map(|(role, fleet)| 1.0 - role.late_shares.at(fleet.units)).product();
        self.member.roles[0].requests.0 * tuning::TENURE * (1.0 - on_time)
    }

    /// A new replica serves only once it has started, and must spare a whole request more to be worth that.
    fn close_rung(&mut self, late_before: f64) {
        let (spared, startup) = (late_before - self.late_requests(), self.startup_seconds.take());
        let worth = startup.map_or(spared + 1.0, |seconds| spared * tuning::TENURE / (tuning::TENURE + seconds));
        let below = self.ladder.spared_up_to(self.ladder.rungs.len());
        self.ladder.rungs.push(Rung {
            parts: self.parts,
            spared_requests: below + worth,
            is_new: startup.is_some(),
            replicas: self.ladder.replicas.len(),
        });
    }
}
