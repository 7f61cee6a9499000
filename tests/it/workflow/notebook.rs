//! notebooks/retrain.ipynb, headless.

use std::{env, fs, path::Path, process::Command};

use serde_json::json;

use super::live::Llama;
use crate::{
    command::stdout,
    rig::{NAMESPACE, require},
};

const NOTEBOOK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/notebooks/retrain.ipynb");

#[test]
fn the_notebook_exports_backtests_retrains_pins_and_publishes_prophets_forecast() {
    require(&["jupyter-execute"]);
    let llama = Llama::start(&json!({}));
    let _serve = llama.rig.serve(&[]);
    // A notebook runs in its own folder, and this one writes files there.
    let folder = tempfile::tempdir().unwrap();
    fs::copy(NOTEBOOK, folder.path().join("retrain.ipynb")).unwrap();
    let binaries = Path::new(env!("CARGO_BIN_EXE_foresail")).parent().unwrap();

    let mut jupyter = llama.rig.cluster.command("jupyter-execute");
    jupyter.current_dir(folder.path()).args(["--timeout=300", "retrain.ipynb"]);
    jupyter.env("PATH", format!("{}:{}", binaries.display(), env::var("PATH").unwrap()));
    jupyter.envs([("SCALER", "llama"), ("NAMESPACE", NAMESPACE), ("MODEL", "blend"), ("APPLY", "true")]);
    stdout(jupyter.env("PROMETHEUS_URL", llama.rig.prometheus.url()));

    assert!(llama.forecast_status()["model"].as_str().unwrap().starts_with("blend (pinned"));
    let report = fs::read_to_string(folder.path().join("backtest.html")).unwrap();
    assert!(report.contains("trial.safetensors") && report.contains("prophet.csv"));
    llama.rig.cluster.wait_for_condition("llama", "ExternalForecast", "InUse");
}

#[test]
fn the_notebook_passes_ruff() {
    require(&["ruff"]);
    assert!(stdout(Command::new("ruff").args(["check", "--no-cache", NOTEBOOK])).contains("All checks passed"));
}
