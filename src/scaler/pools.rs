//! Several pools as the planner sees them, one fleet of standard replicas, and its plan shared out again.

use jiff::Timestamp;

use super::{
    Observation, PoolDecision, PoolObservation, QueueTerm, Reason, ReplicaEstimate, Shortage, Source, pool::Pool,
};
use crate::{
    allocate::{Allocator, Need, PoolAllocation, PoolFacts},
    plan::Traffic,
    spec::{self, CapacityType, MOST_REPLICAS, Mode, Settings, SpotLimits},
};

/// Measurements of one GPU type differ by this much, which must not move replicas.
const SAME_SPEED: f64 = 0.1;
const INTERACTIVE_MEMORY_SECONDS: f64 = 900.0;
/// Replicas that are fuller than this queue, and a backlog has this long to clear.
const FULLEST: f64 = 0.95;
const BACKLOG_SECONDS: f64 = 60.0;

/// The standard replicas that the present traffic cannot do without. Zero while that is unknown.
pub fn live_load(queue: Option<QueueTerm>, standard: &ReplicaEstimate) -> f64 {
    let Some(queue) = queue else { return 0.0 };
    let work = queue.arrivals_per_second.map(|rate| rate + queue.waiting.unwrap_or(0.0) / BACKLOG_SECONDS);
    work.zip(standard.max_requests_per_second).map_or(queue.replicas.into(), |(work, each)| work / each.value / FULLEST)
}

#[derive(Clone, Debug, Default)]
pub(super) struct Pools {
    pub allocator: Allocator,
    members: Vec<Member>,
    /// Recent requests: the interactive ones, and all.
    traffic: (f64, f64),
    short: bool,
    /// The fleet is told as a whole, as `replay` tells it, so no transition can be followed.
    unsplit: bool,
}

#[derive(Clone, Debug, Default)]
struct Member {
    name: String,
    meter: Pool,
    seen: PoolObservation,
    asked: Option<u32>,
}

/// What the planner decided, in standard replicas.
pub(super) struct Planned<'a> {
    pub at: Timestamp,
    pub replicas: u32,
    pub reason: &'a Reason,
    pub queue: Option<QueueTerm>,
    pub standard: ReplicaEstimate,
}

impl Pools {
    /// What this process would have asked for as a standby was never acted on.
    pub fn adopt(&mut self, saved: Option<&Allocator>) {
        self.members.iter_mut().for_each(|member| member.asked = None);
        if let Some(saved) = saved.filter(|saved| saved.is_sound()) {
            self.allocator = saved.clone();
        }
    }

    /// Replicas that cannot start are hidden from the planner while another pool covers for them.
    pub fn fold(
        &mut self,
        observation: &Observation,
        settings: &Settings,
        standard: &ReplicaEstimate,
    ) -> PoolObservation {
        self.unsplit = observation.pools.len() == 1 && settings.pools.len() > 1;
        let pools = if self.unsplit { &[] } else { &observation.pools[..] };
        let mut known = std::mem::take(&mut self.members);
        let (mut fleet, mut ready, mut starting) = (PoolObservation::default(), Some(0.0), 0.0);
        for (index, pool) in settings.pools.iter().enumerate() {
            let found = known.iter().position(|member| member.name == pool.name).map(|at| known.swap_remove(at));
            let mut member = found.unwrap_or_else(|| Member { name: pool.name.clone(), ..Member::default() });
            member.observe(observation.at, pools.get(index), pool, settings);
            let (seen, speed) = (&member.seen, member.speed(pool, settings, standard));
            let hidden = if self.short { 0 } else { member.stuck() };
            ready = ready.zip(seen.ready).map(|(sum, count)| sum + speed * f64::from(count));
            starting += speed * f64::from(seen.starting.unwrap_or(0) - hidden);
            if self.short {
                fleet.unschedulable += seen.unschedulable;
                fleet.failing += seen.failing;
            }
            fleet.startups.extend(&seen.startups);
            fleet.replicas.extend(&seen.replicas);
            self.members.push(member);
        }
        if self.unsplit {
            return observation.pools[0].clone();
        }
        PoolObservation {
            ready: ready.map(|ready| ready.round().max(ready.ceil().min(1.0)) as u32),
            starting: Some(starting.round() as u32),
            revision: self.members.iter().find_map(|member| member.meter.capacity.revision.clone()),
            ..fleet
        }
    }

    /// Takes a complete reading that stands for `elapsed` seconds.
    pub fn learn(&mut self, observation: &Observation, traffic: &Traffic, elapsed: f64) {
        for (member, seen) in self.members.iter_mut().zip(&observation.pools).filter(|_| !self.unsplit) {
            // The totals are the whole service's, so they say nothing of one pool.
            member.meter.capacity.record(seen, &Traffic::default(), elapsed);
            member.seen.lost_to_health = lost_to_health(seen);
        }
        if let Some((interactive, all)) =
            observation.traffic.interactive_per_second.filter(|it| *it >= 0.0).zip(traffic.arrivals)
        {
            let fade = (-elapsed / INTERACTIVE_MEMORY_SECONDS).exp();
            self.traffic =
                (self.traffic.0 * fade + interactive.min(all) * elapsed, self.traffic.1 * fade + all * elapsed);
        }
    }

    pub fn split(&mut self, planned: &Planned, settings: &Settings) -> (Vec<PoolDecision>, Option<Shortage>) {
        let unit = planned.standard.max_requests_per_second.map_or(1.0, |it| it.value);
        let pools = || self.members.iter().zip(&settings.pools);
        let facts = pools().map(|(member, pool)| member.facts(pool, settings, &planned.standard, unit));
        let mut facts: Vec<PoolFacts> = facts.collect();
        let mut need = self.need(planned, settings, unit);
        if let Some(pinned) = settings.controls.pinned_replicas {
            pin(pinned, unit, settings, &mut need, &mut facts);
        }
        let allocation = self.allocator.allocate(&need, &facts);
        let counts = self.overrule(&allocation.pools, settings);

        self.short = allocation.shortfall > 0.0;
        let stuck = self.members.iter().any(|member| member.stuck() > 0);
        let mut decisions = Vec::new();
        for ((member, pool), (count, share)) in
            self.members.iter_mut().zip(&settings.pools).zip(counts.into_iter().zip(allocation.pools))
        {
            (member.asked, member.seen.interrupted) = (Some(count), 0);
            let replica = member.estimate(pool, settings, &planned.standard);
            decisions.push(PoolDecision {
                desired_replicas: count,
                replica,
                allocation: Some(share),
                capacity_change: None,
            });
        }
        (decisions, (self.short && !stuck).then_some(Shortage::MaxReplicas))
    }

    fn need(&self, planned: &Planned, settings: &Settings, unit: f64) -> Need {
        let interactive = if self.traffic.1 > 0.0 { self.traffic.0 / self.traffic.1 } else { 0.0 };
        let not_starting: u32 = self.members.iter().map(|it| it.seen.ready.unwrap_or(0) + it.stuck()).sum();
        let paced = settings.max_starting_replicas.map_or(u32::MAX, |most| (not_starting + most).max(planned.replicas));
        Need {
            at: planned.at,
            capacity: f64::from(planned.replicas) * unit,
            load: live_load(planned.queue, &planned.standard) * unit,
            min_replicas: if matches!(planned.reason, Reason::Schedule(_)) {
                planned.replicas
            } else {
                settings.min_replicas
            },
            max_replicas: settings.max_replicas.min(paced),
            attainment: settings.objective.attainment,
            spot: SpotLimits { protected: settings.spot.protected.max(interactive), ..settings.spot },
        }
    }

    /// The on-call controls hold for each pool, and nothing moves while a pool cannot be seen.
    fn overrule(&self, shares: &[PoolAllocation], settings: &Settings) -> Vec<u32> {
        if settings.mode == Mode::Shadow || self.unsplit {
            // No pool is seen to follow, so a transition would never end.
            return shares.iter().map(|share| share.settled).collect();
        }
        let counts = shares.iter().map(|share| share.replicas);
        let size = |it: &Member| it.asked.or(it.seen.ready.map(|ready| ready + it.seen.starting.unwrap_or(0)));
        let before: Option<Vec<u32>> = self.members.iter().map(size).collect();
        let (controls, blind) = (settings.controls, self.members.iter().any(|member| member.seen.ready.is_none()));
        match before.filter(|before| controls.pinned_replicas.is_none() && before.iter().any(|count| *count > 0)) {
            Some(before) if controls.paused => before,
            Some(before)
                if (controls.no_scale_down || blind) && before.iter().sum::<u32>() <= settings.max_replicas =>
            {
                let mut slots = settings.max_replicas - before.iter().sum::<u32>();
                let grow = |(count, before): (u32, u32)| {
                    let added = count.saturating_sub(before).min(slots);
                    slots -= added;
                    before + added
                };
                counts.zip(before).map(grow).collect()
            }
            _ => counts.collect(),
        }
    }
}

/// A pin counts replicas whatever they can do, and is above `maxReplicas` too.
fn pin(replicas: u32, unit: f64, settings: &Settings, need: &mut Need, pools: &mut [PoolFacts]) {
    *need = Need {
        capacity: f64::from(replicas) * unit,
        load: 0.0,
        min_replicas: replicas,
        max_replicas: replicas,
        ..*need
    };
    for pool in pools {
        pool.price_per_hour *= unit / pool.throughput;
        (pool.throughput, pool.lost_to_health) = (unit, 0.0);
        if pool.capacity_type != CapacityType::Reserved && pool.max_replicas == settings.max_replicas {
            pool.max_replicas = replicas;
        }
    }
}

fn lost_to_health(seen: &PoolObservation) -> f64 {
    seen.lost_to_health.max(0.0).min(seen.ready.unwrap_or(0).into())
}

impl Member {
    /// Health improves only with a complete reading, in [`Pools::learn`], since an outage reads as all healthy.
    fn observe(&mut self, at: Timestamp, seen: Option<&PoolObservation>, pool: &spec::Pool, settings: &Settings) {
        let mut seen = seen.cloned().unwrap_or_default();
        seen.ready = seen.ready.filter(|ready| *ready <= MOST_REPLICAS);
        seen.starting = seen.starting.filter(|starting| *starting <= MOST_REPLICAS);
        seen.lost_to_health = seen.lost_to_health.max(self.seen.lost_to_health);
        seen.lost_to_health = lost_to_health(&seen);
        self.meter.observe(at, &seen, self.meter.estimate(&pool.replica, &settings.objective).startup_time.value);
        self.seen = seen;
    }

    fn stuck(&self) -> u32 {
        self.seen.unschedulable.saturating_add(self.seen.failing).min(self.seen.starting.unwrap_or(0))
    }

    /// The pool's own figures where they are stated or were measured at the limit, and otherwise the fleet's.
    fn estimate(&self, pool: &spec::Pool, settings: &Settings, standard: &ReplicaEstimate) -> ReplicaEstimate {
        let mut own = self.meter.estimate(&pool.replica, &settings.objective);
        if own.max_requests_per_second.is_none_or(|it| it.source == Source::Cautious) {
            (own.concurrency, own.max_requests_per_second) = (standard.concurrency, standard.max_requests_per_second);
        }
        if own.startup_time.source == Source::Default {
            (own.startup_time, own.startup_phases) = (standard.startup_time, standard.startup_phases);
        }
        own
    }

    /// How many standard replicas one of these is worth.
    fn speed(&self, pool: &spec::Pool, settings: &Settings, standard: &ReplicaEstimate) -> f64 {
        let own = self.estimate(pool, settings, standard).max_requests_per_second;
        let Some((own, standard)) = own.zip(standard.max_requests_per_second) else { return 1.0 };
        let (speed, stated) =
            (own.value / standard.value, own.source == Source::Spec && standard.source == Source::Spec);
        if stated || (speed - 1.0).abs() > SAME_SPEED { speed } else { 1.0 }
    }

    fn facts<'a>(
        &self,
        pool: &'a spec::Pool,
        settings: &Settings,
        standard: &ReplicaEstimate,
        unit: f64,
    ) -> PoolFacts<'a> {
        let ready = self.seen.ready.unwrap_or(0);
        PoolFacts {
            name: &pool.name,
            capacity_type: pool.capacity_type,
            max_replicas: pool.max_replicas,
            price_per_hour: pool.price_per_hour.expect("every named pool has a price"),
            energy_per_hour: pool.energy_per_hour(self.seen.watts_per_replica),
            throughput: self.speed(pool, settings, standard) * unit,
            startup: self.estimate(pool, settings, standard).startup_time.value,
            ready,
            starting: self.seen.starting.unwrap_or(0),
            stuck: self.stuck(),
            under_notice: self.seen.under_notice.min(ready),
            interrupted: self.seen.interrupted.min(MOST_REPLICAS),
            lost_to_health: self.seen.lost_to_health,
        }
    }
}
