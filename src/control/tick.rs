//! The tick: objects, then one batch of queries, then a decision for each scaler, then the writes.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use arc_swap::ArcSwap;
use futures::{FutureExt, StreamExt, future::join, stream};
use jiff::Timestamp;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until, timeout},
};
use tracing::{Instrument, debug_span};

use super::{
    Control, Options, Snapshot,
    budget_status::Outcome,
    hardware::Hardware,
    history::{HistoryRead, REREAD},
    publish::{CALLS_AT_ONCE, Publisher},
    roster::Roster,
    service::Service,
    sharing::Sharing,
    work::WorkQueue,
};
use crate::{
    cluster::{
        Budgets, Election, Hpa, Hpas, Key, MetricsApi, Pod, Pods, ScalerObject, Scalers, Store, Targets,
        find_metrics_api,
    },
    measure::Upstream,
    observe::{GpusByPod, Prometheus, QueryError, RecentMinutes, Source, find_engines, read_gpus, read_live},
    scaler::Fitted,
    units::floor_minute,
};

/// Each phase of a tick gives up after this, so that the whole stays well inside a minute.
const PHASE_DEADLINE: Duration = Duration::from_secs(10);
const OWN_QUERY_DEADLINE: Duration = Duration::from_secs(4);
/// The Lease is let go when a tick is this much overdue.
const STALLED: Duration = Duration::from_secs(45);
/// ConfigMaps, GPUs and the metrics API's owner are looked at once in this many ticks.
const SLOW_CHECK_TICKS: u32 = 4;
const HISTORY_READS_AT_ONCE: usize = 3;
/// With more reads and fits than this waiting, as after a start, forecasts come first and past readings later.
const BACKLOG: usize = 16;
/// Each holds a copy of its history, so reads wait while fitting lags this far.
const MOST_WAITING_FITS: usize = 64;

pub struct Controller {
    options: Options,
    control: Control,
    client: kube::Client,
    prometheus: Prometheus,
    targets: Arc<Targets>,
    publisher: Publisher,
    pods: Store<Pod>,
    hpas: Store<Hpa>,
    hardware: Hardware,
    roster: Roster,
    metrics_api: MetricsApi,
    was_holder: bool,
    reread_until: Timestamp,
    histories: WorkQueue<Result<HistoryRead, QueryError>>,
    /// `None` from a fit that panicked.
    fits: WorkQueue<Option<Fitted>>,
    retrain: mpsc::Receiver<Key>,
    election: Option<Election>,
}

impl Controller {
    /// Returns once the watches have listed what there is.
    pub async fn start(client: kube::Client, prometheus: Prometheus, options: Options) -> Self {
        let (scalers, pods, hpas) =
            (Scalers(client.clone()).watch(), Pods(client.clone()).watch(), Hpas::new(client.clone()).watch());
        let nodes = options.node_signs.clone().watch(client.clone());
        tokio::join!(scalers.synced(), pods.synced(), hpas.synced(), nodes.synced());
        let budgets = Budgets(client.clone()).watch().await;
        let (election, leadership) = Election::new(client.clone(), &options.identity);
        let (requests, retrain) = mpsc::channel(1024);
        let snapshot = Arc::new(ArcSwap::from_pointee(Snapshot::default()));
        let control = Control { scalers, budgets, leadership, snapshot, retrain: requests, counters: Arc::default() };
        let targets = Arc::new(Targets::new(client.clone()));
        Self {
            publisher: Publisher::new(&client, &options, control.clone(), Arc::clone(&targets), hpas.clone()),
            histories: WorkQueue::new(HISTORY_READS_AT_ONCE),
            fits: WorkQueue::new(options.fitter.threads()),
            roster: Roster::new(options.allow_own_queries),
            options,
            control,
            client,
            prometheus,
            targets,
            pods,
            hpas,
            hardware: Hardware { nodes, gpus: GpusByPod::new() },
            metrics_api: MetricsApi::Unavailable("it has not been asked yet".into()),
            was_holder: false,
            reread_until: Timestamp::MIN,
            retrain,
            election: Some(election),
        }
    }

    pub fn control(&self) -> Control {
        self.control.clone()
    }

    /// Ticks until `shutdown`, then hands the Lease over.
    pub async fn run(mut self, shutdown: impl Future<Output = ()>) {
        let Some(mut election) = self.election.take() else { return };
        let (control, patience) = (self.control(), self.options.interval + STALLED);
        let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
        // On its own task, so that a long stretch of computing does not delay a renewal.
        let electing = tokio::spawn(async move {
            let is_working = || control.snapshot().completed.is_some_and(|at| at.elapsed() < patience);
            tokio::select! {
                () = election.run(is_working) => {}
                _ = stopped => {}
            }
            election.release().await;
        });
        tokio::select! {
            () = Box::pin(self.tick_for_ever()) => {}
            () = shutdown => {}
        }
        drop(stop);
        if let Err(error) = electing.await {
            tracing::error!(%error, "the election failed");
        }
    }

    async fn tick_for_ever(&mut self) {
        let (mut scalers, mut leadership) = (self.control.scalers.clone(), self.control.leadership.clone());
        loop {
            let began = Instant::now();
            self.tick(began).instrument(debug_span!("tick")).await;
            // An edit, such as a pin in an incident, or a takeover does not wait out the interval.
            let (soonest, mut next) = (began + self.options.interval / 5, began + self.options.interval);
            loop {
                tokio::select! {
                    biased;
                    Some((id, read)) = self.histories.next() => self.take_history(&id, read),
                    Some((id, fitted)) = self.fits.next() => self.take_fit(&id, fitted),
                    Some(key) = self.retrain.recv() => {
                        let named = self.roster.entries().filter(|entry| entry.object.key == key);
                        named.for_each(|entry| entry.core.request_retrain());
                    }
                    () = sleep_until(next) => break,
                    Ok(()) = leadership.changed() => if self.control.leadership().is_held() && !self.was_holder {
                        next = Instant::now();
                    },
                    () = async { sleep_until(soonest).await; scalers.changed().await } => if self.has_edits() {
                        break;
                    },
                }
            }
        }
    }

    fn scalers(&self) -> Vec<Arc<ScalerObject>> {
        self.control.scalers().into_iter().filter(|object| !object.deleting).collect()
    }

    fn has_edits(&self) -> bool {
        self.scalers().iter().any(|object| self.roster.is_news(object))
    }

    async fn tick(&mut self, began: Instant) {
        let is_holder = self.control.leadership().is_held();
        self.roster.follow(self.scalers(), is_holder && !self.was_holder, self.now());
        self.was_holder = is_holder;
        self.histories.retain(|id| self.roster.knows(id));
        self.fits.retain(|id| self.roster.knows(id));
        self.follow_workloads().await;
        self.follow_engines().await;
        let budgets = self.decide().await;
        if is_holder {
            let scalers = self.publisher.publish(&mut self.roster.services, &self.roster.refused, &self.metrics_api);
            let writes = join(scalers, self.publisher.publish_budgets(&budgets));
            if timeout(PHASE_DEADLINE, writes).await.is_err() {
                tracing::info!("the remaining writes wait for the next tick");
            }
        }
        let views = self.roster.services.values().map(|service| {
            (service.object.key.clone(), service.roles.iter().filter_map(|entry| entry.view.clone()).collect())
        });
        self.control.snapshot.store(Arc::new(Snapshot {
            scalers: views.collect(),
            completed: Some(Instant::now()),
            tick_took: began.elapsed(),
            fits_waiting: self.fits.waiting(),
        }));
        self.control.counters.ticks.fetch_add(1, Relaxed);
    }

    fn is_slow_check_due(&self) -> bool {
        self.control.counters.ticks.load(Relaxed).is_multiple_of(SLOW_CHECK_TICKS.into())
    }

    fn now(&self) -> Timestamp {
        Timestamp::now() - self.options.query_delay
    }

    async fn follow_workloads(&mut self) {
        let slow_check_due = self.is_slow_check_due();
        let mut by_target = BTreeMap::<_, Vec<_>>::new();
        for hpa in self.hpas.all() {
            by_target.entry(Key::new(&hpa.key.namespace, &hpa.target_name)).or_default().push(hpa);
        }
        for entry in self.roster.entries() {
            for pool in &mut entry.pools {
                let named = by_target.get(&Key::new(&entry.object.key.namespace, &pool.reference.target.name));
                pool.hpas =
                    named.into_iter().flatten().filter(|hpa| hpa.scales(&pool.reference.target)).cloned().collect();
            }
        }

        let (client, targets, pods) = (&self.client, &self.targets, &self.pods);
        let every = self.options.interval * SLOW_CHECK_TICKS;
        let refresh = stream::iter(self.roster.entries()).for_each_concurrent(CALLS_AT_ONCE, async |entry| {
            let (namespace, settings) = (&entry.object.key.namespace, &entry.settings);
            for pool in &mut entry.pools {
                pool.refresh_scale(namespace, targets, pods).await;
            }
            if entry.pinned.refresh(client, namespace, settings.model.as_ref(), every).await {
                entry.core.set_pinned(entry.pinned.model.clone());
            }
            if entry.candidate.refresh(client, namespace, settings.candidate.as_ref(), every).await {
                entry.core.set_candidate(entry.candidate.model.clone());
            }
            if entry.external.refresh(client, namespace, settings.external.as_ref(), every).await {
                entry.core.set_external(entry.external.model.clone());
            }
        });
        let check_due = slow_check_due || self.metrics_api != MetricsApi::Foresail;
        let check = async { if check_due { Some(find_metrics_api(client).await) } else { None } };
        if let (_, Some(found)) = join(timeout(PHASE_DEADLINE, refresh), check).await {
            self.metrics_api = found;
        }

        let now = self.now();
        for entry in self.roster.entries() {
            entry.pools.iter_mut().for_each(|pool| pool.refresh_replicas(&entry.object.key.namespace, &self.pods));
            entry.find_source(now);
        }
    }

    async fn follow_engines(&mut self) {
        let (now, slow_check_due) = (self.now(), self.is_slow_check_due());
        let mut entries: Vec<_> = self.roster.entries().collect();
        entries.retain(|entry| {
            let is_due = slow_check_due || entry.found_engine.is_none();
            is_due && entry.source.as_ref().is_some_and(|source| !source.is_engine_stated)
        });
        let sources: Vec<&Source> = entries.iter().filter_map(|entry| entry.source.as_ref()).collect();
        let found = find_engines(&self.prometheus.within(OWN_QUERY_DEADLINE), &sources, now).await;
        for (entry, engine) in entries.into_iter().zip(found) {
            if let Some(engine) = engine.filter(|engine| entry.found_engine != Some(*engine)) {
                tracing::info!(scaler = %entry.object.key, engine = engine.name(), "found the engine");
                entry.found_engine = Some(engine);
                entry.find_source(now);
            }
        }
    }

    async fn decide(&mut self) -> Vec<Outcome> {
        let (at, gpus_due) = (self.now(), self.is_slow_check_due() && !self.roster.services.is_empty());
        let mut services: Vec<&mut Service> = self.roster.services.values_mut().collect();
        services.sort_by_key(|service| std::cmp::Reverse(service.importance()));
        let roles = services.iter().flat_map(|service| &service.roles);
        let sources: Vec<&Source> = roles.filter_map(|entry| entry.source.as_ref()).collect();

        let reread_due = floor_minute(at) > std::mem::replace(&mut self.reread_until, floor_minute(at));
        let reread = async {
            let with_preset: Vec<_> = sources.iter().copied().filter(|source| source.counts_demand_in_pods()).collect();
            let prometheus = self.prometheus.within(PHASE_DEADLINE);
            if reread_due { Some(RecentMinutes::read(&prometheus, &with_preset, at - REREAD..at).await) } else { None }
        };
        let live = read_live(&self.prometheus, &sources, at, PHASE_DEADLINE, OWN_QUERY_DEADLINE);
        let gpus =
            async { if gpus_due { Some(read_gpus(&self.prometheus.within(PHASE_DEADLINE), at).await) } else { None } };
        let (readings, recent, gpus) = tokio::join!(live, reread, gpus);
        if let Some(gpus) = gpus {
            // Unknown is not unhealthy.
            self.hardware.gpus = gpus.unwrap_or_default();
        }

        let sharing = Sharing::new(self.control.budgets(), &mut services, &self.pods, &self.hardware);
        let (mut readings, mut bids) = (readings.into_iter(), Vec::new());
        for service in &mut services {
            let _span = debug_span!("scaler", scaler = %service.object.key).entered();
            let mut upstream = None;
            for entry in &mut service.roles {
                let Some(mut reading) = entry.source.as_ref().and_then(|_| readings.next()) else {
                    upstream = Some(Upstream::UNKNOWN);
                    continue;
                };
                if let Some(recent) = &recent {
                    entry.take_recent_minutes(recent, at);
                }
                reading.settle(&mut entry.carry, at);
                match entry.observe(at, &reading, &self.hardware, upstream) {
                    Some(job) => entry.queue_fit(job, &self.fits, &self.options.fitter),
                    None => entry.awaits_first_fit &= entry.fit_queued,
                }
                upstream = Some(entry.core.passed_on());
                if self.options.steer_scale_down {
                    entry.rank_departures(&reading, &self.hardware);
                }
                let has_leisure = self.histories.waiting() + self.fits.waiting() < BACKLOG;
                if let Some(job) = entry.begin_history(at, has_leisure) {
                    let (room, reading) = (self.fits.shorter_than(MOST_WAITING_FITS), job.run(self.prometheus.clone()));
                    self.histories.add(entry.owner(), room.then(|()| reading));
                }
            }
            bids.push(service.bid());
        }

        let refused: Vec<&ScalerObject> = self.roster.refused.iter().map(|(object, _)| &**object).collect();
        let budgets = sharing.arbitrate(&mut services, &mut bids, &refused);
        services.iter_mut().zip(bids).for_each(|(service, bid)| service.commit(&bid.grants));
        budgets
    }

    fn take_history(&mut self, id: &str, read: Result<HistoryRead, QueryError>) {
        let now = self.now();
        let Some(entry) = self.roster.working_or_set_aside(id) else { return };
        match &read {
            Ok(HistoryRead { demand, readings }) => {
                match readings {
                    Some(Ok(minutes)) => entry.core.learn_from_past(minutes),
                    Some(Err(error)) => tracing::warn!(scaler = %entry.object.key, %error, "cannot read past readings"),
                    None => {}
                }
                entry.backfill.has_past_readings |= readings.is_some();
                entry.core.merge_history(demand);
                if entry.backfill.is_first_read_pending() {
                    entry.awaits_first_fit = true;
                    // At once, so that reads and fits keep pace with each other between the ticks.
                    if let Some(job) = entry.core.fit_on_history() {
                        entry.queue_fit(job, &self.fits, &self.options.fitter);
                    }
                }
            }
            Err(error) => {
                self.control.counters.failed_history_reads.fetch_add(1, Relaxed);
                if entry.backfill.error.as_ref() != Some(error) {
                    tracing::warn!(scaler = %entry.object.key, %error, "cannot read history");
                }
            }
        }
        entry.backfill.finish(read.err(), now);
    }

    fn take_fit(&mut self, id: &str, fitted: Option<Fitted>) {
        self.control.counters.fits.fetch_add(1, Relaxed);
        let Some(entry) = self.roster.working_or_set_aside(id) else { return };
        entry.fit_queued = false;
        if let Some(fitted) = fitted {
            entry.core.install(fitted);
        } else {
            tracing::error!(scaler = %entry.object.key, "a fit failed; the last model stays");
        }
    }
}
