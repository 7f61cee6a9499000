//! The cost review as a page, and the sentences and tables that the terminal shares with it.

mod charts;
mod page;
mod sheets;
mod spreadsheet;
mod wording;

pub use page::page;
pub use sheets::{Sheet, all_sheets};
pub use spreadsheet::{csv, guard_formula, unguard_formula};
pub use wording::{advice, headline, period, summary};
