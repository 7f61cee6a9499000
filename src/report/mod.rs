//! Self-contained HTML pages with SVG plots.

pub mod backtest;
pub mod cost;
