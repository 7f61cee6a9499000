//! Working through the series of a long file, on all cores.

use std::{collections::BTreeSet, path::Path, process::ExitCode};

use indicatif::{ProgressBar, ProgressStyle};
use rayon::prelude::*;
use serde::Serialize;

use crate::files::{DemandFile, DemandOptions, LongFile};

/// A series that could not be read or forecast.
#[derive(Serialize)]
pub struct Failure {
    series: String,
    error: String,
}

pub struct Results<T> {
    /// By name.
    pub done: Vec<(String, T)>,
    pub failed: Vec<Failure>,
}

impl<T> Results<T> {
    pub fn exit_code(&self) -> ExitCode {
        if self.failed.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}

pub fn open(path: &Path, options: &DemandOptions) -> anyhow::Result<Option<LongFile>> {
    Ok(LongFile::open(path, options)?.inspect(|file| eprintln!("note: {}", file.note)))
}

/// One that fails is reported, and does not stop the others.
pub fn each<T: Send>(
    file: &LongFile,
    options: &DemandOptions,
    work: impl Fn(&str, DemandFile) -> anyhow::Result<T> + Sync,
) -> Results<T> {
    let names = file.names();
    let style = ProgressStyle::with_template("{wide_bar} {pos} of {len} series, {eta} left");
    let bar = ProgressBar::new(names.len() as u64).with_style(style.expect("the template is valid"));
    let one = |name: &&str| {
        // Names are printed, and a terminal obeys control characters.
        let shown = name.replace(char::is_control, " ");
        let mut demand = file.read(name, options);
        let notes = demand.as_mut().map(|demand| std::mem::take(&mut demand.notes)).unwrap_or_default();
        let result = demand.map_err(anyhow::Error::from).and_then(|demand| work(&shown, demand));
        bar.inc(1);
        (shown, notes, result)
    };
    let outcomes: Vec<_> = names.par_iter().with_max_len(1).map(one).collect();
    bar.finish_and_clear();

    let (mut results, mut said) = (Results { done: Vec::new(), failed: Vec::new() }, BTreeSet::new());
    for (series, notes, result) in outcomes {
        for note in notes.into_iter().filter(|note| said.insert(note.clone())) {
            eprintln!("note: {series}, and any like it: {note}");
        }
        match result {
            Ok(done) => results.done.push((series, done)),
            Err(error) => {
                eprintln!("error: {series}: {error:#}");
                results.failed.push(Failure { series, error: format!("{error:#}") });
            }
        }
    }
    results
}
