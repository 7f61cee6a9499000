//! A PredictiveScaler in a manifest: alone, among other documents, or as `kubectl get` prints it.

use std::{collections::BTreeMap, path::Path};

use serde_json::Value;

use super::{FileError, read_text};
use crate::spec::{ScalerSpec, Settings, check_form};

const LIMIT_MIB: u64 = 16;
const KIND: &str = "PredictiveScaler";
const API_VERSION: &str = "foresail.dev/v1alpha1";

#[derive(Clone, Debug, PartialEq)]
pub struct ScalerFile {
    pub name: String,
    /// A manifest often leaves it to `kubectl -n`.
    pub namespace: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub settings: Settings,
}

pub fn read_scaler(path: &Path) -> Result<ScalerFile, FileError> {
    parse(&read_text(path, LIMIT_MIB)?).map_err(|problem| FileError::new(path, problem))
}

fn parse(text: &str) -> Result<ScalerFile, String> {
    // The parser's own limits suit one document, and a rendered chart has thousands. These follow the file's size.
    let most = text.len().max(1 << 20);
    let budget = serde_saphyr::budget! { max_documents: most, max_nodes: most, max_events: 2 * most };
    let documents: Vec<Value> =
        serde_saphyr::from_str_multiple_with_options(text, serde_saphyr::options! { budget: budget })
            .map_err(|error| format!("it is not valid YAML: {error}"))?;
    let objects: Vec<&Value> = documents.iter().flat_map(items).collect();
    let scaler = only_scaler(&objects)?;
    if scaler["apiVersion"] != API_VERSION {
        return Err(format!("apiVersion: must be {API_VERSION}, not {}", scaler["apiVersion"]));
    }
    if scaler["spec"].is_null() {
        return Err("spec: is missing".to_owned());
    }
    let metadata = &scaler["metadata"];
    let spec = without_nulls(&scaler["spec"]);
    let settings = ScalerSpec::from_json(&spec)
        .and_then(|spec| Settings::new(&spec, &strings(&metadata["annotations"])))
        .map_err(|error| error.to_string())?;
    check_form(&spec).map_err(|error| error.to_string())?;
    Ok(ScalerFile {
        name: metadata["name"].as_str().ok_or("metadata.name: is missing")?.to_owned(),
        namespace: metadata["namespace"].as_str().map(str::to_owned),
        labels: strings(&metadata["labels"]),
        settings,
    })
}

fn items(document: &Value) -> &[Value] {
    document["items"].as_array().map_or(std::slice::from_ref(document), Vec::as_slice)
}

fn only_scaler<'a>(objects: &[&'a Value]) -> Result<&'a Value, String> {
    let list = |objects: &[&Value], field: &str| {
        objects.iter().filter_map(|object| object.pointer(field)?.as_str()).collect::<Vec<_>>().join(", ")
    };
    let scalers: Vec<&Value> = objects.iter().copied().filter(|object| object["kind"] == KIND).collect();
    match scalers[..] {
        [scaler] => Ok(scaler),
        [] => match list(objects, "/kind").as_str() {
            "" => Err(format!("it holds no object with `kind: {KIND}`")),
            kinds => Err(format!("it holds no {KIND}, only: {kinds}")),
        },
        _ => Err(format!("it holds several scalers ({}); give a file with one", list(&scalers, "/metadata/name"))),
    }
}

/// The API server drops a field with no value, such as `forecast:` with its lines commented out.
fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, field)| !field.is_null())
            .map(|(key, field)| (key, without_nulls(field)))
            .collect(),
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        other => other.clone(),
    }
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
