//! Users' files.

mod budget;
pub mod cost;
mod demand;
mod forecasts;
mod manifest;
mod model;
mod parquet;
mod requests;
mod scaler;
pub mod table;
mod text;
mod token_columns;
mod write;

use std::path::{Path, PathBuf};

pub use budget::{read_budget, read_flag_lists};
pub use demand::{
    DemandFile, DemandOptions, Duplicates, LONGEST_STEP, LongFile, Unit, Values, read_demand, read_demand_if_any,
};
pub use forecasts::{SeriesForecasts, parse_external, read_forecasts, write_forecasts};
pub use model::read_model;
pub use requests::read_lengths;
pub use scaler::{ScalerFile, read_scaler, read_scaler_without_roles};
pub use text::{read_bytes, read_text};
pub use write::{write_atomically, write_atomically_with};

/// A file that cannot be used. Only a person acts on it, so the problem is a sentence, which names
/// the flag that settles it where there is one.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{}: {problem}", path.display(), line.map(|line| format!(", line {line}")).unwrap_or_default())]
pub struct FileError {
    pub path: PathBuf,
    pub line: Option<usize>,
    pub problem: String,
}

impl FileError {
    pub fn new(path: &Path, problem: impl Into<String>) -> Self {
        Self { path: path.to_owned(), line: None, problem: problem.into() }
    }
}

/// What a file held, and what there is to say of it on stderr.
#[derive(Clone, Debug, Default)]
pub struct Read<T> {
    pub content: T,
    /// What was taken as what.
    pub notes: Vec<String>,
    /// Why the answer may be wrong.
    pub warnings: Vec<String>,
}
