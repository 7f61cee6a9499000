//! Which scalers this replica works for, and which it refuses.

use std::{collections::HashMap, sync::Arc};

use jiff::Timestamp;

use super::{entry::Entry, history::REREAD};
use crate::{
    cluster::ScalerObject,
    spec::{Queries, Settings, SpecError},
};

/// By UID, so that a scaler that is deleted and made again starts afresh.
#[derive(Default)]
pub(super) struct Roster {
    pub entries: HashMap<String, Entry>,
    pub refused: Vec<(Arc<ScalerObject>, SpecError)>,
    /// Refused scalers that were valid before. A slip in an incident must not cost history and model.
    set_aside: HashMap<String, SetAside>,
    allow_own_queries: bool,
}

struct SetAside {
    entry: Entry,
    since: Timestamp,
}

impl Roster {
    pub fn new(allow_own_queries: bool) -> Self {
        Self { allow_own_queries, ..Self::default() }
    }

    /// Whether this scaler is new or has been edited since [`Self::follow`].
    pub fn is_news(&self, object: &ScalerObject) -> bool {
        let refused = || self.refused.iter().map(|(known, _)| known).find(|known| known.uid == object.uid);
        let known = self.entries.get(&object.uid).map(|entry| &entry.object).or_else(refused);
        known.is_none_or(|known| known.settings != object.settings)
    }

    /// `objects` are all the scalers that there are. On `taking_over` the Lease, each adopts the last holder's checkpoint.
    pub fn follow(&mut self, objects: Vec<Arc<ScalerObject>>, taking_over: bool, now: Timestamp) {
        let mut working = std::mem::take(&mut self.entries);
        let mut set_aside = std::mem::take(&mut self.set_aside);
        self.refused.clear();
        for object in objects {
            let uid = object.uid.clone();
            let (mut known, refused_since) = match set_aside.remove(&uid) {
                Some(SetAside { entry, since }) => (Some(entry), Some(since)),
                None => (working.remove(&uid), None),
            };
            let admitted = self.admit(&object);
            if let Some(entry) = &mut known {
                // A refused scaler keeps its last valid settings.
                let settings = admitted.as_ref().unwrap_or(&entry.settings);
                entry.update(Arc::clone(&object), Arc::clone(settings), now);
                if taking_over {
                    entry.adopt_checkpoint();
                }
            }
            match admitted {
                Ok(settings) => {
                    let mut entry = known.unwrap_or_else(|| Entry::new(object, settings, now));
                    if let Some(since) = refused_since {
                        entry.backfill.want(since - REREAD);
                    }
                    self.entries.insert(uid, entry);
                }
                Err(error) => {
                    if let Some(entry) = known {
                        self.set_aside.insert(uid, SetAside { entry, since: refused_since.unwrap_or(now) });
                    }
                    self.refused.push((object, error));
                }
            }
        }
    }

    /// False once a scaler has been deleted.
    pub fn knows(&self, uid: &str) -> bool {
        self.entries.contains_key(uid) || self.set_aside.contains_key(uid)
    }

    /// Work that was begun for a scaler ends even if it has been refused since.
    pub fn working_or_set_aside(&mut self, uid: &str) -> Option<&mut Entry> {
        self.entries.get_mut(uid).or_else(|| self.set_aside.get_mut(uid).map(|kept| &mut kept.entry))
    }

    fn admit(&self, object: &ScalerObject) -> Result<Arc<Settings>, SpecError> {
        let settings = object.settings.clone()?;
        let has_own_queries = settings.metrics.queries.as_ref().is_some_and(|queries| *queries != Queries::default());
        if has_own_queries && !self.allow_own_queries {
            return Err(SpecError::new("spec.metrics.queries", "this installation does not allow own PromQL"));
        }
        Ok(settings)
    }
}
