//! What the Lease holder writes: each scaler's status, then its HPAs, then Events; and each budget's status.

use std::{
    collections::HashMap,
    fmt::Display,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use futures::{StreamExt, stream};
use jiff::Timestamp;

use super::{
    Control, Options, actuation,
    announce::{self, Announcement},
    budget_status::Outcome,
    conditions::{self, Obstacle},
    departures,
    entry::Entry,
    news::is_news,
    pool::Pool,
    service::Service,
    status, summary,
};
use crate::{
    cluster::{
        Budgets, ClusterError, Events, Hpa, HpaWish, Hpas, Key, MetricsApi, Pods, ScalerObject, Scalers, Store,
        Targets,
        status::{Status, WholeStatus},
    },
    spec::{HpaOwnership, Mode, SpecError},
};

pub(super) const CALLS_AT_ONCE: usize = 16;

pub(super) struct Publisher {
    control: Control,
    scalers: Scalers,
    budgets: Budgets,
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
            budgets: Budgets(client.clone()),
            hpas,
            watched_hpas,
            targets,
            events: Events::new(client.clone(), &options.identity),
            pods: options.steer_scale_down.then(|| Pods(client.clone())),
        }
    }

    pub async fn publish(
        &self,
        services: &mut HashMap<String, Service>,
        refused: &[(Arc<ScalerObject>, SpecError)],
        metrics_api: &MetricsApi,
    ) {
        let now = Timestamp::now();
        let mut claims = HashMap::new();
        let mut services: Vec<_> = services.values_mut().collect();
        // Of two scalers for one workload, the one that is scaling it keeps it; else the elder gets it.
        services.sort_by_key(|service| (!service.roles.iter().any(has_own_hpa), service.object.created));
        let mut planned = Vec::new();
        for service in services {
            let judge = |entry: &Entry| {
                let obstacle = entry.settings.manages_hpa().then(|| self.obstacle(entry, &mut claims)).flatten();
                (
                    ownership(entry, obstacle.as_ref(), metrics_api),
                    conditions::of(entry, obstacle.as_ref(), metrics_api),
                )
            };
            let (ownerships, findings): (Vec<_>, Vec<_>) = service.roles.iter().map(judge).unzip();
            planned.push((ownerships, summary::of(service, findings, now), service));
        }
        // If the writes run out of time, it is not a growing fleet that waits.
        planned.sort_by_key(|(_, status, service)| {
            status.service.desired_replicas <= service.object.status.desired_replicas
        });
        let each = async |(ownerships, status, service): (Vec<Ownership>, WholeStatus, &mut Service)| {
            self.publish_service(service, &status, &ownerships).await;
        };
        stream::iter(planned).for_each_concurrent(CALLS_AT_ONCE, each).await;

        let each = async |(object, error): &(Arc<ScalerObject>, SpecError)| {
            let mut roles = object.roles.clone();
            for role in &mut roles {
                role.status.decision = None;
            }
            let status =
                WholeStatus { service: status::undecided(object, vec![conditions::invalid(error)], now), roles };
            if self.write_status(object, &status).await == Some(true) {
                self.announce(object, announce::changes(&object.status, &status.service)).await;
            }
        };
        stream::iter(refused).for_each_concurrent(CALLS_AT_ONCE, each).await;
    }

    async fn publish_service(&self, service: &mut Service, whole: &WholeStatus, ownerships: &[Ownership]) {
        let status_at = |place: usize| whole.roles.get(place).map_or(&whole.service, |role| &role.status);
        for (place, entry) in service.roles.iter_mut().enumerate() {
            if ownerships[place] == Ownership::Keep || entry.settings.hpa == HpaOwnership::None {
                self.mark_departures(entry, status_at(place)).await;
            }
            entry.note_published(status_at(place));
        }
        // An HPA must not be let loose on a count that the metric does not show yet.
        let Some(written) = self.write_status(&service.object, whole).await else { return };
        let removed = self.remove_unwanted_hpas(service, ownerships).await;
        let mut announcements = announce::changes(&service.object.status, &whole.service);
        for (place, entry) in service.roles.iter_mut().enumerate() {
            let outcome = match &removed {
                Ok(()) => self.write_hpas(entry, status_at(place), ownerships[place]).await,
                Err(error) => Err(error.clone()),
            };
            entry.write_problem = outcome.err().map(|error| format!("cannot write the HPA or the size: {error}"));
            if entry.write_problem.is_some() {
                self.control.counters.failed_writes.fetch_add(1, Relaxed);
            }
            if entry.settings.role.is_some() {
                announcements.extend(announce::workloads_left(&entry.object.status, status_at(place)));
            }
        }
        if written {
            self.announce(&service.object, announcements).await;
        }
        for entry in &mut service.roles {
            self.announce_capacity(entry).await;
        }
    }

    pub async fn publish_budgets(&self, outcomes: &[Outcome]) {
        for outcome in outcomes {
            let (budget, status) = (&outcome.budget, outcome.status(Timestamp::now()));
            if status == budget.status || !self.control.leadership().is_held() {
                continue;
            }
            if self.is_written(self.budgets.write_status(budget, &status).await, &budget.name) {
                for Announcement { is_warning, reason, note } in
                    announce::of_conditions(&budget.status.conditions, &status.conditions)
                {
                    tracing::info!(budget = budget.name, reason, "{note}");
                    self.events.publish(&budget.reference(), is_warning, &reason, &note).await;
                }
            }
        }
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
    async fn write_status(&self, object: &ScalerObject, status: &WholeStatus) -> Option<bool> {
        if !self.control.leadership().is_held() {
            return None;
        }
        let allowed_share = object.settings.as_ref().map_or(0.0, |settings| settings.objective.allowed_share());
        let mut roles = object.roles.iter().zip(&status.roles);
        let has_news = is_news(&object.status, &status.service, allowed_share)
            || roles.any(|(before, after)| is_news(&before.status, &after.status, allowed_share));
        if !has_news {
            return Some(false);
        }
        self.is_written(self.scalers.write_status(object, status).await, &object.key).then_some(true)
    }

    fn is_written(&self, outcome: Result<(), ClusterError>, object: &impl Display) -> bool {
        let Err(error) = outcome else { return true };
        // If it was edited or deleted since the tick began, the next tick will see that.
        if !error.is(409) && !error.is(404) {
            self.control.counters.failed_writes.fetch_add(1, Relaxed);
            tracing::warn!(%object, %error, "cannot write the status");
        }
        false
    }

    async fn remove_unwanted_hpas(&self, service: &Service, ownerships: &[Ownership]) -> Result<(), ClusterError> {
        if ownerships.contains(&Ownership::Leave) || !self.control.leadership().is_held() {
            return Ok(());
        }
        let keeping = service.roles.iter().zip(ownerships).filter(|(_, ownership)| **ownership == Ownership::Keep);
        let wanted: Vec<Key> =
            keeping.flat_map(|(entry, _)| entry.pools.iter().map(|pool| hpa_key(&entry.object, pool))).collect();
        let Key { namespace, name } = &service.object.key;
        for hpa in self.watched_hpas.starting_with(namespace, &HpaWish::name_for(name, None, None)) {
            if hpa.belongs_to(&service.object) && !wanted.contains(&hpa.key) {
                self.hpas.delete(&hpa).await?;
            }
        }
        Ok(())
    }

    async fn write_hpas(&self, entry: &mut Entry, status: &Status, ownership: Ownership) -> Result<(), ClusterError> {
        for (pool, decided) in entry.pools.iter_mut().zip(&status.pools) {
            pool.moving = !pool.hpas.is_empty()
                && entry.settings.mode == Mode::Active
                && pool.asked() < decided.published_replicas;
        }
        if ownership == Ownership::Keep && self.control.leadership().is_held() {
            for (pool, decided) in entry.pools.iter_mut().zip(&status.pools) {
                self.steer(&entry.object, pool, decided.desired_replicas, entry.settings.min_replicas).await?;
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
        if (plan == 0) != (asked == 0) && (plan == 0 || pool.may_be_woken()) {
            self.targets.resize(&scaler.key.namespace, &reference.target, plan).await?;
        }
        Ok(())
    }

    /// Each is forgotten only once it is written, since the tick may run out of time.
    async fn announce_capacity(&self, entry: &mut Entry) {
        while let Some(first) = entry.unannounced.first_entry() {
            self.announce(&entry.object, vec![first.get().clone()]).await;
            first.remove();
        }
    }

    async fn announce(&self, object: &ScalerObject, announcements: Vec<Announcement>) {
        for Announcement { is_warning, reason, note } in announcements {
            tracing::info!(scaler = %object.key, reason, "{note}");
            self.events.publish(&object.reference(), is_warning, &reason, &note).await;
        }
    }
}

fn hpa_key(scaler: &ScalerObject, pool: &Pool) -> Key {
    Key::new(&scaler.key.namespace, &HpaWish::name_for(&scaler.key.name, scaler.role(), pool.name()))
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
