use std::process::ExitCode;

use super::output::{print, print_json};
use crate::cluster::{budget_definition, scaler_definition};

/// Print the CustomResourceDefinitions
#[derive(clap::Args)]
#[command(after_help = "Example:\n  foresail crd | kubectl apply --server-side -f -")]
pub struct Args {
    /// Print only this one [default: both as YAML, and the scaler's as JSON]
    #[arg(long, value_enum)]
    kind: Option<Kind>,
    /// The format to print
    #[arg(short, long, value_enum, default_value_t = Format::Yaml)]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    Scaler,
    Budget,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Yaml,
    Json,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let definitions = match self.kind {
            None => vec![scaler_definition(), budget_definition()],
            Some(Kind::Scaler) => vec![scaler_definition()],
            Some(Kind::Budget) => vec![budget_definition()],
        };
        match self.output {
            Format::Yaml => print(&serde_saphyr::to_string_multiple(&definitions)?)?,
            Format::Json => print_json(&definitions[0])?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
