//! The backtest page.
