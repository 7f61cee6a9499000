//! The CustomResourceDefinition, generated from the spec's and the status's types. kube's derive would also make the
//! typed object, and one scaler that did not fit it would end the watch of all.

use kube_core::schema::{OptionalEnum, StructuralSchemaRewriter};
use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Value, json};

use super::{
    scalers::{GROUP, KIND, PLURAL, VERSION},
    status::Status,
};
use crate::spec::ScalerSpec;

pub fn definition() -> Value {
    let column = |name: &str, kind: &str, path: &str| json!({"name": name, "type": kind, "jsonPath": path});
    let wide =
        |name: &str, kind: &str, path: &str| json!({"name": name, "type": kind, "jsonPath": path, "priority": 1});
    let condition = |kind: &str| format!(".status.conditions[?(@.type==\"{kind}\")].reason");
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{PLURAL}.{GROUP}")},
        "spec": {
            "group": GROUP,
            "names": {"kind": KIND, "plural": PLURAL, "singular": KIND.to_lowercase(), "shortNames": ["pscaler"]},
            "scope": "Namespaced",
            "versions": [{
                "name": VERSION,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": [
                    column("Target", "string", ".spec.scaleTargetRef.name"),
                    column("Ready", "integer", ".status.readyReplicas"),
                    column("Desired", "integer", ".status.desiredReplicas"),
                    column("Max", "integer", ".spec.maxReplicas"),
                    column("Reason", "string", ".status.decision.reason"),
                    column("State", "string", &condition("Ready")),
                    wide("Late%", "number", ".status.decision.latePercent"),
                    wide("Metrics", "string", &condition("MetricsAvailable")),
                    wide("Forecast", "string", &condition("ForecastReady")),
                    column("Age", "date", ".metadata.creationTimestamp"),
                ],
                "schema": {"openAPIV3Schema": {
                    "description": "Scales a workload ahead of its demand.",
                    "type": "object",
                    "required": ["spec"],
                    "properties": {
                        // The name is a label value in the metric's selector.
                        "metadata": {"type": "object", "properties": {"name": {"type": "string", "maxLength": 63}}},
                        "spec": schema::<ScalerSpec>(),
                        "status": schema::<Status>(),
                    },
                }},
            }],
        },
    })
}

fn schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::openapi3().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let settings = settings.with_transform(StructuralSchemaRewriter).with_transform(OptionalEnum);
    settings.with_transform(RecursiveTransform(tidy)).into_generator().into_root_schema_for::<T>().to_value()
}

/// Drops what the API server refuses or warns about. Without `nullable`, it reads null as absent.
fn tidy(schema: &mut Schema) {
    for key in ["title", "nullable"] {
        schema.remove(key);
    }
    if schema.get("additionalProperties") == Some(&Value::Bool(false)) {
        schema.remove("additionalProperties");
    }
    if schema.get("format").and_then(Value::as_str).is_some_and(|format| format.starts_with("uint")) {
        schema.remove("format");
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
}
