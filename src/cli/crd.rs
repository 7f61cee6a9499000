use std::process::ExitCode;

use super::output::{print, print_json};

/// Print the CustomResourceDefinition
#[derive(clap::Args)]
#[command(after_help = "Example:\n  foresail crd | kubectl apply --server-side -f -")]
pub struct Args {
    /// The format to print
    #[arg(short, long, value_enum, default_value_t = Format::Yaml)]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Yaml,
    Json,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let definition = crate::cluster::definition();
        match self.output {
            Format::Yaml => print(&serde_saphyr::to_string(&definition)?)?,
            Format::Json => print_json(&definition)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
