//! A file of many series in the long format: a row for each series and time.

use std::path::{Path, PathBuf};

use super::{DemandFile, DemandOptions, Values, columns::DEMAND_NAMES, from_table};
use crate::files::{
    FileError,
    table::{Groups, Pieces},
    text::TextStream,
};

const SERIES_NAMES: [&str; 7] = ["series", "unique_id", "series_id", "item_id", "scaler", "service", "deployment"];
/// It is read a piece at a time, and copied to a temporary file.
const LIMIT_MIB: u64 = 16 << 10;

pub struct LongFile {
    path: PathBuf,
    groups: Groups,
    /// For stderr.
    pub note: String,
}

impl LongFile {
    /// `None` for a file of one series, and where the flags ask for the rows to be counted or summed.
    pub fn open(path: &Path, options: &DemandOptions) -> Result<Option<Self>, FileError> {
        // A pipe could not be read again as one series.
        if !path.is_file() || options.duplicates.is_some() || options.values == Some(Values::Log) {
            return Ok(None);
        }
        let pieces = Pieces::new(TextStream::open(path, LIMIT_MIB)?, &options.table, DEMAND_NAMES);
        let header = pieces.header();
        let is_named = header.column(&["series"]).is_some();
        // A log of requests may name each one's service too.
        let has_demand = is_named || options.column.is_some() || header.column(DEMAND_NAMES).is_some();
        let Some(column) = header.column(&SERIES_NAMES).filter(|_| has_demand) else { return Ok(None) };
        let groups = Groups::sort(pieces, column)?;
        let count = groups.values().count();
        let note = header.remark(&format!("took {} as the names of {count} series", header.names([column])));
        Ok((count > 1).then(|| Self { path: path.to_owned(), groups, note }))
    }

    pub fn names(&self) -> Vec<&str> {
        self.groups.values().collect()
    }

    pub fn read(&self, name: &str, options: &DemandOptions) -> Result<DemandFile, FileError> {
        let table = self.groups.table(name)?;
        from_table(&table, options)?.ok_or_else(|| FileError::new(&self.path, "it has no rows of data"))
    }
}
