//! A PredictiveScaler in a manifest.

use std::{collections::BTreeMap, path::Path};

use serde_json::Value;

use super::{
    FileError,
    manifest::{self, LIMIT_MIB},
    read_text,
};
use crate::spec::{Controls, ScalerSpec, Settings, check_form};

#[derive(Clone, Debug, PartialEq)]
pub struct ScalerFile {
    pub name: String,
    /// A manifest often leaves it to `kubectl -n`.
    pub namespace: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub settings: Settings,
    /// The pinned model's file, if the manifest holds its ConfigMap too.
    pub pinned: Option<Vec<u8>>,
    /// For stderr.
    pub notes: Vec<String>,
}

pub fn read_scaler(path: &Path) -> Result<ScalerFile, FileError> {
    parse(&read_text(path, LIMIT_MIB)?).map_err(|problem| FileError::new(path, problem))
}

/// For a command that models one kind of replica.
pub fn read_scaler_without_roles(path: &Path) -> Result<ScalerFile, FileError> {
    let problem = "spec.roles: this command takes one kind of replica; give it a scaler for one of the roles";
    Some(read_scaler(path)?).filter(|file| file.settings.roles.is_empty()).ok_or_else(|| FileError::new(path, problem))
}

fn parse(text: &str) -> Result<ScalerFile, String> {
    let scaler = manifest::find(text, "PredictiveScaler")?;
    let (metadata, spec) = (&scaler["metadata"], &scaler["spec"]);
    let settings = ScalerSpec::from_json(spec)
        .and_then(|spec| Settings::new(&spec, &strings(&metadata["annotations"])))
        .map_err(|error| error.to_string())?;
    check_form(spec).map_err(|error| error.to_string())?;
    Ok(ScalerFile {
        name: metadata["name"].as_str().unwrap_or_default().to_owned(),
        namespace: metadata["namespace"].as_str().map(str::to_owned),
        labels: strings(&metadata["labels"]),
        pinned: settings.model.as_ref().and_then(|entry| manifest::config_map_entry(text, entry)),
        settings,
        notes: Controls::notes_on_unknown(&strings(&metadata["annotations"])),
    })
}

fn strings(map: &Value) -> BTreeMap<String, String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    map.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), text(value))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const LLAMA: &str = "\
apiVersion: foresail.dev/v1alpha1
kind: PredictiveScaler
metadata: {name: llama, namespace: serving, annotations: {foresail.dev/paused: 'true'}}
spec:
  scaleTargetRef: {kind: Deployment, name: llama}
  hpa: None
  forecast:
  maxReplicas: 8
";

    #[test]
    fn a_scaler_is_found_among_other_documents_and_in_a_list() {
        let alone = parse(LLAMA).unwrap();
        assert_eq!((alone.name.as_str(), alone.settings.max_replicas), ("llama", 8));
        assert!(alone.settings.controls.paused);

        let among = format!("---\n# empty\n---\nkind: Service\n---\n{LLAMA}---\n");
        let listed = format!("kind: List\nitems:\n- {}status: {{desiredReplicas: 3}}\n", LLAMA.replace('\n', "\n  "));
        assert_eq!(parse(&among), Ok(alone.clone()));
        assert_eq!(parse(&("kind: Service\n---\n".repeat(1100) + LLAMA)), Ok(alone.clone()));
        assert_eq!(parse(&listed), Ok(alone));
    }

    #[test]
    fn each_refusal_names_its_cause() {
        let cases = [
            (format!("{LLAMA}---\n{}", LLAMA.replace("name: llama,", "name: qwen,")), "llama, qwen"),
            ("kind: Deployment".to_owned(), "only: Deployment"),
            (LLAMA.replace("maxReplicas", "maxReplica"), "spec.maxReplica"),
            (LLAMA.replace("v1alpha1", "v2"), "apiVersion"),
            (LLAMA.replace("  hpa", "\thpa"), "line"),
        ];
        for (text, cause) in cases {
            let problem = parse(&text).unwrap_err();
            assert!(problem.contains(cause), "{problem}");
        }
    }
}
