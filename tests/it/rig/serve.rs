//! One replica of `foresail serve`.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::{Cluster, Process, free_port, get, wait_until};
use crate::command::foresail;

pub struct Serve {
    pub process: Process,
    pub api_port: u16,
    /// Its own metrics and health checks.
    pub metrics_port: u16,
    folder: TempDir,
}

impl Serve {
    /// As the administrator, with a certificate from the cluster's authority.
    pub fn start(cluster: &Cluster, prometheus_url: &str, flags: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        cluster.authority.issue_files(folder.path(), "tls", &["foresail.foresail.svc", "localhost"]);
        let flags = [flags, &["--tls-cert=tls.crt", "--tls-key=tls.key"]].concat();
        Self::spawn(folder, &cluster.kubeconfig(), prometheus_url, &flags)
    }

    /// With no certificate given, so that it issues its own.
    pub fn start_as(kubeconfig: &Path, prometheus_url: &str, flags: &[&str]) -> Self {
        Self::spawn(tempfile::tempdir().unwrap(), kubeconfig, prometheus_url, flags)
    }

    fn spawn(folder: TempDir, kubeconfig: &Path, prometheus_url: &str, flags: &[&str]) -> Self {
        let (api_port, metrics_port) = (free_port(), free_port());
        let mut command = foresail();
        command.current_dir(folder.path()).env("KUBECONFIG", kubeconfig).env("FORESAIL_INTERVAL", "1s");
        command.args(["serve", "--prometheus-url", prometheus_url]).args(flags);
        if !flags.iter().any(|flag| flag.starts_with("--metrics-api-listen")) {
            command.arg(format!("--metrics-api-listen=127.0.0.1:{api_port}"));
        }
        command.arg(format!("--metrics-listen=127.0.0.1:{metrics_port}"));
        let process = Process::spawn(command, &folder.path().join("serve.log"));
        let serve = Self { process, api_port, metrics_port, folder };
        wait_until("serve to be ready", || get(&serve.url("/readyz")), |(status, _)| *status == 200);
        serve
    }

    /// Its working folder, which holds `tls.crt`, `tls.key` and `tls-ca.crt`.
    pub fn folder(&self) -> PathBuf {
        self.folder.path().to_owned()
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.metrics_port)
    }

    /// The value of the first of its own series whose line starts with `prefix`.
    pub fn own_metric(&self, prefix: &str) -> Option<f64> {
        get(&self.url("/metrics")).1.lines().find(|line| line.starts_with(prefix))?.rsplit(' ').next()?.parse().ok()
    }
}
