//! The CustomResourceDefinitions, generated from the spec's and the status's types. kube's derive would also make the
//! typed object, and one scaler that did not fit it would end the watch of all.

use kube_core::schema::{OptionalEnum, StructuralSchemaRewriter};
use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Value, json};

use super::{
    BudgetStatus, budgets,
    scalers::{self, GROUP, VERSION},
    status::WholeStatus,
};
use crate::spec::{BudgetSpec, ScalerSpec};

pub fn scaler_definition() -> Value {
    let wide =
        |name: &str, kind: &str, path: &str| json!({"name": name, "type": kind, "jsonPath": path, "priority": 1});
    let columns = [
        column("Target", "string", ".spec.scaleTargetRef.name"),
        column("Ready", "integer", ".status.readyReplicas"),
        column("Desired", "integer", ".status.desiredReplicas"),
        column("Max", "integer", ".spec.maxReplicas"),
        column("Reason", "string", ".status.decision.reason"),
        column("State", "string", &reason_of("Ready")),
        wide("Late%", "number", ".status.decision.latePercent"),
        wide("Metrics", "string", &reason_of("MetricsAvailable")),
        wide("Forecast", "string", &reason_of("ForecastReady")),
        column("Age", "date", ".metadata.creationTimestamp"),
    ];
    let mut definition = definition::<ScalerSpec, WholeStatus>(
        (scalers::KIND, scalers::PLURAL),
        "Namespaced",
        "Scales a workload ahead of its demand.",
        &columns,
    );
    definition["spec"]["names"]["shortNames"] = json!(["pscaler"]);
    definition
}

pub fn budget_definition() -> Value {
    let columns = [
        column("GPUs", "integer", ".spec.gpus"),
        column("Wanted", "number", ".status.wantedGpus"),
        column("Granted", "number", ".status.grantedGpus"),
        column("Idle", "number", ".status.idleGpus"),
        column("State", "string", &reason_of("Sufficient")),
        column("Age", "date", ".metadata.creationTimestamp"),
    ];
    let description = "Shares a fixed number of GPUs among PredictiveScalers.";
    definition::<BudgetSpec, BudgetStatus>((budgets::KIND, budgets::PLURAL), "Cluster", description, &columns)
}

fn definition<Spec: JsonSchema, Status: JsonSchema>(
    (kind, plural): (&str, &str),
    scope: &str,
    description: &str,
    columns: &[Value],
) -> Value {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{GROUP}")},
        "spec": {
            "group": GROUP,
            "names": {"kind": kind, "plural": plural, "singular": kind.to_lowercase()},
            "scope": scope,
            "versions": [{
                "name": VERSION,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": columns,
                "schema": {"openAPIV3Schema": {
                    "description": description,
                    "type": "object",
                    "required": ["spec"],
                    "properties": {
                        // The name is a label value, in the metric's selector and in the gauges.
                        "metadata": {"type": "object", "properties": {"name": {"type": "string", "maxLength": 63}}},
                        "spec": schema::<Spec>(),
                        "status": schema::<Status>(),
                    },
                }},
            }],
        },
    })
}

fn column(name: &str, kind: &str, path: &str) -> Value {
    json!({"name": name, "type": kind, "jsonPath": path})
}

fn reason_of(condition: &str) -> String {
    format!(".status.conditions[?(@.type==\"{condition}\")].reason")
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
