//! What the Lease holder writes: each scaler's status, then its HPAs, then Events.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use futures::{StreamExt, stream};
use jiff::Timestamp;

use super::{
    Control, Options, actuation,
    announce::{self, Announcement},
    conditions::{self, Obstacle},
    departures,
    entry::Entry,
    news::is_news,
    pool::Pool,
    status,
};
use crate::{
    cluster::{
        ClusterError, Events, Hpa, HpaWish, Hpas, Key, MetricsApi, Pods, ScalerObject, Scalers, Store, Targets,
        status::Status,
    },
    spec::{HpaOwnership, Mode, SpecError},
};

pub(super) const CALLS_AT_ONCE: usize = 16;

pub(super) struct Publisher {
    control: Control,
    scalers: Scalers,
    hpas: Hpas,
    watched_hpas: Store<Hpa>,
    targets: Arc<Targets>,
    events: Events,
    /// Set if pods are marked before a scale-down.
    pods: Option<Pods>,
}

/// What is to become of a scaler's own HPAs.
#[derive(Clone, Copy, PartialEq)]
enum Ownership {
    Keep,
    /// They may be needed again at any moment, and cannot be judged now.
    Leave,
    Remove,
}

impl Publisher {
    pub fn new(
        client: &kube::Client,
        options: &Options,
        control: Control,
        targets: Arc<Targets>,
        watched_hpas: Store<Hpa>,
    ) -> Self {
        let (scalers, hpas) = (Scalers(client.clone()), Hpas::new(client.clone()));
        Self {
            control,
            scalers,
            hpas,
            watched_hpas,
            targets,
            events: Events::new(client.clone(), &options.identity),
            pods: options.steer_scale_down.then(|| Pods(client.clone())),
        }
    }

    pub async fn publish(
        &self,
        entries: &mut HashMap<String, Entry>,
        refused: &[(Arc<ScalerObject>, SpecError)],
        metrics_api: &MetricsApi,
    ) {
        let now = Timestamp::now();
        let mut claims = HashMap::new();
        let mut entries: Vec<_> = entries.values_mut().collect();
        // Of two scalers for one workload, the one that is scaling it keeps it; else the elder gets it.
        entries.sort_by_key(|entry| (!has_own_hpa(entry), entry.object.created));
        let mut planned: Vec<_> = (entries.into_iter())
            .map(|entry| {
                let obstacle = entry.settings.manages_hpa().then(|| self.obstacle(entry, &mut claims)).flatten();
                let status = status::of(entry, conditions::of(entry, obstacle.as_ref(), metrics_api), now);
                (ownership(entry, obstacle.as_ref(), metrics_api), status, entry)
            })
            .collect();
        // If the writes run out of time, it is not a growing fleet that waits.
        planned.sort_by_key(|(_, status, entry)| status.desired_replicas <= entry.object.status.desired_replicas);

        let each = async |(ownership, status, entry): (Ownership, Status, &mut Entry)| {
            let object = Arc::clone(&entry.object);
            if ownership == Ownership::Keep || entry.settings.hpa == HpaOwnership::None {
                self.mark_departures(entry, &status).await;
            }
            // An HPA must not be let loose on a count that the metric does not show yet.
            let Some(written) = self.write_status(&object, &status).await else { return };
            let outcome = self.write_hpas(entry, &status, ownership).await;
            entry.write_problem = outcome.err().map(|error| format!("cannot write the HPA or the size: {error}"));
            if entry.write_problem.is_some() {
                self.control.counters.failed_writes.fetch_add(1, Relaxed);
            }
            if written {
                self.announce_changes(&object, &status).await;
            }
            self.announce_capacity(entry).await;
        };
        stream::iter(planned).for_each_concurrent(CALLS_AT_ONCE, each).await;

        let each = async |(object, error): &(Arc<ScalerObject>, SpecError)| {
            let status = status::undecided(object, vec![conditions::invalid(error)], now);
            if self.write_status(object, &status).await == Some(true) {
                self.announce_changes(object, &status).await;
            }
        };
        stream::iter(refused).for_each_concurrent(CALLS_AT_ONCE, each).await;
    }

    fn obstacle(&self, entry: &Entry, claims: &mut HashMap<(Key, String), Key>) -> Option<Obstacle> {
        let scaler = &entry.object;
        let rivals = Hpa::rivals(scaler, entry.hpas());
        entry.pools.iter().find_map(|pool| {
            let target = &pool.reference.target;
            let claim = (Key::new(&scaler.key.namespace, &target.name), target.kind.clone());
            let claimant = claims.entry(claim).or_insert_with(|| scaler.key.clone());
            if *claimant != scaler.key {
                return Some(Obstacle::RivalScaler(claimant.clone()));
            }
            if let Some(rival) = rivals.iter().find(|hpa| hpa.scales(target)) {
                return Some(Obstacle::RivalHpa(rival.key.clone()));
            }
            let name = hpa_key(scaler, pool);
            self.watched_hpas.get(&name).filter(|hpa| !hpa.belongs_to(scaler)).map(|_| Obstacle::NameTaken(name))
        })
    }

    /// It comes before the status, which publishes the lower count. A failure here does not hold that up.
    async fn mark_departures(&self, entry: &Entry, status: &Status) {
        let is_scaling = entry.settings.mode == Mode::Active && self.control.leadership().is_held();
        let Some(pods) = self.pods.as_ref().filter(|_| is_scaling) else { return };
        let key = &entry.object.key;
        for (pool, decided) in entry.pools.iter().zip(&status.pools) {
            if let Err(error) = departures::mark(pods, &key.namespace, &pool.departures, decided.desired_replicas).await
            {
                self.control.counters.failed_writes.fetch_add(1, Relaxed);
                tracing::warn!(scaler = %key, %error, "cannot mark the pods that are to go");
            }
        }
    }

    /// Whether there was news to write, or `None` if the status could not be brought up to date.
    async fn write_status(&self, object: &ScalerObject, status: &Status) -> Option<bool> {
        if !self.control.leadership().is_held() {
            return None;
        }
        let allowed_share = object.settings.as_ref().map_or(0.0, |settings| settings.objective.allowed_share());
        if !is_news(&object.status, status, allowed_share) {
            return Some(false);
        }
        match self.scalers.write_status(object, status).await {
            Ok(()) => Some(true),
            // It was edited or deleted since the tick began, which the next tick will see.
            Err(error) if error.is(409) || error.is(404) => None,
            Err(error) => {
                self.control.counters.failed_writes.fetch_add(1, Relaxed);
                tracing::warn!(scaler = %object.key, %error, "cannot write the status");
                None
            }
        }
    }

    async fn write_hpas(&self, entry: &mut Entry, status: &Status, ownership: Ownership) -> Result<(), ClusterError> {
        let scaler = &entry.object;
        for (pool, decided) in entry.pools.iter_mut().zip(&status.pools) {
            pool.moving = !pool.hpas.is_empty()
                && entry.settings.mode == Mode::Active
                && pool.asked() < decided.published_replicas;
        }
        if ownership == Ownership::Leave || !self.control.leadership().is_held() {
            return Ok(());
        }
        let wanted =
            |hpa: &Hpa| ownership == Ownership::Keep && entry.pools.iter().any(|pool| hpa_key(scaler, pool) == hpa.key);
        for hpa in self.watched_hpas.starting_with(&scaler.key.namespace, &HpaWish::name_for(&scaler.key.name, None)) {
            if hpa.belongs_to(scaler) && !wanted(&hpa) {
                self.hpas.delete(&hpa).await?;
            }
        }
        if ownership == Ownership::Keep {
            for (pool, decided) in entry.pools.iter_mut().zip(&status.pools) {
                self.steer(scaler, pool, decided.desired_replicas, entry.settings.min_replicas).await?;
            }
        }
        Ok(())
    }

    async fn steer(
        &self,
        scaler: &ScalerObject,
        pool: &mut Pool,
        plan: u32,
        min_replicas: u32,
    ) -> Result<(), ClusterError> {
        let Some(actuation) = actuation::of(pool, plan, min_replicas) else { return Ok(()) };
        let (reference, asked, key) = (&pool.reference, pool.asked(), hpa_key(scaler, pool));
        let existing = self.watched_hpas.get(&key);
        let wish = HpaWish {
            name: key.name,
            target: reference.target.clone(),
            pool: pool.name().map(str::to_owned),
            limits: actuation.limits,
        };
        pool.moving = plan != asked;
        let in_place = pool
            .applied
            .as_ref()
            .zip(existing)
            .is_some_and(|((last, digest), hpa)| *last == wish && *digest == hpa.spec_digest);
        if !in_place {
            let digest = self.hpas.apply(scaler, &wish).await?.spec_digest;
            pool.applied = Some((wish, digest));
        }
        // An HPA neither takes a workload to zero nor wakes one.
        if pool.may_be_woken() && (plan == 0) != (asked == 0) {
            self.targets.resize(&scaler.key.namespace, &reference.target, plan).await?;
        }
        Ok(())
    }

    async fn announce_changes(&self, object: &ScalerObject, status: &Status) {
        for announcement in announce::changes(&object.status, status) {
            self.announce(object, &announcement).await;
        }
    }

    /// Each is forgotten only once it is written, since the tick may run out of time.
    async fn announce_capacity(&self, entry: &mut Entry) {
        while let Some(first) = entry.unannounced.first_entry() {
            self.announce(&entry.object, first.get()).await;
            first.remove();
        }
    }

    async fn announce(&self, object: &ScalerObject, announcement: &Announcement) {
        let Announcement { is_warning, reason, note } = announcement;
        tracing::info!(scaler = %object.key, reason, "{note}");
        self.events.publish(object, *is_warning, reason, note).await;
    }
}

fn hpa_key(scaler: &ScalerObject, pool: &Pool) -> Key {
    Key::new(&scaler.key.namespace, &HpaWish::name_for(&scaler.key.name, pool.name()))
}

fn has_own_hpa(entry: &Entry) -> bool {
    entry.hpas().any(|hpa| hpa.belongs_to(&entry.object))
}

fn ownership(entry: &Entry, obstacle: Option<&Obstacle>, metrics_api: &MetricsApi) -> Ownership {
    match metrics_api {
        _ if !entry.settings.manages_hpa() || obstacle.is_some() => Ownership::Remove,
        MetricsApi::OtherAdapter => Ownership::Remove,
        _ if entry.view.is_none() => Ownership::Leave,
        MetricsApi::Foresail => Ownership::Keep,
        // One that exists goes on following the plan, so that its fence is right when the API is back.
        _ if has_own_hpa(entry) => Ownership::Keep,
        _ => Ownership::Leave,
    }
}
