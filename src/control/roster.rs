//! Which scalers this replica works for, and which it refuses.

use std::{collections::HashMap, sync::Arc};

use jiff::Timestamp;

use super::{entry::Entry, history::REREAD, service::Service};
use crate::{
    cluster::ScalerObject,
    spec::{Queries, Settings, SpecError},
};

/// By UID, so that a scaler that is deleted and made again starts afresh.
#[derive(Default)]
pub(super) struct Roster {
    pub services: HashMap<String, Service>,
    pub refused: Vec<(Arc<ScalerObject>, SpecError)>,
    /// Refused scalers that were valid before. A slip in an incident must not cost history and model.
    set_aside: HashMap<String, SetAside>,
    allow_own_queries: bool,
}

struct SetAside {
    service: Service,
    since: Timestamp,
}

impl Roster {
    pub fn new(allow_own_queries: bool) -> Self {
        Self { allow_own_queries, ..Self::default() }
    }

    /// Whether this scaler is new or has been edited since [`Self::follow`].
    pub fn is_news(&self, object: &ScalerObject) -> bool {
        let refused = || self.refused.iter().map(|(known, _)| known).find(|known| known.uid == object.uid);
        let known = self.services.get(&object.uid).map(|service| &service.object).or_else(refused);
        known.is_none_or(|known| known.settings != object.settings)
    }

    /// `objects` are all the scalers that there are. On `taking_over` the Lease, each adopts the last holder's checkpoint.
    pub fn follow(&mut self, objects: Vec<Arc<ScalerObject>>, taking_over: bool, now: Timestamp) {
        let mut working = std::mem::take(&mut self.services);
        let mut set_aside = std::mem::take(&mut self.set_aside);
        self.refused.clear();
        for object in objects {
            let uid = object.uid.clone();
            let (mut known, refused_since) = match set_aside.remove(&uid) {
                Some(SetAside { service, since }) => (Some(service), Some(since)),
                None => (working.remove(&uid), None),
            };
            let admitted = self.admit(&object);
            if let Some(service) = &mut known {
                // A refused scaler keeps its last valid settings.
                let settings = admitted.as_ref().unwrap_or(&service.settings);
                service.update(Arc::clone(&object), Arc::clone(settings), now);
                if taking_over {
                    service.roles.iter_mut().for_each(Entry::adopt_checkpoint);
                }
            }
            match admitted {
                Ok(settings) => {
                    let mut service = known.unwrap_or_else(|| Service::new(object, settings, now));
                    if let Some(since) = refused_since {
                        service.roles.iter_mut().for_each(|entry| entry.backfill.want(since - REREAD));
                    }
                    self.services.insert(uid, service);
                }
                Err(error) => {
                    if let Some(service) = known {
                        self.set_aside.insert(uid, SetAside { service, since: refused_since.unwrap_or(now) });
                    }
                    self.refused.push((object, error));
                }
            }
        }
    }

    /// Every role of every working scaler.
    pub fn entries(&mut self) -> impl Iterator<Item = &mut Entry> {
        self.services.values_mut().flat_map(|service| &mut service.roles)
    }

    /// Takes an [`Entry::id`]. False once a scaler has been deleted.
    pub fn knows(&self, id: &str) -> bool {
        self.services.contains_key(uid_in(id)) || self.set_aside.contains_key(uid_in(id))
    }

    /// Work that was begun for a scaler ends even if it has been refused since.
    pub fn working_or_set_aside(&mut self, id: &str) -> Option<&mut Entry> {
        let set_aside = self.set_aside.get_mut(uid_in(id)).map(|kept| &mut kept.service);
        self.services.get_mut(uid_in(id)).or(set_aside)?.roles.iter_mut().find(|entry| entry.id() == id)
    }

    fn admit(&self, object: &ScalerObject) -> Result<Arc<Settings>, SpecError> {
        let settings = object.settings.clone()?;
        let has_own_queries = (settings.of_each_role().filter_map(|role| role.metrics.queries.as_ref()))
            .any(|queries| *queries != Queries::default());
        if has_own_queries && !self.allow_own_queries {
            return Err(SpecError::new("spec.metrics.queries", "this installation does not allow own PromQL"));
        }
        Ok(settings)
    }
}

fn uid_in(id: &str) -> &str {
    id.split_once('/').map_or(id, |(uid, _)| uid)
}
