//! One scaler's state, and its way from an observation to a proposal.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::{
    CapacityChange, Decision, FitJob, Fitted, Shortage,
    appraisal::Appraisal,
    chain::Link,
    commit::{Decided, Placement},
    demand::DemandModel,
    pool::PoolState,
    role::Role,
    shadow::Shadow,
};
use crate::{
    allocate::Grant,
    forecast::{Explanation, ExternalForecasts, Forecast, Health, ModelFile, Quantiles},
    measure::{Believed, Futility, Observation, Savings, StoredWork, Validator},
    plan::{Calibration, ErrorBudget, FleetState, Hold, LeadTime, Outlook, Plan, Planner, Situation, whole_units},
    spec::{Bound, ByBound, Mode, Objective, Settings},
    units::{Demand, Gpus, MINUTE, Series, Work},
};

/// A decision of another process that is older than this has had time to show in the fleet.
const INHERITED_FOR: SignedDuration = SignedDuration::from_mins(15);

pub struct Scaler {
    /// As they were given, except that a role's objective follows its part of the service's.
    pub(super) settings: Settings,
    stated_objective: Objective,
    demand: DemandModel,
    pub(super) planner: Planner,
    pub(super) role: Role,
    pub(super) placement: Placement,
    validator: Validator,
    shadow: Shadow,
    pub(super) link: Link,
    pub(super) gpus_per_replica: f64,
    notice: Option<SignedDuration>,
    /// The last observation's plan, until the next.
    pub(super) tick: Option<Tick>,
}

/// An observation once it has been checked and learned from.
pub(super) struct Sensed {
    pub believed: Believed,
    pub appraisal: Appraisal,
    pub capacity_changes: Vec<Option<CapacityChange>>,
    queueing_share: Option<f64>,
    history_pending: bool,
}

pub(super) struct Tick {
    pub sensed: Sensed,
    pub plan: Plan,
    /// The units that were held before it.
    pub size: u32,
    pub lead_time: LeadTime,
    pub futility: Option<Futility>,
    pub shadow: Option<FleetState>,
}

impl Scaler {
    pub fn new(settings: Settings) -> Self {
        let mut role = Role::default();
        role.configure(None, &settings);
        Self {
            demand: DemandModel::new(&settings.forecast),
            planner: Planner::default(),
            role,
            placement: Placement::default(),
            validator: Validator::default(),
            shadow: Shadow::default(),
            link: Link::default(),
            gpus_per_replica: settings.pools[0].replica.gpus.unwrap_or(1.0),
            notice: settings.role.as_ref().map(|_| SignedDuration::ZERO),
            tick: None,
            stated_objective: settings.objective,
            settings,
        }
    }

    /// Keeps all that the new settings leave valid. Cheap when nothing has changed.
    pub fn configure(&mut self, mut settings: Settings) {
        if std::mem::replace(&mut self.stated_objective, settings.objective) == settings.objective {
            settings.objective = self.settings.objective;
        }
        if settings == self.settings {
            return;
        }
        let old = std::mem::replace(&mut self.settings, settings);
        let new = &self.settings;
        self.tick = None;
        self.role.configure(Some(&old), new);
        self.placement.forget_schedules();

        let has_target = |settings: &Settings, target| settings.pools.iter().any(|pool| pool.target == target);
        let is_retargeted =
            old.pools.len() != new.pools.len() || !old.pools.iter().all(|pool| has_target(new, pool.target.clone()));
        if is_retargeted || old.mode != new.mode {
            self.placement.start_from_the_fleet(&mut self.role, None);
            self.shadow = Shadow::default();
            self.planner.take_over(None);
        }
        if old.metrics != new.metrics {
            self.validator = Validator::default();
            self.demand.forget();
            self.planner.calibration = Calibration::default();
            self.planner.take_over(None);
        }
        if old.objective != new.objective || old.mode != new.mode {
            self.planner.budget = ErrorBudget::default();
        }
        if old.objective.bounds != new.objective.bounds {
            self.role.lateness = ByBound::default();
        }
        if old.forecast != new.forecast {
            self.demand.configure(&new.forecast);
        }
        if (old.objective, old.lead) != (new.objective, new.lead) {
            self.demand.request_retrain();
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Says whether its GPUs are shared, and if so how long others may take to give them up.
    pub fn set_notice(&mut self, notice: Option<SignedDuration>) {
        // Roles share with each other, at no notice.
        self.notice = notice.or(self.settings.role.as_ref().map(|_| SignedDuration::ZERO));
    }

    pub fn set_gpus_per_replica(&mut self, gpus: Gpus) {
        self.gpus_per_replica = gpus.0;
    }

    /// Takes demand from the store: days of it at the start, then the last minutes again for late samples.
    pub fn merge_history(&mut self, demand: &Demand) {
        self.demand.merge(demand);
    }

    /// The fit that merged history calls for, for a caller that would rather not wait for the next observation.
    pub fn fit_on_history(&mut self) -> Option<FitJob> {
        self.update_forecast(&self.role.appraise(&self.settings, &self.demand, self.planner.savings()))
    }

    /// Learns what replicas can do from past readings, a minute apart and oldest first.
    pub fn learn_from_past(&mut self, minutes: &[Observation]) {
        let mut role = Role::default();
        role.configure(None, &self.settings);
        let mut validator = Validator::default();
        for minute in minutes {
            role.observe_pools(minute, &self.settings, true);
            self.demand.refer_to(&role.lengths);
            learn(&mut role, &mut validator, minute, &self.settings, &self.demand, Savings::default());
        }
        self.role.adopt_models(role);
    }

    /// Whether past readings would tell it much that it does not know.
    pub fn wants_past_readings(&self) -> bool {
        Bound::ALL.into_iter().all(|bound| !self.role.lateness[bound].has_evidence())
    }

    /// Of requests.
    #[cfg_attr(test, expect(dead_code, reason = "only the integration tests look at it"))]
    pub fn history(&self) -> &Series {
        self.demand.requests()
    }

    /// Never fits. A job that is returned should be run elsewhere, and its result given to [`Self::install`].
    pub fn observe(&mut self, observation: &Observation) -> Option<FitJob> {
        let sensed = self.sense(observation);
        let job = self.update_forecast(&sensed.appraisal);
        self.plan(sensed, observation);
        job
    }

    /// Places the plan on the pools, as far as `grant` allows. It must follow [`Self::observe`].
    pub fn commit(&mut self, grant: &Grant) -> Decision {
        let tick = self.tick.as_ref().expect("a commit follows an observation");
        let lateness = self.planner.budget.lateness(self.settings.objective);
        self.placement.decide(tick, tick.plan.units, grant, &mut self.role, &self.settings, lateness)
    }

    /// A whole tick of a scaler that gets all that it wants.
    pub fn step(&mut self, observation: &Observation) -> (Decision, Option<FitJob>) {
        let job = self.observe(observation);
        (self.commit(&Grant::default()), job)
    }

    /// What was fitted for history or settings that have since changed is dropped.
    pub fn install(&mut self, fitted: Fitted) {
        if let Some(calibration) = self.demand.install(fitted) {
            self.planner.calibrate(calibration);
        }
    }

    pub fn request_retrain(&mut self) {
        self.demand.request_retrain();
    }

    pub fn set_pinned(&mut self, model: Option<Arc<ModelFile>>) {
        self.demand.set_pinned(model);
    }

    pub fn set_candidate(&mut self, model: Option<Arc<ModelFile>>) {
        self.demand.set_candidate(model);
    }

    pub fn set_external(&mut self, forecasts: Option<Arc<ExternalForecasts>>) {
        self.demand.set_external(forecasts);
    }

    /// From now on it works out what each forecast is made of.
    pub fn explaining(mut self) -> Self {
        self.demand.explains = true;
        self
    }

    /// In requests of today's lengths.
    pub fn forecast_explanation(&self) -> Option<Explanation> {
        Some(self.demand.explanation()?.scaled(self.request().0.recip()))
    }

    fn request(&self) -> Work {
        self.tick.as_ref().map_or(Work(1.0), |tick| tick.sensed.appraisal.request)
    }

    /// In requests of today's lengths.
    pub fn forecast(&self) -> Option<Forecast> {
        let request = self.request();
        let of_work = self.demand.forecast()?;
        let in_requests = |step: &Quantiles| step.to_array().map(|work| Work(work) / request).into();
        Some(Forecast { steps: of_work.steps.iter().map(in_requests).collect(), ..*of_work })
    }

    pub fn forecast_health(&self) -> Health {
        self.demand.health()
    }

    pub(super) fn sense(&mut self, observation: &Observation) -> Sensed {
        let savings = self.planner.savings();
        let (mut believed, capacity_changes) =
            learn(&mut self.role, &mut self.validator, observation, &self.settings, &self.demand, savings);
        self.role.observe_pools(observation, &self.settings, believed.is_complete());
        // Only now, since the models must learn from the load that the replicas really had.
        if let Some(upstream) = observation.upstream {
            self.link.inflow.correct(upstream, &mut believed);
        }

        let is_short =
            self.placement.shortage().is_some() && believed.traffic.waiting.is_some_and(|waiting| waiting >= 1.0);
        let is_lower_bound = self.settings.mode == Mode::Active && (is_short || self.planner.hides_demand());
        self.demand.record(&believed, is_lower_bound, &self.role.lengths);

        Sensed {
            believed,
            appraisal: self.role.appraise(&self.settings, &self.demand, savings),
            capacity_changes,
            queueing_share: observation.queueing_share(),
            history_pending: observation.history_pending,
        }
    }

    pub(super) fn update_forecast(&mut self, appraisal: &Appraisal) -> Option<FitJob> {
        let update = self.demand.update(&appraisal.pricing, self.lead_time(appraisal), self.notice)?;
        if let Some((start, work)) = update.last_minute {
            self.planner.calibration.close_minute(start, work);
        }
        // What the external forecast foresaw may still come, as far as it was looked at.
        if let Some(time) = update.handed_back_at {
            self.planner.hold(
                time + self.settings.forecast.horizon.max(self.lead_time(appraisal).ready_after()) + MINUTE,
                Hold::HandedBack,
            );
        }
        update.job
    }

    pub(super) fn is_loading(&self, sensed: &Sensed) -> bool {
        sensed.history_pending || self.demand.awaits_first_fit(sensed.believed.at)
    }

    pub(super) fn plan(&mut self, sensed: Sensed, observation: &Observation) {
        let Sensed { believed, appraisal, .. } = &sensed;
        let (settings, at) = (&self.settings, believed.at);
        if self.is_loading(&sensed) {
            self.planner.hold(at + MINUTE, Hold::Loading);
        }
        if believed.is_held_back() {
            self.planner.hold(at + MINUTE, Hold::EarlierRole);
        }
        let is_active = settings.mode == Mode::Active;
        let futility = self.role.futility(believed, settings.objective);
        let is_by_hand = settings.controls.paused || settings.controls.pinned_replicas.is_some();
        let is_unbalanced = is_active && matches!(futility, Some(Futility::Unbalanced { .. }));
        // What is missed while a budget is short can be made up for with a wider margin while it is not.
        let can_grow = self.placement.shortage().is_none_or(|shortage| shortage == Shortage::Budget);
        let outlook = self.demand.forecast().map(Outlook::of).filter(|outlook| outlook.covers(at));
        let size = self.placement.held_units().unwrap_or_else(|| self.units_to_start_from(appraisal, at));

        let real = Situation {
            at,
            elapsed: believed.elapsed,
            traffic: believed.traffic,
            stored: observation.stored.and_then(StoredWork::sound),
            is_complete: believed.is_complete(),
            is_steered: !is_by_hand && !is_unbalanced && can_grow,
            is_projected: false,
            queueing_share: sensed.queueing_share,
            ready: appraisal.units(self.role.pools.iter().map(|pool| pool.ready)).unwrap_or(size.into()),
            size,
            supply: self.role.supply(appraisal, settings.objective),
            slots: self.role.slots(appraisal, settings),
            objective: settings.objective,
            lead_time: self.lead_time(appraisal),
            notice: self.notice,
            outlook: outlook.as_ref(),
            record: self.demand.record_load(),
            usual_rate: self.demand.usual_rate(),
            outages: self.demand.outages(),
            late_by_interruptions: self.placement.late_by_interruptions(),
        };
        let projected = (!is_active).then(|| self.shadow.project(&real));
        let plan = self.planner.plan(projected.as_ref().map_or(&real, |(situation, _)| situation), settings);
        let shadow = projected.map(|(_, state)| state);
        self.tick = Some(Tick { plan, size, lead_time: real.lead_time, futility, shadow, sensed });
        self.follow_link(observation);
    }

    /// The fleet as it is, or a recent decision that it may not have caught up with.
    fn units_to_start_from(&self, appraisal: &Appraisal, now: Timestamp) -> u32 {
        let sound = self.role.pools.iter().map(|pool| Some(pool.size()? - pool.stand_ins_needed()));
        let fleet = appraisal.units(sound).map(whole_units);
        let replicas: Option<u32> = self.role.pools.iter().map(PoolState::size).sum();
        let is_recent = |decided: &Decided| now.duration_since(decided.at) < INHERITED_FOR;
        match self.placement.inherited().filter(|decided| fleet.is_none() || is_recent(decided)) {
            // Replicas beyond that decision were added by hand, or have yet to go.
            Some(decided) => decided.units + replicas.unwrap_or(0).saturating_sub(decided.replicas.0),
            None => fleet.unwrap_or(0),
        }
    }

    fn lead_time(&self, appraisal: &Appraisal) -> LeadTime {
        LeadTime { startup: self.role.startup(appraisal.leading, &self.settings).0.value, lead: self.settings.lead }
    }
}

/// Checks one reading, past or present, and learns from it.
fn learn(
    role: &mut Role,
    validator: &mut Validator,
    observation: &Observation,
    settings: &Settings,
    demand: &DemandModel,
    savings: Savings,
) -> (Believed, Vec<Option<CapacityChange>>) {
    let before = role.appraise(settings, demand, savings);
    let believed = validator.check(observation, role.expectation(&before, settings, demand.has_history()));
    role.learn_costs(observation, &believed, &before, settings);

    let after = role.appraise(settings, demand, savings);
    let changes = role.capacity_changes(&after);
    role.learn_lateness(observation, &believed, &after, settings);
    (believed, changes)
}
