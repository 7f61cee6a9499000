//! The way to each replica, and which of them fail.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::Upstream;
use crate::admission::ReplicaId;

/// A replica that fails at once always looks the least loaded, and would draw every request.
const FAILURES_IN_A_ROW: u32 = 3;
const ASIDE_AFTER_FAILURES: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Serving,
    SetAside,
    /// Set aside, and due to be checked.
    OnProbation,
}

struct Entry {
    upstream: Arc<Upstream>,
    failures: u32,
    aside_until: Option<Duration>,
}

#[derive(Default)]
pub(super) struct Upstreams {
    entries: BTreeMap<ReplicaId, Entry>,
    asked_for_any: usize,
}

impl Upstreams {
    pub fn add(&mut self, upstream: Arc<Upstream>) {
        self.entries.insert(upstream.id, Entry { upstream, failures: 0, aside_until: None });
    }

    pub fn remove(&mut self, id: ReplicaId) {
        self.entries.remove(&id);
    }

    /// It must be one that the dispatcher serves on.
    pub fn get(&self, id: ReplicaId) -> Arc<Upstream> {
        Arc::clone(&self.entries[&id].upstream)
    }

    /// Those that serve, in turn.
    pub fn any(&mut self) -> Option<Arc<Upstream>> {
        self.asked_for_any += 1;
        let serving = || self.entries.values().filter(|entry| entry.aside_until.is_none());
        let chosen = serving().nth(self.asked_for_any.checked_rem(serving().count())?)?;
        Some(Arc::clone(&chosen.upstream))
    }

    pub fn all(&self, now: Duration) -> Vec<(Arc<Upstream>, Health)> {
        let health = |entry: &Entry| match entry.aside_until {
            None => Health::Serving,
            Some(until) if now < until => Health::SetAside,
            Some(_) => Health::OnProbation,
        };
        self.entries.values().map(|entry| (Arc::clone(&entry.upstream), health(entry))).collect()
    }

    /// The upstream, if this is news.
    pub fn set_aside(&mut self, id: ReplicaId, until: Duration) -> Option<&Upstream> {
        let entry = self.entries.get_mut(&id)?;
        entry.aside_until.replace(until).is_none().then_some(&entry.upstream)
    }

    /// False for one that has been removed meanwhile.
    pub fn take_back(&mut self, id: ReplicaId) -> bool {
        self.entries.get_mut(&id).map(|entry| (entry.failures, entry.aside_until) = (0, None)).is_some()
    }

    /// For how long to set it aside, if at all. Requests that fail anywhere must not take the whole fleet out.
    pub fn record(&mut self, id: ReplicaId, has_failed: bool) -> Option<Duration> {
        let entry = self.entries.get_mut(&id)?;
        entry.failures = if has_failed { entry.failures + 1 } else { 0 };
        let is_due = entry.failures >= FAILURES_IN_A_ROW;
        let aside = || self.entries.values().filter(|entry| entry.aside_until.is_some()).count();
        (is_due && 2 * (aside() + 1) <= self.entries.len()).then_some(ASIDE_AFTER_FAILURES)
    }
}
