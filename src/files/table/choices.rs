//! What the user says of a file's columns and rows, and what a reader says that it took.

use std::str::FromStr;

use super::{FileError, Table, TableOptions, words};

/// In `--map`, the name that leaves a column unread.
const IGNORE: &str = "ignore";

/// The `NAME=VALUE` of `--map` and `--where`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pair {
    pub name: String,
    pub value: String,
}

impl FromStr for Pair {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("it needs NAME=VALUE")?;
        Ok(Self { name: name.trim().to_owned(), value: value.trim().to_owned() })
    }
}

/// The flags, as they fall on one file. One that names none of its columns may be for another file.
pub(super) struct Choices<'a> {
    pub header: Vec<String>,
    pub is_ignored: Vec<bool>,
    pub wanted_cells: Vec<(usize, &'a str)>,
}

impl<'a> Choices<'a> {
    pub fn new(written: &[String], options: &'a TableOptions) -> Self {
        let place = |name: &str| written.iter().position(|header| words(header) == words(name));
        let (mut header, mut is_ignored) = (written.to_vec(), vec![false; written.len()]);
        for (name, column) in options.mapped.iter().filter_map(|pair| Some((&pair.name, place(&pair.value)?))) {
            if name == IGNORE {
                is_ignored[column] = true;
                continue;
            }
            let displaced = place(name).filter(|other| *other != column && header[*other] == written[*other]);
            if let Some(other) = displaced {
                header[other] = format!("column {}", other + 1);
            }
            header[column].clone_from(name);
        }
        let wanted_cells = options.only.iter().filter_map(|pair| Some((place(&pair.name)?, pair.value.as_str())));
        Self { header, is_ignored, wanted_cells: wanted_cells.collect() }
    }
}

impl Table {
    /// For the file that a command is about, which `--where` must fit.
    pub fn check_where(&self) -> Result<(), FileError> {
        let has = |name: &str| self.written_header.iter().any(|header| words(header) == words(name));
        match self.options.only.iter().find(|pair| !has(&pair.name)) {
            Some(Pair { name, .. }) => {
                Err(self.error(format!("--where {name:?} is none of its columns: {}", self.all_names())))
            }
            None => Ok(()),
        }
    }

    pub fn all_names(&self) -> String {
        self.names(0..self.header.len())
    }

    pub fn is_blank(&self, column: usize) -> bool {
        self.cells(column).all(str::is_empty)
    }

    /// The columns that hold something, and are none of these.
    pub fn unread(&self, taken: impl Fn(usize) -> bool) -> Vec<usize> {
        (0..self.header.len()).filter(|column| !taken(*column) && !self.is_blank(*column)).collect()
    }

    /// Says which column was taken as what, and which were not read.
    pub fn account(&self, taken: &[(usize, String)]) -> String {
        let each: Vec<_> = taken.iter().map(|(column, what)| format!("{} as {what}", self.names([*column]))).collect();
        let unread = self.unread(|column| taken.iter().any(|(it, _)| *it == column));
        let ignored = if unread.is_empty() { String::new() } else { format!("; ignored {}", self.names(unread)) };
        self.remark(&format!("took {}{ignored}", each.join(", ")))
    }

    /// For a column that is not read, though its name suggests that it matters. `names` are what it could be mapped to.
    pub fn doubt(&self, column: usize, names: &str) -> String {
        let (shown, header) = (self.names([column]), &self.written_header[column]);
        let header = if header.contains(char::is_whitespace) { &shown } else { header };
        format!(
            "column {shown} is not used, and may change the answer; pass --map NAME={header} with {names} as NAME, \
             or --map {IGNORE}={header}"
        )
    }

    pub fn remark(&self, text: &str) -> String {
        format!("{}: {text}", self.path.display())
    }
}
