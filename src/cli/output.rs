//! Printing results. `println!` would panic on a closed pipe.

use std::io::{self, Write};

use comfy_table::{CellAlignment, Table, presets::NOTHING};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

/// Writes `text` to stdout, ending in exactly one newline.
pub fn print(text: &str) -> io::Result<()> {
    writeln!(io::stdout().lock(), "{}", text.trim_end_matches('\n'))
}

pub fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    print(&serde_json::to_string_pretty(value)?)
}

/// Aligned columns under a header: the first to the left, the others to the right.
pub fn table(header: &[&str], rows: &[Vec<String>]) -> String {
    let mut table = Table::new();
    table.load_style(NOTHING).set_header(header).add_rows(rows);
    for (index, column) in table.column_iter_mut().enumerate() {
        let (gap, alignment) = if index == 0 { (0, CellAlignment::Left) } else { (2, CellAlignment::Right) };
        column.set_padding((gap, 0)).set_cell_alignment(alignment);
    }
    table.trim_fmt()
}

/// Prints what a reader had to say.
pub fn told<T>(read: crate::files::Read<T>) -> T {
    read.notes.iter().for_each(|note| eprintln!("note: {note}"));
    read.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    read.content
}
