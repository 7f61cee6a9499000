//! The CRD's limits on form, size and range, for a manifest that never meets the API server.
//!
//! They are read from the schema that the CRD is made of, so the two cannot drift apart.

use std::sync::LazyLock;

use regex::Regex;
use schemars::generate::SchemaSettings;
use serde_json::Value;

use super::{ScalerSpec, SpecError};
use crate::units::DURATION_PATTERN;

/// What the API server takes for `format: date-time`. jiff reads more forms than RFC 3339 has.
const RFC_3339: &str =
    r"^(?i)[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-5][0-9](\.[0-9]+)?(Z|[+-][0-9]{2}:[0-9]{2})$";

static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let settings = SchemaSettings::openapi3().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<ScalerSpec>().to_value()
});

/// Refuses a `spec` whose texts, lists or maps the API server would. Types and numbers are checked by `Settings`.
pub fn check_form(spec: &Value) -> Result<(), SpecError> {
    check_each("spec", spec, &SCHEMA, |value, schema| match value {
        Value::String(text) => {
            check_size(text.chars().count(), schema, "Length", "characters")?;
            check_pattern(text, schema)
        }
        Value::Array(items) => check_size(items.len(), schema, "Items", "items"),
        Value::Object(fields) => check_size(fields.len(), schema, "Properties", "entries"),
        Value::Null | Value::Bool(_) | Value::Number(_) => Ok(()),
    })
}

/// Refuses a `spec` with a number outside the range that its field declares.
pub(super) fn check_ranges(spec: &ScalerSpec) -> Result<(), SpecError> {
    let spec = serde_json::to_value(spec).expect("a spec has only text keys");
    check_each("spec", &spec, &SCHEMA, |value, schema| {
        match [value, &schema["minimum"], &schema["maximum"]].map(Value::as_f64) {
            [Some(number), Some(least), Some(most)] if !(least..=most).contains(&number) => {
                Err(format!("must be from {least} to {most}, not {number}"))
            }
            _ => Ok(()),
        }
    })
}

/// Takes a value and its part of the schema.
type Check = fn(&Value, &Value) -> Result<(), String>;

/// Checks `value` and everything in it.
fn check_each(field: &str, value: &Value, schema: &Value, check: Check) -> Result<(), SpecError> {
    check(value, schema).map_err(|problem| SpecError::new(field, problem))?;
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        check_each(&format!("{field}[{index}]"), item, &schema["items"], check)?;
    }
    for (name, member) in value.as_object().into_iter().flatten() {
        check_each(&format!("{field}.{name}"), member, &schema["properties"][name], check)?;
    }
    Ok(())
}

/// `keyword` ends the names of the schema's limits, as in `minItems` and `maxItems`.
fn check_size(size: usize, schema: &Value, keyword: &str, unit: &str) -> Result<(), String> {
    let limit = |side: &str| schema[format!("{side}{keyword}")].as_u64().map(|limit| limit as usize);
    match (limit("min"), limit("max")) {
        (Some(least), _) if size < least => Err(format!("has {size} {unit}, and needs at least {least}")),
        (_, Some(most)) if size > most => Err(format!("has {size} {unit}, and may have at most {most}")),
        _ => Ok(()),
    }
}

fn check_pattern(text: &str, schema: &Value) -> Result<(), String> {
    let (pattern, wanted) = match schema["pattern"].as_str() {
        Some(DURATION_PATTERN) => (DURATION_PATTERN, "a duration such as 500ms, 30s, 1h30m or 7d".to_owned()),
        Some(pattern) => (pattern, format!("of the form {pattern}")),
        None if schema["format"] == "date-time" => (RFC_3339, "a time such as 2026-01-05T09:00:00Z".to_owned()),
        None => return Ok(()),
    };
    let matches = Regex::new(pattern).expect("the schema's patterns are valid").is_match(text);
    if matches { Ok(()) } else { Err(format!("{text:?} is not {wanted}")) }
}
