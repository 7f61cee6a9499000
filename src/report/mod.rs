//! Self-contained HTML pages with SVG plots. They need no script and load nothing.

pub mod acceptance;
mod axis;
pub mod backtest;
mod chart;
pub mod cost;
mod escape;
mod page;
mod svg;

pub use chart::{Chart, Colour, at};
use escape::escape;
pub use page::{Link, Page, STYLE, Table, Tile, Tone};
