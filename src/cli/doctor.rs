use std::process::ExitCode;

use super::{
    connect::{PrometheusArgs, block_on},
    output::{Format, print, print_json},
};
use crate::{
    cluster::{self, Key, Scalers},
    doctor::{self, Check, Findings, Outcome},
};

/// Check an installation or one scaler, and say how to mend each fault
///
/// It only reads. Queries are checked if --prometheus-url is given. Exits 1 if there is a fault.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  foresail doctor\n  foresail doctor llama -n serving --prometheus-url http://localhost:9090"
)]
pub struct Args {
    /// The PredictiveScaler to check in depth [default: check the installation]
    name: Option<String>,
    /// The scaler's namespace [default: that of the kubeconfig's context]
    #[arg(short, long)]
    namespace: Option<String>,
    /// The account that `serve` runs as
    #[arg(long, value_name = "NAMESPACE/NAME", default_value = "foresail/foresail", value_parser = account)]
    service_account: Key,
    /// The format to print
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    prometheus: PrometheusArgs,
}

fn account(text: &str) -> Result<Key, String> {
    text.split_once('/').map(|(namespace, name)| Key::new(namespace, name)).ok_or("expected NAMESPACE/NAME".to_owned())
}

fn line(check: &Check) -> String {
    let outcome = match check.outcome {
        Outcome::Ok => "ok",
        Outcome::Warning => "warn",
        Outcome::Fault => "FAULT",
    };
    let remedy = check.remedy.as_ref().map_or(String::new(), |remedy| {
        format!(
            "
{:19}to mend: {remedy}",
            ""
        )
    });
    format!("{outcome:<6}{:<13}{}{remedy}", check.subject, check.finding)
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let findings = block_on(Box::pin(self.examine()))?;
        match self.output {
            Format::Text => print(&findings.checks.iter().map(line).collect::<Vec<_>>().join("\n"))?,
            Format::Json => print_json(&findings)?,
        }
        Ok(if findings.has_fault() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }

    async fn examine(&self) -> anyhow::Result<Findings> {
        let client = cluster::connect().await?;
        cluster::call(client.apiserver_version()).await?;
        let prometheus = self.prometheus.url.is_some().then(|| self.prometheus.connect()).transpose()?;
        let Some(name) = &self.name else {
            return Ok(doctor::examine_installation(&client, &self.service_account, prometheus.as_ref()).await);
        };
        let key = Key::new(self.namespace.as_deref().unwrap_or(client.default_namespace()), name);
        let object = Scalers(client.clone()).get(&key).await?;
        Ok(doctor::examine_scaler(&client, &object, prometheus.as_ref()).await)
    }
}
