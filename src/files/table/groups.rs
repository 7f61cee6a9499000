//! A large table's rows, sorted by one column's value into a temporary file, so that one group at a time is in memory.

use std::{collections::BTreeMap, fmt::Write as _, fs::File, io, ops::Range, os::unix::fs::FileExt};

use super::{FileError, Pieces, Table};

/// No text file has it.
const CELL_END: char = '\0';

pub struct Groups {
    /// With no rows.
    header: Table,
    file: File,
    /// Each value's stretches of the file. A row there is its line number and its cells.
    places: BTreeMap<String, Vec<Range<u64>>>,
}

impl Groups {
    pub fn sort(pieces: Pieces, column: usize) -> Result<Self, FileError> {
        let mut header = pieces.header();
        let path = header.path.clone();
        let unwritable =
            |error: io::Error| FileError::new(&path, format!("cannot sort it in a temporary file: {error}"));
        let (file, mut places) = (tempfile::tempfile().map_err(unwritable)?, BTreeMap::<_, Vec<_>>::new());
        let mut length = 0;
        pieces.for_each(|table| {
            header.delimiter = table.delimiter;
            let mut texts: BTreeMap<&str, String> = BTreeMap::new();
            for row in 0..table.len() {
                let text = texts.entry(table.cell(row, column)).or_default();
                let _ = write!(text, "{}{CELL_END}", table.lines[row]);
                // The value is left out: it is known, and a number there could pass for data.
                for cell in (0..table.header.len()).map(|it| if it == column { "" } else { table.cell(row, it) }) {
                    text.extend(cell.split(CELL_END));
                    text.push(CELL_END);
                }
            }
            for (value, text) in texts {
                file.write_all_at(text.as_bytes(), length).map_err(unwritable)?;
                places.entry(value.to_owned()).or_default().push(length..length + text.len() as u64);
                length += text.len() as u64;
            }
            Ok(())
        })?;
        Ok(Self { header, file, places })
    }

    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.places.keys().map(String::as_str)
    }

    pub fn table(&self, value: &str) -> Result<Table, FileError> {
        let mut table = self.header.clone();
        for place in self.places.get(value).into_iter().flatten() {
            let mut bytes = vec![0; (place.end - place.start) as usize];
            let read = self.file.read_exact_at(&mut bytes, place.start);
            read.map_err(|error| table.error(format!("cannot read its temporary copy: {error}")))?;
            let text = String::from_utf8(bytes).expect("whole rows of text were written");
            let mut cells = text.split_terminator(CELL_END);
            while let Some(line) = cells.next() {
                table.push(line.parse().unwrap_or(0), cells.by_ref().take(self.header.header.len()))?;
            }
        }
        Ok(table)
    }
}
