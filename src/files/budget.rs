//! A GpuBudget in a manifest, and the list of services to simulate under it.

use std::{collections::BTreeMap, path::Path};

use serde_json::Value;

use super::{
    FileError,
    manifest::{self, LIMIT_MIB},
    read_text,
};
use crate::spec::BudgetSpec;

pub fn read_budget(path: &Path) -> Result<BudgetSpec, FileError> {
    let object =
        manifest::find(&read_text(path, LIMIT_MIB)?, "GpuBudget").map_err(|problem| FileError::new(path, problem))?;
    let checked = BudgetSpec::from_json(&object["spec"]).and_then(|spec| spec.check().map(|()| spec));
    checked.map_err(|error| FileError::new(path, error.to_string()))
}

/// A YAML list of maps, each from a flag's name to its value. Returns each map's flags as a command line has them.
/// The values of `file_flags` are taken from the list's own folder.
pub fn read_flag_lists(path: &Path, file_flags: &[&str]) -> Result<Vec<Vec<String>>, FileError> {
    let refuse = |problem: String| FileError::new(path, problem);
    let entries: Vec<BTreeMap<String, Value>> = serde_saphyr::from_str(&read_text(path, LIMIT_MIB)?)
        .map_err(|error| refuse(format!("it must be a list such as `- {{scaler: a.yaml, demand: a.csv}}`: {error}")))?;
    let flag = |(name, value): (&String, &Value)| match value {
        Value::String(file) if file_flags.contains(&name.as_str()) => {
            Ok(format!("--{name}={}", path.parent().unwrap_or(path).join(file).display()))
        }
        Value::String(text) => Ok(format!("--{name}={text}")),
        Value::Number(number) => Ok(format!("--{name}={number}")),
        _ => Err(refuse(format!("{name}: must be text or a number, not {value}"))),
    };
    if entries.is_empty() {
        return Err(refuse("it lists no service".to_owned()));
    }
    entries.iter().map(|entry| entry.iter().map(flag).collect()).collect()
}
