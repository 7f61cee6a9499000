//! `foresail train`: a model file for each series, from files or from Prometheus.

mod config_map;
mod sources;
mod summary;

use std::{collections::BTreeSet, path::Path, process::ExitCode};

use anyhow::{Context, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use indicatif::{ProgressBar, ProgressStyle};
use k8s_openapi::api::core::v1::ConfigMap;
use rayon::prelude::*;
use sources::{Source, Sources};
use summary::Summary;

use super::{connect::block_on, output};
use crate::{
    files,
    forecast::{self, ModelFile, ModelKind},
};

/// The progress bar's units for one series.
const TICKS: u64 = 1000;

/// Train a model to try beside the live one, or to pin
///
/// The same input and seed give the same file. Several series are trained at once, on all cores. In
/// --save and --config-map, {name} is the series' name and {checksum} the start of the model's.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  foresail train demand.csv --save llama.safetensors\n  \
    foresail train llama -n serving --prometheus-url http://localhost:9090 --output configmap | kubectl create -f -")]
pub struct Args {
    /// The kind of model
    #[arg(long, value_name = "KIND", default_value_t, value_parser = kinds())]
    model: ModelKind,
    /// The seed for anything random in training
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Write the model file here [default: {name}.safetensors, unless a ConfigMap is printed or applied]
    #[arg(long, value_name = "FILE")]
    save: Option<String>,
    /// The name of the ConfigMap, which holds the file under the key `model`
    #[arg(long, value_name = "NAME", default_value = "{name}-{checksum}")]
    config_map: String,
    /// Create or replace the ConfigMap in the cluster
    #[arg(long)]
    apply: bool,
    /// The format of the result
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    sources: Sources,
}

fn kinds() -> impl TypedValueParser<Value = ModelKind> {
    PossibleValuesParser::new(ModelKind::ALL.map(ModelKind::name)).try_map(|name| name.parse::<ModelKind>())
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    /// A manifest for kubectl
    Configmap,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let mut failed = false;
        let mut report = |error: anyhow::Error| {
            eprintln!("error: {error:#}");
            failed = true;
        };
        let sources = self.sources.read(self.makes_config_maps())?;
        let sources: Vec<Source> = sources.into_iter().filter_map(|source| source.map_err(&mut report).ok()).collect();
        self.check_destinations(&sources)?;

        let delivered = sources.iter().zip(self.train(&sources)).filter_map(|(source, model)| {
            let delivered = model.and_then(|model| self.deliver(source, &model));
            delivered.with_context(|| source.label.clone()).map_err(&mut report).ok()
        });
        let (summaries, config_maps): (Vec<_>, Vec<_>) = delivered.unzip();
        match self.output {
            _ if summaries.is_empty() => {}
            Format::Text => output::print(&summary::text(&summaries))?,
            Format::Json => output::print_json(&serde_json::json!({"models": summaries}))?,
            Format::Configmap => {
                eprintln!("{}", summary::text(&summaries));
                let documents = config_maps.iter().flatten().map(config_map::to_yaml);
                output::print(&documents.collect::<anyhow::Result<Vec<_>>>()?.join("---\n"))?;
            }
        }
        Ok(if failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }

    fn makes_config_maps(&self) -> bool {
        self.apply || self.output == Format::Configmap
    }

    fn save_to(&self) -> Option<&str> {
        self.save.as_deref().or((!self.makes_config_maps()).then_some("{name}.safetensors"))
    }

    /// Before any training, which may take minutes.
    fn check_destinations(&self, sources: &[Source]) -> anyhow::Result<()> {
        let config_map = self.makes_config_maps().then_some(self.config_map.as_str());
        for (flag, pattern) in [("--save", self.save_to()), ("--config-map", config_map)] {
            let Some(pattern) = pattern.filter(|pattern| !pattern.contains("{checksum}")) else { continue };
            let mut seen = BTreeSet::new();
            let names = sources.iter().map(|source| pattern.replace("{name}", &source.name));
            if let Some(twice) = names.into_iter().find(|name| !seen.insert(name.clone())) {
                bail!("two models would both be {twice}; put {{name}} or {{checksum}} in {flag}");
            }
        }
        Ok(())
    }

    fn train(&self, sources: &[Source]) -> Vec<anyhow::Result<ModelFile>> {
        let style = ProgressStyle::with_template("training {wide_bar} {percent}%, {eta} left");
        let bar = ProgressBar::new(TICKS * sources.len() as u64).with_style(style.expect("the template is valid"));
        let train = |source: &Source| {
            let mut shown = 0;
            let mut show = |share: f64| {
                let ticks = ((share * TICKS as f64) as u64).max(shown);
                bar.inc(ticks - shown);
                shown = ticks;
            };
            let model = forecast::train(&source.series, &source.settings, self.model, self.seed, &mut show);
            show(1.0);
            Ok(model?.for_scaler(source.scaler.clone()))
        };
        let models = sources.par_iter().with_max_len(1).map(train).collect();
        bar.finish_and_clear();
        models
    }

    fn deliver(&self, source: &Source, model: &ModelFile) -> anyhow::Result<(Summary, Option<ConfigMap>)> {
        let expand =
            |pattern: &str, name: &str| pattern.replace("{name}", name).replace("{checksum}", &model.checksum()[..8]);
        let file = self.save_to().map(|pattern| expand(pattern, &source.name));
        if let Some(file) = &file {
            files::write_atomically(Path::new(file), &model.to_bytes())?;
        }
        let name = self.makes_config_maps().then(|| expand(&self.config_map, &config_map::object_name(&source.name)));
        let manifest = name.as_ref().map(|name| config_map::manifest(name, source.namespace.as_deref(), model));
        if let Some(manifest) = manifest.as_ref().filter(|_| self.apply) {
            if let Some(pinned) = source.pinned.as_ref().filter(|pinned| Some(*pinned) == name.as_ref())
                && !self.config_map.contains("{checksum}")
            {
                bail!(
                    "ConfigMap {pinned} is the pinned model, and replacing it would leave nothing to roll back to; \
                     choose another --config-map"
                );
            }
            block_on(config_map::apply(manifest))?;
        }
        Ok((Summary::new(&source.name, model, file, name), manifest))
    }
}
