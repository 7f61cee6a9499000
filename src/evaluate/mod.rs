//! Judging what happened, or would have.

mod acceptance;
pub mod backtest;
mod drill;
pub mod review;
mod roles;
pub mod sharing;
pub mod spot;
mod study;
mod timeline;
mod track_record;
mod tuning;
mod verdict;

pub use acceptance::{Acceptance, Setup, Standing};
pub use drill::{Drill, Phase, PhaseResult};
pub use study::Study;
pub use timeline::{Moment, Outcome, Timeline};
pub use track_record::{PEERS_HISTORY, TrackRecord, peers_scenario};
pub use verdict::{Judgement, Verdict};
