//! Self-contained HTML pages with SVG plots. They load nothing. The plots are drawn here and not by a library in the
//! browser, so that a page is whole where scripts do not run, as in a mail or a preview.

pub mod acceptance;
mod axis;
pub mod backtest;
mod chart;
pub mod cost;
mod figure;
pub mod forecast;
mod page;
mod read_out;

pub use chart::{Chart, Colour, at};
pub use page::{Link, Page, Table, Tile, Tone};
