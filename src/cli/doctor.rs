mod installation;
mod scaler;

use std::process::ExitCode;

use serde::Serialize;

use super::{
    connect::{PrometheusArgs, block_on},
    output::{Format, print, print_json},
};
use crate::cluster::{self, Key, Scalers};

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

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Ok,
    /// It could not be checked, or may be intended.
    Warning,
    Fault,
}

#[derive(Serialize)]
struct Entry {
    check: String,
    outcome: Outcome,
    finding: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    remedy: Option<String>,
}

#[derive(Default, Serialize)]
struct Findings {
    checks: Vec<Entry>,
}

impl Findings {
    fn ok(&mut self, check: &str, finding: impl Into<String>) {
        self.checks.push(Entry { check: check.into(), outcome: Outcome::Ok, finding: finding.into(), remedy: None });
    }

    fn warn(&mut self, check: &str, finding: impl Into<String>, remedy: impl Into<String>) {
        self.checks.push(Entry {
            check: check.into(),
            outcome: Outcome::Warning,
            finding: finding.into(),
            remedy: Some(remedy.into()),
        });
    }

    fn fault(&mut self, check: &str, finding: impl Into<String>, remedy: impl Into<String>) {
        self.checks.push(Entry {
            check: check.into(),
            outcome: Outcome::Fault,
            finding: finding.into(),
            remedy: Some(remedy.into()),
        });
    }

    /// What was read, or a warning that the check could not be made.
    fn read<T>(&mut self, check: &str, read: Result<T, cluster::ClusterError>) -> Option<T> {
        read.map_err(|error| self.warn(check, format!("not checked: {error}"), "run this with more rights")).ok()
    }

    fn text(&self) -> String {
        let line = |check: &Entry| {
            let outcome = match check.outcome {
                Outcome::Ok => "ok",
                Outcome::Warning => "warn",
                Outcome::Fault => "FAULT",
            };
            let remedy = check.remedy.as_ref().map_or(String::new(), |remedy| format!("\n{:19}to mend: {remedy}", ""));
            format!("{outcome:<6}{:<13}{}{remedy}", check.check, check.finding)
        };
        self.checks.iter().map(line).collect::<Vec<_>>().join("\n")
    }
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let findings = block_on(Box::pin(self.examine()))?;
        match self.output {
            Format::Text => print(&findings.text())?,
            Format::Json => print_json(&findings)?,
        }
        let faulty = findings.checks.iter().any(|check| check.outcome == Outcome::Fault);
        Ok(if faulty { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }

    async fn examine(&self) -> anyhow::Result<Findings> {
        let (client, mut findings) = (cluster::connect().await?, Findings::default());
        cluster::call(client.apiserver_version()).await?;
        let prometheus = self.prometheus.url.is_some().then(|| self.prometheus.connect()).transpose()?;
        match &self.name {
            None => installation::check(&client, &self.service_account, prometheus.as_ref(), &mut findings).await,
            Some(name) => {
                let key = Key::new(self.namespace.as_deref().unwrap_or(client.default_namespace()), name);
                let object = Scalers(client.clone()).get(&key).await?;
                scaler::check(client, object, prometheus.as_ref(), &mut findings).await?;
            }
        }
        Ok(findings)
    }
}
