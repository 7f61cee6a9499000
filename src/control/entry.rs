//! Everything that a replica keeps about one valid scaler, or about one role of it.

use std::{collections::BTreeMap, sync::Arc};

use jiff::{SignedDuration, Timestamp};

use super::{
    ChartPoint, Fitter, Lineage, ScalerView,
    announce::{self, Announcement},
    departures,
    hardware::Hardware,
    history::{Backfill, HistoryJob, REREAD},
    models::ModelSlot,
    pool::Pool,
    work::{Owner, WorkQueue},
};
use crate::{
    allocate::Grant,
    cluster::{
        Hpa, ReplicaState, ScalerObject,
        status::{FormerTarget, Status},
    },
    measure::{Observation, Upstream},
    observe::{Carry, LiveReading, RecentMinutes, Selection, Source},
    scaler::{Checkpoint, FitJob, Fitted, Scaler},
    spec::{Engine, Mode, Settings},
};

/// A replica that has just turned ready needs two scrapes before it reports. That is no fault.
pub const FIRST_SCRAPES: SignedDuration = SignedDuration::from_secs(150);
const MOST_FORMER_TARGETS: usize = 16;

pub(super) struct Entry {
    pub object: Arc<ScalerObject>,
    pub settings: Arc<Settings>,
    pub core: Scaler,
    pub pools: Vec<Pool>,
    /// `None` until the workloads are found.
    pub source: Option<Source>,
    /// What its pods last exported, if it states no engine.
    pub found_engine: Option<Engine>,
    pub former_targets: Vec<FormerTarget>,
    pub backfill: Backfill,
    pub carry: Carry,
    pub pinned: ModelSlot,
    pub candidate: ModelSlot,
    pub external: ModelSlot<crate::forecast::ExternalForecasts>,
    /// From when history arrives until the fit on it is in.
    pub awaits_first_fit: bool,
    pub fit_queued: bool,
    /// `None` when the last tick could not decide.
    pub view: Option<Arc<ScalerView>>,
    pub reading_problem: Option<String>,
    pub write_problem: Option<String>,
    /// Each pool's last change of capacity, which only one decision tells of, until its Event is written.
    pub unannounced: BTreeMap<String, Announcement>,
    /// From this tick's observation until its commit.
    observation: Option<Observation>,
    chart: Arc<Vec<ChartPoint>>,
}

impl Entry {
    pub fn new(object: Arc<ScalerObject>, settings: Arc<Settings>, now: Timestamp) -> Self {
        let mut entry = Self {
            core: Scaler::new(Settings::clone(&settings)).explaining(),
            pools: settings.pools.iter().cloned().map(Pool::new).collect(),
            object,
            settings,
            source: None,
            found_engine: None,
            former_targets: Vec::new(),
            backfill: Backfill::default(),
            carry: Carry::default(),
            pinned: ModelSlot::default(),
            candidate: ModelSlot::default(),
            external: ModelSlot::default(),
            awaits_first_fit: false,
            fit_queued: false,
            view: None,
            reading_problem: None,
            write_problem: None,
            unannounced: BTreeMap::new(),
            observation: None,
            chart: Arc::default(),
        };
        entry.adopt_checkpoint();
        entry.note_former_targets(now);
        entry.note_emptied_target();
        entry
    }

    pub fn update(&mut self, object: Arc<ScalerObject>, settings: Arc<Settings>, now: Timestamp) {
        self.object = object;
        if settings != self.settings {
            self.core.configure(Settings::clone(&settings));
            let mut before = std::mem::take(&mut self.pools);
            for reference in settings.pools.iter().cloned() {
                let kept = before.iter().position(|pool| pool.reference.target == reference.target);
                let mut pool = kept.map_or_else(|| Pool::new(reference.clone()), |index| before.swap_remove(index));
                pool.reference = reference;
                self.pools.push(pool);
            }
            self.settings = settings;
        }
        self.note_former_targets(now);
        self.note_emptied_target();
    }

    /// Takes over the margin, budget and holds of whoever last held the Lease.
    pub fn adopt_checkpoint(&mut self) {
        // What this replica saw as a follower, the holder has announced.
        self.unannounced.clear();
        self.pools.iter_mut().for_each(|pool| pool.published = None);
        let Some(raw) = &self.object.status.checkpoint else { return };
        match serde_json::from_str::<Checkpoint>(&raw.0) {
            Ok(checkpoint) => self.core.restore(&checkpoint),
            Err(error) => {
                tracing::warn!(scaler = %self.object.key, %error, "cannot read the checkpoint; starting afresh");
            }
        }
    }

    fn note_former_targets(&mut self, now: Timestamp) {
        let status = &self.object.status;
        let recorded = status.pools.iter().filter_map(|pool| pool.target.clone());
        let replaced = recorded.map(|target| FormerTarget { target, until: now });
        let former = status.former_targets.iter().cloned().chain(replaced).filter(|former| {
            former.until + self.settings.forecast.kept_history() > now
                && self.pools.iter().all(|pool| pool.reference.target != former.target)
        });
        self.former_targets = former.rev().take(MOST_FORMER_TARGETS).collect();
        self.former_targets.reverse();
    }

    /// A plain target that Foresail took to zero may be woken, unlike one that its owner did.
    fn note_emptied_target(&mut self) {
        let status = &self.object.status;
        for pool in self.pools.iter_mut().filter(|pool| pool.name().is_none()) {
            let before = status.pools.iter().find(|before| before.target.as_ref() == Some(&pool.reference.target));
            pool.was_emptied |= before.is_some_and(|before| before.desired_replicas == 0);
            pool.may_go_to_zero = self.settings.min_replicas == 0;
        }
    }

    /// To follow a refresh of the pools.
    pub fn find_source(&mut self, now: Timestamp) {
        let names = self.pools.iter().filter_map(|pool| pool.pod_names.clone()).collect();
        let found = self.pools.iter().all(|pool| pool.scale.is_ok());
        let mut source = Source::new(&self.object.key.namespace, self.core.settings(), names);
        if let Some(engine) = self.found_engine.filter(|_| !source.is_engine_stated) {
            source.engine = engine;
        }
        self.source = found.then_some(source);
        match &self.source {
            Some(source) => self.backfill.follow(source, self.settings.forecast.kept_history(), now),
            None => self.view = None,
        }
    }

    /// The read of history that is due, if any. With `has_leisure`, its replicas' past readings are fetched too.
    pub fn begin_history(&mut self, at: Timestamp, has_leisure: bool) -> Option<HistoryJob> {
        let source = self.source.as_ref()?;
        // Behind a router, the engines' past shows none of the waiting.
        let wants_readings = has_leisure
            && source.router.is_none()
            && !self.backfill.has_past_readings
            && self.core.wants_past_readings();
        if wants_readings && !self.backfill.is_reading() {
            self.backfill.want(at - REREAD);
        }
        let from = self.backfill.begin(at, self.settings.forecast.kept_history())?;
        let pools = wants_readings.then(|| self.pools.iter().map(|pool| pool.pod_names.clone()).collect());
        let lineage = Lineage { source: source.clone(), former: self.former_targets.clone() };
        Some(HistoryJob { lineage, times: from..at, pools })
    }

    /// Takes the last minutes again, now that late samples are in.
    pub fn take_recent_minutes(&mut self, recent: &RecentMinutes, at: Timestamp) {
        let with_preset = self.source.as_ref().filter(|source| source.counts_demand_in_pods());
        match with_preset.map(|source| recent.demand(source, |minute| self.backfill.ready_in(minute))) {
            Some(Ok(demand)) => self.core.merge_history(&demand),
            _ => self.backfill.want(at - REREAD),
        }
    }

    /// Every HPA that scales one of its workloads.
    pub fn hpas(&self) -> impl Iterator<Item = &Hpa> + Clone {
        self.pools.iter().flat_map(|pool| &pool.hpas).map(Arc::as_ref)
    }

    /// Larger fleets get their history and their fits first.
    pub fn importance(&self) -> u32 {
        self.pools.iter().map(Pool::asked).sum()
    }

    /// What its jobs are queued under.
    pub fn id(&self) -> String {
        format!("{}/{}", self.object.uid, self.settings.role_name().unwrap_or_default())
    }

    pub fn owner(&self) -> Owner {
        Owner { id: self.id(), namespace: self.object.key.namespace.clone(), importance: self.importance() }
    }

    pub fn queue_fit(&mut self, job: FitJob, fits: &WorkQueue<Option<Fitted>>, fitter: &Fitter) {
        fits.add(self.owner(), fitter.clone().run(job, self.object.key.clone()));
        self.fit_queued = true;
    }

    /// A fleet that was sized by a forecast must not shrink because this replica has none yet.
    pub fn is_warming_up(&self) -> bool {
        self.backfill.is_first_read_pending() || self.awaits_first_fit
    }

    /// [`Self::commit`] must follow.
    pub fn observe(
        &mut self,
        at: Timestamp,
        reading: &LiveReading,
        hardware: &Hardware,
        upstream: Option<Upstream>,
    ) -> Option<FitJob> {
        let silent = self.silent_replicas(reading);
        let overdue: Vec<_> = silent.iter().filter(|(_, since)| *since + FIRST_SCRAPES < at).collect();
        self.reading_problem = reading.problem.clone().or(overdue
            .first()
            .map(|(name, _)| format!("{} ready replicas report no metrics, such as {name}", overdue.len())));
        let observation = Observation {
            at,
            traffic: reading.traffic,
            stored: reading.stored,
            upstream,
            history_pending: self.is_warming_up(),
            partial: reading.incomplete || !silent.is_empty(),
            pools: self
                .pools
                .iter_mut()
                .map(|pool| pool.observe(&self.object.key.namespace, reading, hardware))
                .collect(),
        };
        self.backfill.note_ready(at, observation.pools.iter().filter_map(|pool| pool.ready).sum());
        self.core.observe(self.observation.insert(observation))
    }

    pub fn is_observed(&self) -> bool {
        self.observation.is_some()
    }

    pub fn commit(&mut self, grant: &Grant) {
        let Some(observation) = self.observation.take() else { return };
        let decision = self.core.commit(grant);
        let view = ScalerView::record(Arc::clone(&self.settings), &self.core, observation, decision, &mut self.chart);
        self.show(view);
    }

    /// It comes before the write, which may land though it seems to fail.
    pub fn note_published(&mut self, status: &Status) {
        let is_followed = self.settings.mode == Mode::Active && self.view.is_some();
        for (pool, decided) in self.pools.iter_mut().zip(&status.pools) {
            pool.published = is_followed.then_some(decided.published_replicas);
        }
    }

    pub fn rank_departures(&mut self, reading: &LiveReading, hardware: &Hardware) {
        for pool in &mut self.pools {
            pool.departures = departures::rank(pool, &self.object.key.namespace, reading, hardware);
        }
    }

    /// Makes `view` what the status, the Events and the gauges are made of.
    pub fn show(&mut self, view: ScalerView) {
        for (pool, decided) in self.pools.iter().zip(&view.decision.pools) {
            if let Some(change) = decided.capacity_change {
                self.unannounced.insert(
                    pool.reference.name.clone(),
                    announce::capacity_change(self.settings.role_name(), pool.name(), change),
                );
            }
        }
        let usage = self.pools.iter().map(|pool| pool.usage.clone()).collect();
        self.view = Some(Arc::new(ScalerView { usage, ..view }));
    }

    /// The ready replicas that are missing from a sum over pods, and since when each is ready.
    fn silent_replicas(&self, reading: &LiveReading) -> Vec<(String, Timestamp)> {
        let ready = || self.pools.iter().flat_map(|pool| pool.in_state(ReplicaState::Ready));
        // Labels may select series that name other pods than the target's, so they can only be counted.
        let by_labels = self.source.as_ref().is_some_and(|source| matches!(source.selection, Selection::Labels(_)));
        if !reading.summed_over_pods || (by_labels && reading.pods.len() >= ready().count()) {
            return Vec::new();
        }
        let silent = ready().filter(|replica| !replica.pods.iter().any(|pod| reading.pods.contains_key(&pod.name)));
        silent.map(|replica| (replica.name().to_owned(), replica.ready_since().unwrap_or_default())).collect()
    }
}
