//! A table too large to hold, read a piece at a time.

use std::io::Read;

use super::{FileError, Table, TableOptions, choices::Choices, layout};
use crate::files::text::{TextStream, read_error, with_plain_line_ends};

/// Also the longest row. Each piece settles the decimal mark and the order of dates for itself, so it holds many days.
const PIECE_MIB: usize = 8;

pub struct Pieces<'a> {
    stream: TextStream,
    options: &'a TableOptions,
    names: &'a [&'a str],
    /// What stands above the first row. It is put above every later piece, and `skipped` lines lie between the two.
    head: Option<String>,
    skipped: usize,
    /// The start of a row that the last piece had no room for.
    rest: Vec<u8>,
}

impl<'a> Pieces<'a> {
    /// `names` are as for [`Table::read`].
    pub(in crate::files) fn new(stream: TextStream, options: &'a TableOptions, names: &'a [&'a str]) -> Self {
        Self { stream, options, names, head: None, skipped: 0, rest: Vec::new() }
    }

    /// A table with no rows.
    pub fn header(&self) -> Table {
        let written = layout::find(&self.stream.start, self.options, self.names).header;
        let header = Choices::new(&written, self.options).header;
        Table { header, ..Table::new(&self.stream.path, self.options, written) }
    }

    /// The next piece is read while `take` works on this one.
    pub fn for_each(mut self, mut take: impl FnMut(Table) -> Result<(), FileError> + Send) -> Result<(), FileError> {
        let mut next = self.next_table()?;
        while let Some(table) = next {
            let (taken, following) = rayon::join(|| take(table), || self.next_table());
            next = taken.and(following)?;
        }
        Ok(())
    }

    fn next_table(&mut self) -> Result<Option<Table>, FileError> {
        let Some(text) = self.next_text()? else { return Ok(None) };
        let skipped = self.skipped;
        let placed = |error: FileError| FileError { line: error.line.map(|line| line + skipped), ..error };
        let mut table = Table::parse(&self.stream.path, &text, self.options, self.names).map_err(placed)?;
        table.lines.iter_mut().for_each(|line| *line = line.saturating_add(skipped as u32));
        let head = self.head.get_or_insert_with(|| {
            let first_row = layout::find(&text, self.options, self.names).first_data_line;
            text.split_inclusive('\n').take(first_row - 1).collect()
        });
        self.skipped += memchr::memchr_iter(b'\n', &text.as_bytes()[head.len()..]).count();
        Ok(Some(table))
    }

    fn next_text(&mut self) -> Result<Option<String>, FileError> {
        let head = self.head.as_deref().unwrap_or_default().as_bytes();
        let mut bytes = Vec::with_capacity(head.len() + self.rest.len() + (PIECE_MIB << 20));
        bytes.extend_from_slice(head);
        bytes.append(&mut self.rest);
        let read = (&mut self.stream.text).take((PIECE_MIB << 20) as u64).read_to_end(&mut bytes);
        if read.map_err(|error| read_error(&self.stream.path, error))? == PIECE_MIB << 20 {
            let problem = format!("a row is longer than the limit of {PIECE_MIB} MiB, or a quote is never closed");
            let rows = whole_rows(&bytes[head.len()..]).ok_or_else(|| FileError::new(&self.stream.path, problem))?;
            self.rest = bytes.split_off(head.len() + rows);
        }
        let has_rows = bytes.len() > head.len();
        let text = String::from_utf8(bytes).expect("the stream is UTF-8, and is cut at line ends");
        Ok(has_rows.then(|| with_plain_line_ends(text)))
    }
}

/// The length up to the last line end that is outside quotes. A quote inside a cell, as in `5" disk`, opens nothing.
fn whole_rows(bytes: &[u8]) -> Option<usize> {
    let (mut is_quoted, mut length) = (false, None);
    for at in memchr::memchr3_iter(b'"', b'\n', b'\r', bytes) {
        match bytes[at] {
            b'"' => is_quoted = !is_quoted && (at == 0 || b",;|\t\n\r\"".contains(&bytes[at - 1])),
            b'\r' if bytes.get(at + 1).is_none_or(|next| *next == b'\n') => {}
            _ if !is_quoted => length = Some(at + 1),
            _ => {}
        }
    }
    length
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_piece_ends_after_a_whole_row() {
        let rows = |text: &'static str| whole_rows(text.as_bytes()).map(|length| &text[..length]);
        assert_eq!(rows("a,\"b\n\"\"c\"\"\"\nd,\"e\nf"), Some("a,\"b\n\"\"c\"\"\"\n"));
        assert_eq!(rows("a,5\" disk\nb"), Some("a,5\" disk\n"));
        assert_eq!(rows("a\r\nb\r"), Some("a\r\n"));
        assert_eq!(rows("a\rb"), Some("a\r"));
        assert_eq!(rows("a,b"), None);
    }
}
