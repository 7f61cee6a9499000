//! The series to train on.

use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use rayon::prelude::*;

use crate::{
    cli::{
        connect::{LiveScaler, PrometheusArgs, block_on},
        inputs::{SettingsArgs, read_demand},
        many,
    },
    cluster::{self, Scalers},
    files::{DemandFile, DemandOptions, table::parse_time},
    forecast::retention,
    scaler::work_of,
    spec::ForecastSettings,
    units::{Demand, MINUTE, Series},
};

/// A week of a large fleet is a heavy query.
const QUERIES_AT_ONCE: usize = 4;

#[derive(clap::Args)]
pub struct Sources {
    /// Demand files or, with --prometheus-url, the names of PredictiveScalers
    #[arg(value_name = "FILE|NAME", required_unless_present = "all")]
    inputs: Vec<String>,
    /// Every PredictiveScaler in the namespace
    #[arg(long, conflicts_with = "inputs", requires = "prometheus_url")]
    all: bool,
    /// The namespace of the scalers and the ConfigMaps [default: the kubeconfig's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Learn only from demand before this, leaving the rest for a backtest
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Timestamp>,
    #[command(flatten)]
    settings: SettingsArgs,
    #[command(flatten)]
    reading: DemandOptions,
    #[command(flatten)]
    prometheus: PrometheusArgs,
}

pub struct Source {
    /// As the user gave it, for messages.
    pub label: String,
    /// The scaler's name, or the file's without its extensions.
    pub name: String,
    pub namespace: Option<String>,
    /// The scaler whose demand it is, where that is known.
    pub scaler: Option<String>,
    /// The ConfigMap that a live scaler has as `forecast.model`.
    pub pinned: Option<String>,
    pub series: Series,
    pub settings: ForecastSettings,
}

impl Sources {
    /// Each input succeeds or fails alone. `serve` runs on minutes, so a model for it needs `by_the_minute`.
    pub fn read(&self, by_the_minute: bool) -> anyhow::Result<Vec<anyhow::Result<Source>>> {
        let is_file =
            |input: &&String| self.prometheus.url.is_none() || input.contains('/') || Path::new(input).is_file();
        let (files, mut names): (Vec<&String>, Vec<&String>) = self.inputs.iter().partition(is_file);
        let (settings, scaler) = self.settings.over(ForecastSettings::default())?;
        let scaler = scaler.map(|scaler| scaler.name);
        let of_file = |input: &&String| {
            self.file(input, (&settings, scaler.as_deref()), by_the_minute).unwrap_or_else(|error| vec![Err(error)])
        };
        let mut sources: Vec<_> = files.par_iter().flat_map(of_file).collect();

        let all = if self.all { block_on(self.scalers_in_namespace())? } else { Vec::new() };
        names.extend(&all);
        if !names.is_empty() {
            let reads = stream::iter(names).map(|name| self.live(name)).buffered(QUERIES_AT_ONCE);
            sources.extend(block_on(async { Ok(reads.collect::<Vec<_>>().await) })?);
        }
        Ok(sources)
    }

    /// One source, or one for each series of a long file.
    fn file(
        &self,
        input: &str,
        (settings, scaler): (&ForecastSettings, Option<&str>),
        by_the_minute: bool,
    ) -> anyhow::Result<Vec<anyhow::Result<Source>>> {
        let path = Path::new(input);
        ensure!(
            path.exists() || self.namespace.is_none(),
            "{input}: there is no such file; to train on a scaler's demand, give --prometheus-url"
        );
        let source = |label: &str, name: String, scaler: Option<&str>, file: DemandFile| Source {
            label: label.to_owned(),
            name,
            namespace: self.namespace.clone(),
            scaler: scaler.map(str::to_owned),
            pinned: None,
            series: self.history(file.into_demand(), by_the_minute),
            settings: settings.clone(),
        };
        let sources = if let Some(long) = many::open(path, &self.reading)? {
            let results = many::each(&long, &self.reading, |name, file| Ok(source(name, file_name(name), None, file)));
            let failed = (!results.failed.is_empty())
                .then(|| anyhow!("{input}: {} series could not be read", results.failed.len()));
            results.done.into_iter().map(|(_, source)| Ok(source)).chain(failed.map(Err)).collect()
        } else {
            let unpacked = Path::new(input.strip_suffix(".gz").unwrap_or(input));
            let name = unpacked.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            vec![Ok(source(input, name, scaler, read_demand(path, &self.reading)?))]
        };
        if sources.iter().flatten().any(|source| source.series.step() != MINUTE) {
            eprintln!("note: {input}: `serve` needs a model of minutes, which --output configmap and --apply make");
        }
        Ok(sources)
    }

    fn history(&self, mut demand: Demand, by_the_minute: bool) -> Series {
        if let Some(until) = self.until {
            demand = demand.slice(0..demand.requests.index_of(until).unwrap_or(0));
        }
        let series = as_a_scaler_sees_it(demand);
        if by_the_minute { series.to_minutes() } else { series }
    }

    async fn live(&self, name: &str) -> anyhow::Result<Source> {
        let scaler = LiveScaler::find(name, self.namespace.as_deref(), None).await?;
        let (settings, _) = self.settings.over(scaler.settings.forecast.clone())?;
        let demand = scaler.demand_before(&self.prometheus, retention(&settings, MINUTE), self.until).await?;
        let series = as_a_scaler_sees_it(demand);
        let key = scaler.object.key;
        let pinned = scaler.settings.model.as_ref().map(|entry| entry.name.clone());
        let (label, scaler) = (key.to_string(), Some(key.name.clone()));
        Ok(Source { label, name: key.name, namespace: Some(key.namespace), scaler, pinned, series, settings })
    }

    async fn scalers_in_namespace(&self) -> anyhow::Result<Vec<String>> {
        let client = cluster::connect().await?;
        let namespace = self.namespace.clone().unwrap_or_else(|| client.default_namespace().to_owned());
        let scalers = Scalers(client).list(Some(&namespace)).await.context("cannot list PredictiveScalers")?;
        ensure!(!scalers.is_empty(), "there is no PredictiveScaler in the namespace {namespace}");
        Ok(scalers.into_iter().map(|scaler| scaler.key.name).collect())
    }
}

/// A scaler gives its model work, wherever tokens are counted.
fn as_a_scaler_sees_it(demand: Demand) -> Series {
    work_of(&demand).unwrap_or(demand.requests)
}

/// A series' name comes from a file, and goes into a path.
fn file_name(series: &str) -> String {
    let name = series.replace(|letter: char| !letter.is_alphanumeric() && !['-', '_', '.'].contains(&letter), "-");
    if name.trim_matches('.').is_empty() { format!("series{name}") } else { name }
}
