//! One of Foresail's resources in a manifest: alone, among other documents, or as `kubectl get` prints it.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use crate::spec::ConfigMapKey;

pub(super) const LIMIT_MIB: u64 = 16;
const API_VERSION: &str = "foresail.dev/v1alpha1";

fn documents(text: &str) -> Result<Vec<Value>, String> {
    // The parser's own limits suit one document, and a rendered chart has thousands. These follow the file's size.
    let most = text.len().max(1 << 20);
    let budget = serde_saphyr::budget! { max_documents: most, max_nodes: most, max_events: 2 * most };
    serde_saphyr::from_str_multiple_with_options(text, serde_saphyr::options! { budget: budget })
        .map_err(|error| format!("it is not valid YAML: {error}"))
}

/// The entry's bytes, if the manifest holds its ConfigMap.
pub(super) fn config_map_entry(text: &str, entry: &ConfigMapKey) -> Option<Vec<u8>> {
    let documents = documents(text).ok()?;
    let is_named = |object: &&Value| object["kind"] == "ConfigMap" && object["metadata"]["name"] == entry.name;
    let config_map = documents.iter().flat_map(items).find(is_named)?;
    let binary = config_map["binaryData"][&entry.key].as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
    binary.or_else(|| Some(config_map["data"][&entry.key].as_str()?.as_bytes().to_vec()))
}

/// The one object of this kind, with a `spec` and a name.
pub(super) fn find(text: &str, kind: &str) -> Result<Value, String> {
    let documents = documents(text)?;
    let objects: Vec<&Value> = documents.iter().flat_map(items).collect();
    let mut object = only(&objects, kind)?.clone();
    if object["apiVersion"] != API_VERSION {
        return Err(format!("apiVersion: must be {API_VERSION}, not {}", object["apiVersion"]));
    }
    if object["spec"].is_null() {
        return Err("spec: is missing".to_owned());
    }
    if !object["metadata"]["name"].is_string() {
        return Err("metadata.name: is missing".to_owned());
    }
    object["spec"] = without_nulls(&object["spec"]);
    Ok(object)
}

fn items(document: &Value) -> &[Value] {
    document["items"].as_array().map_or(std::slice::from_ref(document), Vec::as_slice)
}

fn only<'a>(objects: &[&'a Value], kind: &str) -> Result<&'a Value, String> {
    let list = |objects: &[&Value], field: &str| {
        objects.iter().filter_map(|object| object.pointer(field)?.as_str()).collect::<Vec<_>>().join(", ")
    };
    let found: Vec<&Value> = objects.iter().copied().filter(|object| object["kind"] == kind).collect();
    match found[..] {
        [object] => Ok(object),
        [] => match list(objects, "/kind").as_str() {
            "" => Err(format!("it holds no object with `kind: {kind}`")),
            kinds => Err(format!("it holds no {kind}, only: {kinds}")),
        },
        _ => Err(format!("it holds several of kind {kind} ({}); give a file with one", list(&found, "/metadata/name"))),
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
