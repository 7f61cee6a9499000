//! The manual: its tutorials run as they are written, and its reference and links are up to date.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use regex::Regex;
use serde_json::json;

use super::{live::Llama, traffic::wave};
use crate::{
    command::stdout,
    rig::{Engine, Load, Prometheus, Rig, Samples, history, now, wait_until},
};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Runs a tutorial's `sh` blocks in an empty folder. `FORESAIL_INSTALLED` names another binary to try them with.
fn follow(tutorial: &str, mut shell: Command, prometheus: &Prometheus) -> String {
    let text = fs::read_to_string(format!("{ROOT}/docs/tutorials/{tutorial}.md")).unwrap();
    let blocks = Regex::new(r"(?s)```sh\n(.*?)```").unwrap();
    let script: String = blocks.captures_iter(&text).map(|block| block[1].to_owned()).collect();
    let binary = env::var_os("FORESAIL_INSTALLED").map_or(PathBuf::from(env!("CARGO_BIN_EXE_foresail")), PathBuf::from);
    let folder = tempfile::tempdir().unwrap();
    shell
        .current_dir(&folder)
        .env("PATH", format!("{}:{}", binary.parent().unwrap().display(), env::var("PATH").unwrap()));
    stdout(shell.args(["-euo", "pipefail", "-c", &script.replace("http://localhost:9090", &prometheus.url())]))
}

#[test]
fn an_operator_goes_from_shadow_to_active() {
    let rig = Rig::start();
    rig.prometheus.write(&history("llama", now() - 6 * 3600..now() - Engine::WARM_SECONDS, wave));
    rig.cluster.deploy("llama", 2);
    let (_engine, _serve) = (Engine::start(&rig, &["llama"], Load::steady(10.0)), rig.serve(&[]));
    let printed = follow("operator", rig.cluster.command("bash"), &rig.prometheus);
    assert!(printed.contains("Shadow") && printed.contains("foresail-llama"), "{printed}");
    wait_until("the HPA to scale up", || rig.cluster.replicas("llama"), |replicas| *replicas > 2);
}

#[test]
fn a_data_team_goes_from_an_export_to_a_pinned_model_and_back() {
    let llama = Llama::start(&json!({}));
    let _serve = llama.rig.serve(&[]);
    let printed = follow("data-team", llama.rig.cluster.command("bash"), &llama.rig.prometheus);
    assert!(printed.contains("MADE OF") && printed.contains("ModelPinned"), "{printed}");
    llama.wait_for_model("blend");
}

#[test]
fn a_cost_review_goes_from_an_export_to_a_decision() {
    let prometheus = Prometheus::start();
    let labels = [("scaler_namespace", "serving"), ("scaler", "llama"), ("gpu_model", "H100")];
    let by_day = |time: i64| (time, if time % 86_400 < 8 * 3600 { 40.0 } else { 24.0 });
    prometheus.write(&[Samples::new(
        "foresail_pool_replicas",
        &labels,
        (now() - 35 * 86_400..now()).step_by(240).map(by_day),
    )]);
    let printed = follow("cost-review", Command::new("bash"), &prometheus);
    assert!(printed.contains("Reserve 3 nodes of 8 H100 GPUs for 1 year"), "{printed}");
}

#[test]
fn the_reference_is_what_the_code_says() {
    let written = stdout(Command::new(format!("{ROOT}/scripts/reference.py")).arg(env!("CARGO_BIN_EXE_foresail")));
    let committed = fs::read_to_string(format!("{ROOT}/docs/reference.md")).unwrap();
    assert!(written == committed, "run: scripts/reference.py target/debug/foresail > docs/reference.md");
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let pages = ["docs", "docs/tutorials"].into_iter().flat_map(|it| fs::read_dir(Path::new(ROOT).join(it)).unwrap());
    let pages = pages.map(|entry| entry.unwrap().path()).chain([Path::new(ROOT).join("README.md")]);
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let anchor = |line: &str| {
        let words = line.trim_start_matches('#').trim().to_lowercase();
        words.replace(|it: char| !it.is_alphanumeric() && ![' ', '-', '_'].contains(&it), "").replace(' ', "-")
    };
    let mut broken = Vec::new();
    for page in pages.filter(|path| path.extension().is_some_and(|it| it == "md")) {
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has_heading = |name: &str| {
                fs::read_to_string(&target).unwrap().lines().any(|line| line.starts_with('#') && anchor(line) == name)
            };
            if !target.exists() || found.get(2).is_some_and(|name| !has_heading(name.as_str())) {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
