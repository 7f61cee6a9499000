//! The loop that `serve` runs.
