//! `train` on files.

use std::fs;

use base64::{Engine, prelude::BASE64_STANDARD};
use foresail::internal::{forecast::ModelFile, units::MINUTE};
use serde_json::Value;

use super::traffic::Folder;
use crate::command::{failure, stdout};

#[test]
fn the_same_input_gives_the_same_file_alone_or_among_others() {
    let folder = Folder::new();
    folder.write_demand("other.csv", 0..300, 90.0);
    stdout(&mut folder.run("train demand.csv --save alone"));
    stdout(&mut folder.run("train other.csv demand.csv"));
    let bytes = |name| fs::read(folder.path(name)).unwrap();
    assert_eq!(bytes("alone"), bytes("demand.safetensors"));
    assert_ne!(bytes("alone"), bytes("other.safetensors"));
}

#[test]
fn one_bad_series_fails_the_run_and_stops_no_other() {
    let folder = Folder::new();
    folder.write_demand("short.csv", 0..5, 60.0);
    let refusal = failure(&mut folder.run("train short.csv demand.csv"), 1);
    assert!(refusal.contains("short.csv: training needs at least"), "{refusal}");
    assert!(folder.path("demand.safetensors").exists());
}

#[test]
fn two_models_are_never_saved_to_one_path() {
    let folder = Folder::new();
    folder.write_demand("other.csv", 0..300, 90.0);
    assert!(failure(&mut folder.run("train demand.csv other.csv --save model"), 1).contains("{name}"));
    assert!(!folder.path("model").exists());
}

#[test]
fn a_config_map_holds_a_model_of_minutes_whatever_the_files_step() {
    let folder = Folder::new();
    folder.write_demand("Llama_3.csv", (0..600).step_by(5), 300.0);
    let manifest: Value =
        serde_saphyr::from_str(&stdout(&mut folder.run("train Llama_3.csv --output configmap"))).unwrap();
    let bytes = BASE64_STANDARD.decode(manifest["binaryData"]["model"].as_str().unwrap()).unwrap();
    let model = ModelFile::from_bytes(&bytes).unwrap();
    assert_eq!(model.description().step, MINUTE);
    assert_eq!(manifest["metadata"]["name"], format!("llama-3-{}", &model.checksum()[..8]));
}

#[test]
fn a_damaged_model_file_is_refused_by_name() {
    let folder = Folder::new();
    stdout(&mut folder.run("train demand.csv --save model"));
    let mut bytes = fs::read(folder.path("model")).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(folder.path("model"), bytes).unwrap();
    assert!(
        failure(&mut folder.run("forecast demand.csv --model model"), 1).contains("model: the model file is damaged")
    );
}
