//! The cost review as a page, and the sentences and tables that the terminal shares with it.

mod page;
mod spreadsheet;
mod wording;

pub use page::page;
pub use spreadsheet::{csv, guard_formula, unguard_formula};
pub use wording::{Sheet, advice, commitment_sheets, gpu_name, period, spend_sheets};
