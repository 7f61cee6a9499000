//! From granted capacity to a count for each pool. Replicas are counted here and nowhere before.

use std::{cmp::Ordering, ops::RangeInclusive};

use jiff::Timestamp;

use super::{
    Decision, PoolDecision, Reason, Shortage,
    appraisal::Appraisal,
    limits::{self, Count, Standing},
    pool::PoolState,
    role::Role,
    state::Tick,
};
use crate::{
    allocate::{Allocation, Allocator, Cut, Grant, Need, PoolFacts, replicas_to_hold},
    measure::Futility,
    plan::{Basis, Lateness, Timetable, whole_units},
    spec::{CapacityType, Mode, Schedule, Settings, SpotLimits},
    units::{FadingRatio, Money, Replicas, Work, smoothing},
};

#[derive(Clone, Debug, Default)]
pub(super) struct Placement {
    pub allocator: Allocator,
    /// The replicas that the last decision had to have whatever the load.
    pub floor: Replicas,
    timetable: Timetable,
    /// `None` makes the next plan start from the fleet as it is.
    last: Option<Decided>,
    shortage: Option<Shortage>,
    /// What another process last decided.
    inherited: Option<Decided>,
    late_by_interruptions: FadingRatio,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Decided {
    pub at: Timestamp,
    pub replicas: Replicas,
    /// The plan within the limits, without any spare, cover or stand-ins.
    pub units: u32,
}

impl Placement {
    pub fn held_units(&self) -> Option<u32> {
        self.last.map(|last| last.units)
    }

    pub fn shortage(&self) -> Option<Shortage> {
        self.shortage
    }

    pub fn inherited(&self) -> Option<Decided> {
        self.inherited
    }

    /// Here or elsewhere.
    pub fn last_decided(&self) -> Option<Decided> {
        self.last.or(self.inherited)
    }

    pub fn late_by_interruptions(&self) -> f64 {
        self.late_by_interruptions.value().unwrap_or(0.0)
    }

    pub fn forget_schedules(&mut self) {
        self.timetable = Timetable::default();
    }

    /// What this process asked for, as a standby or for other workloads, was never acted on.
    pub fn start_from_the_fleet(&mut self, role: &mut Role, inherited: Option<Decided>) {
        (self.last, self.shortage, self.inherited) = (None, None, inherited);
        role.pools.iter_mut().for_each(|pool| (pool.asked, pool.stand_ins) = (None, 0));
    }

    pub fn decide(
        &mut self,
        tick: &Tick,
        planned_units: u32,
        grant: &Grant,
        role: &mut Role,
        settings: &Settings,
        lateness: Option<Lateness>,
    ) -> Decision {
        let Tick { sensed, plan, .. } = tick;
        let (believed, appraisal) = (&sensed.believed, &sensed.appraisal);
        let facts = facts(role, appraisal, settings);
        let unit = appraisal.unit();
        let replicas_in =
            |units: u32| Replicas(replicas_to_hold(unit * f64::from(units), &facts, settings.max_replicas));

        let (units, mut count) = planned_count(tick, planned_units, settings, replicas_in);
        if plan.for_stored_work > 0 {
            count.set(replicas_in(units.max(settings.min_replicas) + plan.for_stored_work), Reason::StoredWork);
        }
        let planned = count.replicas;
        let not_starting = || facts.iter().map(|pool| pool.ready + pool.stuck).sum();
        let standing = Standing {
            asked: self.asked(tick, role, settings, replicas_in(tick.size)),
            not_starting: Replicas(tick.shadow.map_or_else(not_starting, |fleet| fleet.ready)),
            schedule: self.timetable.floor(&settings.schedules, believed.at, |schedule| {
                tick.lead_time.ready_after() * batches_to_reach(schedule, replicas_in(plan.needed), settings)
            }),
        };
        let range = limits::apply(&mut count, standing, settings);
        let kept = if settings.controls.no_scale_down { standing.asked } else { Replicas(0) };
        self.floor = kept.max(*range.start());

        // Every replica holds a unit at least.
        let live_units = if plan.for_stored_work > 0 { units.max(settings.min_replicas) } else { units };
        let need = need(tick, (live_units + plan.for_stored_work).max(range.start().0), &range, role, settings);
        let allocation = self.allocator.allocate(&need, &as_granted(&facts, grant));
        let forgotten = smoothing(believed.elapsed, 86_400.0);
        self.late_by_interruptions.add(allocation.late_share * need.load.0, need.load.0, forgotten);
        let mut counts = counts(tick, &allocation, role, settings, *range.end());
        counts.iter_mut().enumerate().for_each(|(pool, count)| *count = grant.most_replicas(pool).min(*count));
        let desired_replicas = Replicas(counts.iter().sum());
        // A pause goes on asking for what a budget has taken from it.
        let to_keep = if settings.controls.paused && grant.cut().is_some() { count.replicas } else { desired_replicas };

        let is_capped = count.reason == Reason::MaxReplicas && replicas_in(plan.needed) > count.replicas;
        let is_uncovered = settings.mode == Mode::Active && allocation.shortfall > Work::ZERO;
        let shortage = role.pools.iter().find_map(PoolState::shortage).filter(|_| is_uncovered);
        let is_cut = grant.cut() == Some(Cut::Budget) && desired_replicas < count.replicas;
        let shortage = shortage.or(is_cut.then_some(Shortage::Budget)).or(is_capped.then_some(Shortage::MaxReplicas));
        if let Some(cut) = grant.cut() {
            let reason = if cut == Cut::Budget { Reason::Budget } else { Reason::OtherRole };
            count.set(desired_replicas.min(count.replicas), reason);
        }

        // A guess made without seeing the fleet must not become the size to hold.
        if self.last.is_some() || role.pools.iter().all(|pool| pool.ready.is_some()) || believed.is_complete() {
            let bought = appraisal.units(counts.iter().copied().map(Some)).map_or(units, whole_units);
            let units = match count.replicas.cmp(&planned) {
                Ordering::Less => units.min(bought),
                Ordering::Greater => units.max(count.replicas.0),
                Ordering::Equal => units,
            };
            self.last = Some(Decided { at: believed.at, replicas: to_keep, units });
            self.shortage = shortage;
            role.pools.iter_mut().zip(&counts).for_each(|(pool, count)| pool.asked = Some(*count));
        }
        role.pools.iter_mut().for_each(|pool| pool.interrupted = 0);
        let planned_reason = count.reason.clone();
        count.set(desired_replicas, Reason::Placement);

        let pool = |index: usize| PoolDecision {
            desired_replicas: Replicas(counts[index]),
            replica: role.estimate(index, appraisal, settings),
            allocation: settings.pools[index].price_per_hour.map(|_| allocation.pools[index]),
            capacity_change: sensed.capacity_changes[index],
        };
        Decision {
            at: believed.at,
            desired_replicas,
            pools: (0..counts.len()).map(pool).collect(),
            reason: planned_reason,
            hold: if let Basis::Held(why) = plan.basis { Some(why) } else { None },
            forecast: plan.forecast.map(|term| term.counted(replicas_in)),
            queue: plan.queue.map(|term| term.counted(replicas_in)),
            reading: believed.reading,
            shortage,
            adjustments: count.adjustments,
            doubts: believed.doubts.clone(),
            futility: tick.futility,
            lateness,
            shadow: tick.shadow,
        }
    }

    /// The count that a pause keeps.
    fn asked(&self, tick: &Tick, role: &Role, settings: &Settings, held: Replicas) -> Replicas {
        let fleet = Replicas(role.pools.iter().map(PoolState::size).sum::<Option<u32>>().unwrap_or(0));
        let inherited = self.inherited.filter(|_| settings.controls.paused).map(|decided| decided.replicas);
        let at_start = || inherited.unwrap_or(if tick.shadow.is_some() { held } else { fleet.max(held) });
        self.last.map_or_else(at_start, |last| last.replicas)
    }
}

/// The units to place, and their count from the larger term on, before any limit.
fn planned_count(tick: &Tick, units: u32, settings: &Settings, replicas_in: impl Fn(u32) -> Replicas) -> (u32, Count) {
    let plan = &tick.plan;
    let by_forecast = plan.basis == Basis::Forecast || plan.forecast.is_some_and(|term| term.size == plan.needed);
    let mut count = Count::new(replicas_in(plan.needed), if by_forecast { Reason::Forecast } else { Reason::Queue });
    match plan.basis {
        Basis::Forecast | Basis::Queue => count.replicas = replicas_in(units),
        Basis::Held(_) => count.set(replicas_in(units), Reason::ScaleDownDelay),
        Basis::NoData => count.set(replicas_in(units), Reason::NoData),
        Basis::Idle => count.set(replicas_in(units), Reason::Idle),
    }
    let is_unbalanced = settings.mode == Mode::Active && matches!(tick.futility, Some(Futility::Unbalanced { .. }));
    if is_unbalanced && units > tick.size {
        count.set(replicas_in(tick.size), Reason::ScalingIneffective);
        return (tick.size, count);
    }
    (units, count)
}

fn batches_to_reach(schedule: &Schedule, needed: Replicas, settings: &Settings) -> i32 {
    let lacking = schedule.min_replicas.saturating_sub(needed.0);
    settings.max_starting_replicas.map_or(1, |most| lacking.div_ceil(most).max(1)) as i32
}

fn facts<'a>(role: &Role, appraisal: &Appraisal, settings: &'a Settings) -> Vec<PoolFacts<'a>> {
    let of_pool = |index: usize| {
        let (pool, spec) = (&role.pools[index], &settings.pools[index]);
        // A pin or a pause may hold more than maxReplicas, though not more than is paid for.
        let is_by_hand = settings.controls.pinned_replicas.is_some() || settings.controls.paused;
        let has_own_limit = spec.capacity_type == CapacityType::Reserved || spec.max_replicas != settings.max_replicas;
        PoolFacts {
            name: &spec.name,
            capacity_type: spec.capacity_type,
            max_replicas: if is_by_hand && !has_own_limit { crate::spec::MOST_REPLICAS } else { spec.max_replicas },
            price_per_hour: Money(spec.price_per_hour.unwrap_or(0.0)),
            energy_per_hour: Money(spec.energy_per_hour(pool.watts_per_replica)),
            throughput: appraisal.capacities[index],
            startup: role.startup(index, settings).0.value,
            ready: pool.ready.unwrap_or(0),
            starting: pool.starting(),
            // In Shadow the real fleet's troubles are not the projected one's.
            stuck: if settings.mode == Mode::Active { pool.stuck() } else { 0 },
            under_notice: pool.under_notice,
            interrupted: pool.interrupted,
            lost_to_health: pool.lost_to_health,
        }
    };
    (0..role.pools.len()).map(of_pool).collect()
}

/// What one pool is refused then goes to the others.
fn as_granted<'a>(facts: &[PoolFacts<'a>], grant: &Grant) -> Vec<PoolFacts<'a>> {
    let limited = |(index, pool): (usize, &PoolFacts<'a>)| PoolFacts {
        max_replicas: pool.max_replicas.min(grant.most_replicas(index)),
        ..*pool
    };
    facts.iter().enumerate().map(limited).collect()
}

fn need(tick: &Tick, units: u32, range: &RangeInclusive<Replicas>, role: &Role, settings: &Settings) -> Need {
    let unit = tick.sensed.appraisal.unit();
    let for_queue = tick.plan.queue.map(|term| unit * f64::from(term.size));
    // Stored work runs again after an interruption, so none of its units need be kept off spot.
    let live_share = 1.0 - f64::from(tick.plan.for_stored_work) / f64::from(units.max(1));
    Need {
        at: tick.sensed.believed.at,
        capacity: unit * f64::from(units),
        load: tick.plan.load.or(for_queue).unwrap_or_default(),
        min_replicas: range.start().0,
        max_replicas: range.end().0,
        price_of_lateness: unit * tick.plan.price.unwrap_or(0.0),
        spot: SpotLimits {
            protected: live_share * settings.spot.protected.max(role.interactive_share()),
            ..settings.spot
        },
    }
}

/// What to ask of each pool. The on-call controls hold for each, and nothing moves while one cannot be seen.
fn counts(
    tick: &Tick,
    allocation: &Allocation,
    role: &mut Role,
    settings: &Settings,
    Replicas(most): Replicas,
) -> Vec<u32> {
    let controls = settings.controls;
    let mut counts: Vec<u32> = allocation.pools.iter().map(|pool| pool.replicas).collect();
    if settings.mode == Mode::Shadow {
        // No pool follows, so a transition would never end.
        return allocation.pools.iter().map(|pool| pool.settled).collect();
    }
    if controls.pinned_replicas.is_some() {
        return counts;
    }

    let mut room = most.saturating_sub(counts.iter().sum());
    for ((count, pool), spec) in counts.iter_mut().zip(&mut role.pools).zip(&settings.pools) {
        // Stand-ins come and go with the faults, but only on a reading that may shrink the fleet.
        if tick.sensed.believed.is_complete() {
            let is_uncovered = allocation.shortfall > Work::ZERO || pool.stand_ins > 0;
            pool.stand_ins = if is_uncovered { pool.stand_ins_needed() } else { 0 };
        }
        let added = pool.stand_ins.min(room).min(spec.max_replicas.saturating_sub(*count));
        *count += added;
        room -= added;
    }

    let before: Option<Vec<u32>> = role.pools.iter().map(|pool| pool.asked.or(pool.size())).collect();
    let Some(before) = before.filter(|before| (1..=most).contains(&before.iter().sum())) else { return counts };
    let is_blind = role.pools.iter().any(|pool| pool.ready.is_none());
    if controls.paused || controls.no_scale_down || is_blind {
        let mut room = most - before.iter().sum::<u32>();
        for (count, before) in counts.iter_mut().zip(before) {
            let added = count.saturating_sub(before).min(room);
            *count = before + added;
            room -= added;
        }
    }
    counts
}
