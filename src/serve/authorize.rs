//! Who is calling the metrics API, and whether they may.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use axum::http::HeaderMap;
use k8s_openapi::api::{
    authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
    core::v1::ConfigMap,
};
use kube::{Api, Client, api::PostParams, runtime::watcher};
use rustls::ServerConfig;
use tokio::time::Instant;

use super::{listen::Peer, tls::Identity};
use crate::cluster::{ClusterError, Key, METRIC, METRICS_GROUP, METRICS_VERSION, Store, call};

const SETTINGS_NAMESPACE: &str = "kube-system";
const SETTINGS_NAME: &str = "extension-apiserver-authentication";
/// The API server has authorised the same call just before, so these add little exposure.
const ALLOWED_FOR: Duration = Duration::from_mins(5);
const DENIED_FOR: Duration = Duration::from_secs(10);
const MOST_REVIEWS_KEPT: usize = 10_000;

/// How the API server says that its aggregator can be recognised.
pub(super) struct Aggregator {
    pub tls: Arc<ServerConfig>,
    /// Empty allows any name.
    allowed_names: Vec<String>,
    user_headers: Vec<String>,
    group_headers: Vec<String>,
    extra_prefixes: Vec<String>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct User {
    pub name: String,
    groups: Vec<String>,
    extra: BTreeMap<String, Vec<String>>,
}

impl Aggregator {
    fn new(settings: &ConfigMap, identity: &Identity) -> Result<Self, String> {
        let entry = |name: &str| settings.data.as_ref()?.get(&format!("requestheader-{name}"));
        let list = |name: &str| {
            entry(name).map_or(Ok(Vec::new()), |json| serde_json::from_str(json).map_err(|it| it.to_string()))
        };
        let authorities = entry("client-ca-file").ok_or("the API server has no --requestheader-client-ca-file")?;
        Ok(Self {
            tls: Arc::new(identity.server_config_asking(authorities.as_bytes())?),
            allowed_names: list("allowed-names")?,
            user_headers: list("username-headers")?,
            group_headers: list("group-headers")?,
            extra_prefixes: list("extra-headers-prefix")?,
        })
    }

    /// Identity headers count only from the aggregator.
    pub fn user(&self, peer: &Peer, headers: &HeaderMap) -> Option<User> {
        let caller = peer.0.as_deref()?;
        if !self.allowed_names.is_empty() && !self.allowed_names.iter().any(|name| name == caller) {
            return None;
        }
        let values = |names: &[String]| -> Vec<String> {
            let all = names.iter().flat_map(|name| headers.get_all(name.as_str()));
            all.map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
                .filter(|it| !it.is_empty())
                .collect()
        };
        let mut extra = BTreeMap::new();
        for header in headers.keys().map(|name| name.as_str().to_owned()) {
            if let Some(key) = self.extra_prefixes.iter().find_map(|prefix| header.strip_prefix(&prefix.to_lowercase()))
            {
                extra.insert(key.replace("%2f", "/"), values(std::slice::from_ref(&header)));
            }
        }
        Some(User { name: values(&self.user_headers).into_iter().next()?, groups: values(&self.group_headers), extra })
    }
}

pub(super) struct Gate {
    aggregator: Store<Option<Arc<Aggregator>>>,
    client: Client,
    /// By user and namespace: the verdict, and until when it stands.
    reviews: Mutex<HashMap<(User, String), (bool, Instant)>>,
}

impl Gate {
    pub async fn new(client: Client, identity: Identity) -> Self {
        let api = Api::<ConfigMap>::namespaced(client.clone(), SETTINGS_NAMESPACE);
        let config = watcher::Config::default().fields(&format!("metadata.name={SETTINGS_NAME}"));
        let aggregator = Store::watch(api, config, move |settings| {
            let read = Aggregator::new(&settings, &identity);
            read.inspect_err(|cause| tracing::error!(cause, "the metrics API refuses every caller")).ok().map(Arc::new)
        });
        aggregator.synced().await;
        Self { aggregator, client, reviews: Mutex::default() }
    }

    pub fn aggregator(&self) -> Option<Arc<Aggregator>> {
        Option::clone(&*self.aggregator.get(&Key::new(SETTINGS_NAMESPACE, SETTINGS_NAME))?)
    }

    pub async fn may_read(&self, user: &User, namespace: &str) -> Result<bool, ClusterError> {
        let (key, now) = ((user.clone(), namespace.to_owned()), Instant::now());
        let reviews = || self.reviews.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((allowed, _)) = reviews().get(&key).filter(|(_, until)| now < *until) {
            return Ok(*allowed);
        }
        let spec = SubjectAccessReviewSpec {
            user: Some(user.name.clone()),
            groups: Some(user.groups.clone()),
            extra: Some(user.extra.clone()),
            resource_attributes: Some(ResourceAttributes {
                verb: Some("list".into()),
                group: Some(METRICS_GROUP.into()),
                version: Some(METRICS_VERSION.into()),
                resource: Some(METRIC.into()),
                namespace: Some(namespace.into()),
                ..ResourceAttributes::default()
            }),
            ..SubjectAccessReviewSpec::default()
        };
        let (api, review) =
            (Api::all(self.client.clone()), SubjectAccessReview { spec, ..SubjectAccessReview::default() });
        let allowed =
            call(api.create(&PostParams::default(), &review)).await?.status.is_some_and(|status| status.allowed);
        let mut reviews = reviews();
        if reviews.len() >= MOST_REVIEWS_KEPT {
            reviews.clear();
        }
        reviews.insert(key, (allowed, now + if allowed { ALLOWED_FOR } else { DENIED_FOR }));
        Ok(allowed)
    }
}
