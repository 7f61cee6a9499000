//! What `simulate`, `demo` and `report` share: the peers' flags, and showing a comparison.

pub mod describe;
mod json;
mod present;

use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use indicatif::{ProgressBar, ProgressStyle};
pub use present::{Presentation, exit_status};

use crate::{
    simulate::Peer,
    spec::{MOST_REPLICAS, Settings},
};

#[derive(clap::Args)]
pub struct PeerArgs {
    /// The rules to compare with, comma-separated; with no value, none [default: all]
    #[arg(long, value_name = "RULES", value_delimiter = ',', num_args = 0..=1, value_parser = one_of(&Peer::ALL, Peer::name))]
    peers: Option<Vec<Peer>>,
    /// Run the peers at their defaults only, which is about 15 times quicker
    #[arg(long)]
    pub no_tuning: bool,
}

impl PeerArgs {
    pub fn chosen(&self) -> Vec<Peer> {
        Peer::ALL.into_iter().filter(|peer| self.peers.as_ref().is_none_or(|named| named.contains(peer))).collect()
    }
}

/// Reads one of `values` by its name, for enums of the pure modules, which know nothing of clap.
pub fn one_of<T>(values: &'static [T], name: fn(T) -> &'static str) -> impl TypedValueParser<Value = T>
where
    T: Copy + Send + Sync + 'static,
{
    PossibleValuesParser::new(values.iter().copied().map(name))
        .try_map(move |given| values.iter().copied().find(|value| name(*value) == given).ok_or("is not known"))
}

/// A target and a maximum, with the words for it.
pub fn six_line_scaler(max_replicas: u32) -> anyhow::Result<(Settings, String)> {
    let max_replicas = max_replicas.min(MOST_REPLICAS);
    let spec =
        serde_json::json!({"scaleTargetRef": {"kind": "Deployment", "name": "model"}, "maxReplicas": max_replicas});
    Ok((Settings::from_json(&spec)?, format!("maxReplicas {max_replicas}, and every default")))
}

/// Counts finished runs on stderr, if that is a terminal.
pub fn with_progress<T>(work: impl FnOnce(&(dyn Fn() + Sync)) -> T) -> T {
    let style = ProgressStyle::with_template("{spinner} Simulating: {pos} runs done, {elapsed}");
    let bar = ProgressBar::new_spinner().with_style(style.expect("the template is valid"));
    bar.enable_steady_tick(Duration::from_millis(100));
    let result = work(&|| bar.inc(1));
    bar.finish_and_clear();
    result
}
