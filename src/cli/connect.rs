//! The flags and steps that commands share to reach Prometheus and the cluster.

use std::{ops::Range, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use jiff::{SignedDuration, Timestamp};
use reqwest::header::{HeaderName, HeaderValue};

use crate::{
    cluster::{self, Key, Pods, ScalerObject, Scalers, Targets},
    control::{Lineage, find_replicas},
    observe::{Credentials, LabelNames, PodNames, Prometheus, PrometheusOptions, Source, install_tls_provider},
    spec::{Settings, is_label_name},
    units::{Demand, floor_minute, parse_duration},
};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Prometheus")]
pub struct PrometheusArgs {
    /// Prometheus or a compatible store, with any path prefix
    #[arg(long = "prometheus-url", id = "prometheus_url", env = "FORESAIL_PROMETHEUS_URL", value_name = "URL", value_parser = http_url)]
    pub url: Option<String>,
    /// Trust these PEM certificates in place of the system's
    #[arg(long = "prometheus-ca-file", env = "FORESAIL_PROMETHEUS_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Send this file's contents as a bearer token
    #[arg(
        long = "prometheus-token-file",
        env = "FORESAIL_PROMETHEUS_TOKEN_FILE",
        value_name = "FILE",
        conflicts_with = "user"
    )]
    token_file: Option<PathBuf>,
    /// The user for basic authentication
    #[arg(long = "prometheus-user", env = "FORESAIL_PROMETHEUS_USER", value_name = "NAME", requires = "password_file")]
    user: Option<String>,
    /// The file that holds that user's password
    #[arg(
        long = "prometheus-password-file",
        env = "FORESAIL_PROMETHEUS_PASSWORD_FILE",
        value_name = "FILE",
        requires = "user"
    )]
    password_file: Option<PathBuf>,
    /// Sign in to a managed Prometheus with the pod's workload identity in this cloud
    #[arg(
        long = "prometheus-identity",
        id = "prometheus_identity",
        env = "FORESAIL_PROMETHEUS_IDENTITY",
        value_name = "CLOUD",
        conflicts_with_all = ["token_file", "user"]
    )]
    identity: Option<Cloud>,
    /// A header for every query, such as X-Scope-OrgID=team-a; may be repeated
    #[arg(long = "prometheus-header", value_name = "NAME=VALUE", value_parser = header)]
    headers: Vec<(HeaderName, HeaderValue)>,
    /// The longest that one query may take
    #[arg(long = "prometheus-timeout", id = "prometheus_timeout", value_name = "DURATION", default_value = "1m", value_parser = duration)]
    timeout: Duration,
    /// The label that holds a series' namespace
    #[arg(long, value_name = "LABEL", default_value = "namespace")]
    namespace_label: String,
    /// The label that holds a series' pod
    #[arg(long, value_name = "LABEL", default_value = "pod")]
    pod_label: String,
    /// Read only series with this label, in a store that holds several clusters; may be repeated
    #[arg(long = "series-label", value_name = "NAME=VALUE", value_parser = label)]
    series_labels: Vec<(String, String)>,
    /// A label that tells apart the copies that a pair of Prometheus servers keeps, besides prometheus_replica and
    /// __replica__; may be repeated
    #[arg(long = "replica-label", value_name = "LABEL", value_parser = label_name)]
    #[expect(clippy::doc_markdown, reason = "this is the help text")]
    replica_labels: Vec<String>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Cloud {
    Aws,
    Google,
    Azure,
}

impl PrometheusArgs {
    pub fn connect(&self) -> anyhow::Result<Prometheus> {
        let basic = self.user.clone().zip(self.password_file.clone());
        let basic = basic.map(|(user, password_file)| Credentials::Basic { user, password_file });
        let bearer = self.token_file.clone().map(|token_file| Credentials::Bearer { token_file });
        let identity = self.identity.map(|cloud| match cloud {
            Cloud::Aws => Credentials::Aws,
            Cloud::Google => Credentials::Google,
            Cloud::Azure => Credentials::Azure,
        });
        Ok(Prometheus::new(PrometheusOptions {
            url: self.url.clone().context("give --prometheus-url, or set FORESAIL_PROMETHEUS_URL")?,
            ca_file: self.ca_file.clone(),
            credentials: identity.or(bearer).or(basic),
            headers: self.headers.iter().cloned().collect(),
            timeout: Some(self.timeout),
            label_names: LabelNames {
                namespace: self.namespace_label.clone(),
                pod: self.pod_label.clone(),
                cluster: self.series_labels.iter().cloned().collect(),
                replicas: self.replica_labels.clone(),
            },
        })?)
    }
}

fn http_url(text: &str) -> Result<String, String> {
    let url = reqwest::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.map(|_| text.to_owned()).ok_or("expected a URL such as http://prometheus.monitoring:9090".to_owned())
}

fn header(text: &str) -> Result<(HeaderName, HeaderValue), String> {
    let parsed =
        text.split_once(['=', ':']).and_then(|(name, value)| name.trim().parse().ok().zip(value.trim().parse().ok()));
    parsed.ok_or("expected NAME=VALUE".to_owned())
}

fn label(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE, such as cluster=prod-eu")?;
    if value.starts_with(['"', '~', '=']) {
        return Err("give the value itself, without quotes or an operator".to_owned());
    }
    Ok((label_name(name)?, value.to_owned()))
}

fn label_name(text: &str) -> Result<String, String> {
    if is_label_name(text) { Ok(text.to_owned()) } else { Err(format!("{text:?} is not a Prometheus label name")) }
}

/// A flag's value such as `15s`.
pub fn duration(text: &str) -> Result<Duration, String> {
    parse_duration(text).map(jiff::SignedDuration::unsigned_abs)
}

/// Runs the I/O of a command that is otherwise synchronous.
pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    install_tls_provider();
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

/// A valid scaler in the cluster, or one role of it.
pub struct LiveScaler {
    pub client: kube::Client,
    pub object: ScalerObject,
    pub settings: Arc<Settings>,
}

/// Without a namespace, that of the kubeconfig's context.
pub async fn find_scaler(name: &str, namespace: Option<&str>) -> anyhow::Result<(kube::Client, ScalerObject)> {
    let client = cluster::connect().await?;
    let key = Key::new(namespace.unwrap_or(client.default_namespace()), name);
    let object =
        Scalers(client.clone()).get(&key).await.with_context(|| format!("cannot read PredictiveScaler {key}"))?;
    Ok((client, object))
}

impl LiveScaler {
    /// Without `role`, that of its roles at which demand enters.
    pub async fn find(name: &str, namespace: Option<&str>, role: Option<&str>) -> anyhow::Result<Self> {
        let (client, whole) = find_scaler(name, namespace).await?;
        let key = whole.key.clone();
        let part = Arc::new(whole).parts().into_iter().find(|part| role.is_none() || part.role() == role);
        let part = part.with_context(|| format!("PredictiveScaler {key} has no role {}", role.unwrap_or_default()))?;
        let settings = part.settings.clone().with_context(|| format!("PredictiveScaler {key} is invalid"))?;
        Ok(Self { client, object: Arc::unwrap_or_clone(part), settings })
    }

    /// Where its demand is, exactly as `serve` reads it.
    async fn lineage(&self, prometheus: &Prometheus, at: Timestamp) -> anyhow::Result<Lineage> {
        let (namespace, mut names) = (&self.object.key.namespace, Vec::new());
        for target in self.settings.pools.iter().map(|pool| &pool.target) {
            if let Some(known) = PodNames::of(&target.kind, &target.name, &[]) {
                names.push(known);
            } else {
                let scale = Targets::new(self.client.clone()).scale(namespace, target).await?;
                names.extend(find_replicas(target, &scale, &Pods(self.client.clone()).list(namespace).await?).1);
            }
        }
        Ok(Lineage {
            source: Source::new(namespace, &self.settings, names).with_engine_found(prometheus, at).await,
            former: self.object.status.former_targets.clone(),
        })
    }

    pub async fn history(&self, prometheus: &Prometheus, times: Range<Timestamp>) -> anyhow::Result<Demand> {
        let demand = self.lineage(prometheus, times.end).await?.read(prometheus, times).await;
        demand.with_context(|| format!("cannot read the history of {}", self.object.key))
    }

    /// The `length` of demand before `until`, or before now. Finding none is an error.
    pub async fn demand_before(
        &self,
        prometheus: &PrometheusArgs,
        length: SignedDuration,
        until: Option<Timestamp>,
    ) -> anyhow::Result<Demand> {
        let now = Timestamp::now();
        let end = floor_minute(until.map_or(now, |until| until.min(now)));
        let start = end.checked_sub(length)?;
        let demand = self.history(&prometheus.connect()?, start..end).await?;
        let key = &self.object.key;
        ensure!(
            demand.requests.known() > 0,
            "Prometheus has no demand for {key} from {start} to {end}; `foresail doctor {} -n {}` checks its queries",
            key.name,
            key.namespace
        );
        Ok(demand)
    }
}
