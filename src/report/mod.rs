//! Self-contained HTML pages with SVG plots. They need no script and load nothing.

pub mod acceptance;
mod axis;
pub mod backtest;
mod chart;
pub mod cost;
mod format;
mod page;
mod svg;

pub use chart::{Chart, Colour, at};
pub use format::{escape, minute, number, percent};
pub use page::{Link, Page, STYLE, Table, Tile, Tone};
