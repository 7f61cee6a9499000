//! One scaler's state, and its step from an observation to a decision.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::{
    Decision, FitJob, Observation, PoolDecision, PoolObservation, Reading, Reason, ReplicaEstimate, Shortage, Source,
    fit::outlook,
    history::History,
    limits,
    pool::Pool,
    pools::{Planned, Pools},
    screen::{ABSURD_RATE, Screen},
    shadow::Shadow,
};
use crate::{
    forecast::{Forecast, Health, ModelFile, Tracker, retention},
    plan::{Planner, Reach, Service, Situation, Timetable, Traffic},
    spec::{ForecastSettings, Mode, Settings},
    units::{Demand, MINUTE, Sample, Series},
};

/// What the first reading is taken to stand for, and the most that any is.
const USUAL_INTERVAL_SECONDS: f64 = 15.0;
const LONGEST_INTERVAL_SECONDS: f64 = 60.0;

/// Demand this many times what maxReplicas could serve is a broken counter.
const ABSURD_OVERLOAD: f64 = 100.0;

/// Gaining this many minutes at once is a backfill, not a re-reading of the last few.
const BACKFILL_MINUTES: usize = 30;

/// A fleet may be warm for a rise that only a fitted model sees, so it is kept while the first fit waits its turn.
const LONGEST_WAIT_FOR_FIT: SignedDuration = SignedDuration::from_mins(20);

pub struct Scaler {
    pub(super) settings: Settings,
    pub(super) tracker: Tracker,
    pub(super) planner: Planner,
    /// With `spec.pools`, all of them as one.
    pub(super) pool: Pool,
    pub(super) pools: Pools,
    /// Rises whenever a calibration under way becomes useless.
    pub(super) generation: u64,
    pub(super) forecast_is_due: bool,
    pub(super) last_step: Option<Timestamp>,
    /// The last decision. `None` makes the next step start from the fleet as it is.
    pub(super) asked: Option<Asked>,
    /// What another process last decided, and when.
    pub(super) inherited: Option<(Timestamp, u32)>,
    /// When history arrived that no fit has learned from yet.
    pub(super) backfilled_at: Option<Timestamp>,
    horizon: SignedDuration,
    /// The last fit could not calibrate, for want of the replica's capacity.
    awaits_capacity: bool,
    history: History,
    screen: Screen,
    shadow: Shadow,
    timetable: Timetable,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Asked {
    pub replicas: u32,
    /// Those of them that stand in for broken ones.
    spare: u32,
    shortage: Option<Shortage>,
}

/// An observation once screened.
pub(super) struct Seen {
    pub at: Timestamp,
    elapsed: f64,
    traffic: Traffic,
    reading: Reading,
}

impl Scaler {
    pub fn new(settings: Settings) -> Self {
        Self {
            tracker: Tracker::new(settings.forecast.clone()),
            planner: Planner::default(),
            pool: Pool::default(),
            pools: Pools::default(),
            generation: 0,
            forecast_is_due: false,
            last_step: None,
            asked: None,
            inherited: None,
            backfilled_at: None,
            horizon: settings.forecast.horizon,
            awaits_capacity: false,
            history: History::new(),
            screen: Screen::default(),
            shadow: Shadow::default(),
            timetable: Timetable::default(),
            settings,
        }
    }

    /// Keeps all that the new settings leave valid. Cheap when nothing has changed.
    pub fn configure(&mut self, settings: Settings) {
        if settings == self.settings {
            return;
        }
        let old = std::mem::replace(&mut self.settings, settings);
        let new = &self.settings;
        let retargeted = !old.pools.iter().map(|pool| &pool.target).eq(new.pools.iter().map(|pool| &pool.target));
        if retargeted {
            self.pool = Pool::default();
        }
        if retargeted || old.mode != new.mode {
            (self.asked, self.inherited, self.shadow) = (None, None, Shadow::default());
            self.planner.take_over(None);
        }
        if old.metrics != new.metrics {
            self.screen = Screen::default();
        }
        if old.objective != new.objective {
            self.planner.forget_objective();
        }
        if old.forecast != new.forecast {
            self.horizon = new.forecast.horizon;
            self.tracker.configure(new.forecast.clone());
        }
        self.timetable = Timetable::default();
        if (&old.forecast, old.objective, old.lead, old.pools[0].replica)
            != (&new.forecast, new.objective, new.lead, new.pools[0].replica)
        {
            self.generation += 1;
            self.planner.calibration.iter_mut().for_each(|calibration| calibration.minutes = 0.0);
            self.request_retrain();
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Takes demand from the store: days of it at the start, then the last minutes again for late samples.
    pub fn merge_history(&mut self, demand: &Demand) {
        let minutes = &demand.requests;
        // Capacity may have been far higher in the past, so only the absolute bound applies.
        if self.history.merge(minutes, ABSURD_RATE, retention(&self.settings.forecast, MINUTE)) >= BACKFILL_MINUTES {
            self.tracker.history_replaced();
            self.backfilled_at = Some(self.history.series().end());
        }
        self.forecast_is_due = true;
    }

    /// Learns what replicas can do from past readings, a minute apart and oldest first.
    pub fn learn_from_past(&mut self, minutes: &[Observation]) {
        for pool in minutes.iter().flat_map(|minute| &minute.pools) {
            self.pool.capacity.record(pool, &Traffic::default(), 60.0);
        }
    }

    /// Whether past readings would tell it much that it does not know.
    pub fn wants_past_readings(&self) -> bool {
        !self.pool.capacity.saturated
    }

    pub fn history(&self) -> &Series {
        self.history.series()
    }

    /// Never fits. A job that is returned should be run elsewhere, and its result given to [`Self::install`].
    pub fn step(&mut self, observation: &Observation) -> (Decision, Option<FitJob>) {
        let seen = self.observe(observation);
        let job = self.update_forecast();
        (self.decide(&seen), job)
    }

    pub fn request_retrain(&mut self) {
        self.tracker.request_retrain();
        self.forecast_is_due = true;
    }

    pub fn set_pinned(&mut self, model: Option<Arc<ModelFile>>) {
        self.tracker.set_pinned(model);
        self.forecast_is_due = true;
    }

    pub fn set_candidate(&mut self, model: Option<Arc<ModelFile>>) {
        self.tracker.set_candidate(model);
        self.forecast_is_due = true;
    }

    pub fn forecast(&self) -> Option<&Forecast> {
        self.tracker.forecast()
    }

    pub fn forecast_health(&self) -> Health {
        self.tracker.health()
    }

    pub(super) fn observe(&mut self, observation: &Observation) -> Seen {
        let at = observation.at;
        let since = self.last_step.replace(at).map(|last| at.duration_since(last).as_secs_f64());
        let elapsed = since.unwrap_or(USUAL_INTERVAL_SECONDS).clamp(0.0, LONGEST_INTERVAL_SECONDS);
        let replica = self.replica();
        let unknown = PoolObservation::default();
        let folded = self.settings.has_pools().then(|| self.pools.fold(observation, &self.settings, &replica));
        let pool = folded.as_ref().or(observation.pools.first()).unwrap_or(&unknown);
        self.pool.observe(at, pool, replica.startup_time.value);

        let (mut traffic, reading) = if elapsed > 0.0 {
            self.screen.check(observation, self.highest_rate(&replica), self.history.has_demand())
        } else {
            (Traffic::default(), Reading::Missing)
        };
        if self.screen.is_stranded(observation, &traffic, self.service(&replica)) {
            traffic.waiting = Some(0.0);
        }
        if reading == Reading::Complete {
            self.pool.capacity.record(pool, &traffic, elapsed);
            self.pools.learn(observation, &traffic, elapsed);
        }
        let short = self.asked.is_some_and(|it| it.shortage.is_some()) && traffic.waiting.is_some_and(|it| it >= 1.0);
        let limited = self.settings.mode == Mode::Active && (short || self.planner.demand_is_hidden(at));
        let sample = match traffic.arrivals.filter(|_| reading == Reading::Complete) {
            Some(rate) if limited => Sample::AtLeast(rate),
            rate => rate.into(),
        };
        self.forecast_is_due |= self.history.record(at, elapsed, sample, retention(&self.settings.forecast, MINUTE));
        Seen { at, elapsed, traffic, reading }
    }

    pub(super) fn update_forecast(&mut self) -> Option<FitJob> {
        if !std::mem::take(&mut self.forecast_is_due) {
            return None;
        }
        let replica = self.replica();
        let (service, reach) = (self.service(&replica), self.reach(&replica));
        // In steps of five minutes and never back, or each measured start-up would force a new fit.
        let needed = SignedDuration::from_mins((reach.ready_after().as_mins() / 5 + 1) * 5);
        if reach.startup >= self.horizon && needed > self.horizon {
            self.horizon = needed;
            self.tracker.configure(ForecastSettings { horizon: needed, ..self.settings.forecast.clone() });
        }
        if self.awaits_capacity && service.is_some() {
            self.awaits_capacity = false;
            self.tracker.request_retrain();
        }
        let train = self.tracker.update(self.history.series())?;
        self.awaits_capacity = service.is_none();
        let (history, attainment) = (self.history.series().clone(), self.settings.objective.attainment);
        Some(FitJob { train, history, service, reach, attainment, generation: self.generation })
    }

    pub(super) fn decide(&mut self, seen: &Seen) -> Decision {
        let replica = self.replica();
        let outlook = self.tracker.forecast().map(outlook).filter(|outlook| outlook.covers(seen.at));
        let last = self.asked.unwrap_or_else(|| self.starting_point(seen.at));
        let controls = self.settings.controls;
        let by_hand = controls.paused || controls.pinned_replicas.is_some();
        let active = self.settings.mode == Mode::Active;
        // Spares come and go with the faults, but only on a reading that may shrink the fleet.
        let spare = match seen.reading {
            Reading::Complete if active && !by_hand && !controls.no_scale_down => self.pool.spare(),
            _ => last.spare,
        };
        let size = last.replicas.saturating_sub(last.spare);
        let mut now = Situation {
            at: seen.at,
            elapsed: seen.elapsed,
            traffic: within_latency(seen.traffic, &replica, self.pool.ready),
            trusted: seen.reading == Reading::Complete,
            overruled: by_hand || last.shortage.is_some(),
            ready: self.pool.ready.unwrap_or(size),
            size,
            service: self.service(&replica),
            concurrency: replica.concurrency.map(|it| it.value),
            attainment: self.settings.objective.attainment,
            reach: self.reach(&replica),
            outlook: outlook.as_ref(),
        };
        if self.backfilled_at.is_some_and(|since| seen.at.duration_since(since) < LONGEST_WAIT_FOR_FIT) {
            self.planner.hold(seen.at + MINUTE);
        }
        let shadow = (!active).then(|| self.shadow.stand_in(&mut now));
        let plan = self.planner.plan(&now, &self.settings);
        let (replicas, reason) = limits::apply(&plan, &now, spare, &self.settings, &mut self.timetable);

        let (pools, pools_are_full) = if self.settings.has_pools() {
            let planned = Planned { at: seen.at, replicas, reason: &reason, queue: plan.queue, standard: replica };
            self.pools.split(&planned, &self.settings)
        } else {
            (vec![PoolDecision { desired_replicas: replicas, replica, allocation: None, capacity_change: None }], None)
        };
        let capped = reason == Reason::MaxReplicas && plan.needed() > replicas;
        let shortage = self.pool.shortage(plan.needed().min(replicas)).filter(|_| active);
        let shortage = shortage.or(capped.then_some(Shortage::MaxReplicas)).or(pools_are_full);
        // A guess made without seeing the fleet must not become the size to hold.
        if self.asked.is_some() || self.pool.ready.is_some() || now.trusted {
            self.asked = Some(Asked { replicas, spare: spare.min(replicas - 1), shortage });
        }
        Decision {
            at: seen.at,
            desired_replicas: pools.iter().map(|pool| pool.desired_replicas).sum(),
            pools,
            reason,
            forecast: plan.forecast,
            queue: plan.queue,
            reading: seen.reading,
            shortage,
            adjustments: Vec::new(),
            doubts: Vec::new(),
            futility: None,
            lateness: self.planner.budget.late_share().map(|share| crate::plan::Lateness {
                share,
                bound: crate::spec::Bound::QueueWait,
                window: SignedDuration::from_secs_f64(self.planner.budget.seconds),
                measured_at: seen.at,
            }),
            shadow,
        }
    }

    /// The fleet as it is, or a recent decision that it may not have caught up with.
    fn starting_point(&self, now: Timestamp) -> Asked {
        let fleet = self.pool.size();
        let recent = |(at, _): &(Timestamp, u32)| now.duration_since(*at) < SignedDuration::from_mins(15);
        let inherited = self.inherited.filter(|it| fleet.is_none() || recent(it)).map(|it| it.1);
        let paused_at = inherited.filter(|_| self.settings.controls.paused);
        let replicas = paused_at.or(fleet.max(inherited)).unwrap_or(0);
        Asked { replicas, spare: self.pool.spare().min(replicas), shortage: None }
    }

    fn replica(&self) -> ReplicaEstimate {
        self.pool.estimate(&self.settings.pools[0].replica, &self.settings.objective)
    }

    fn service(&self, replica: &ReplicaEstimate) -> Option<Service> {
        Some(Service {
            concurrency: replica.concurrency.map_or(1.0, |it| it.value),
            requests_per_second: replica.max_requests_per_second?.value,
            wait_seconds: self.settings.objective.longest_wait().as_secs_f64(),
        })
    }

    fn reach(&self, replica: &ReplicaEstimate) -> Reach {
        Reach { startup: replica.startup_time.value, lead: self.settings.lead }
    }

    fn highest_rate(&self, replica: &ReplicaEstimate) -> f64 {
        let known = replica.max_requests_per_second.filter(|it| matches!(it.source, Source::Spec | Source::Measured));
        let fleet = f64::from(self.settings.max_replicas.max(self.pool.size().unwrap_or(0)));
        known.map_or(ABSURD_RATE, |it| (ABSURD_OVERLOAD * fleet * it.value).clamp(100.0, ABSURD_RATE))
    }
}

/// An engine runs requests beyond a latency objective's concurrency instead of queueing them. They are
/// its backlog all the same, and everything served meanwhile is too slow.
fn within_latency(traffic: Traffic, replica: &ReplicaEstimate, ready: Option<u32>) -> Traffic {
    let cap = replica.concurrency.filter(|it| it.source == Source::LatencyObjective);
    let slots = cap.zip(ready).map(|(cap, ready)| cap.value * f64::from(ready));
    match traffic.running.zip(slots) {
        Some((running, slots)) if running > slots => Traffic {
            waiting: Some(traffic.waiting.unwrap_or(0.0) + running - slots),
            running: Some(slots),
            late: traffic.arrivals,
            ..traffic
        },
        _ => traffic,
    }
}
