//! Diagnosis of an installation or of one scaler. It only reads.

mod drain;
mod findings;
mod installation;
mod readings;
mod scaler;
mod workload;

pub use findings::{Check, Findings, Outcome};
pub use installation::examine_installation;
pub use scaler::examine_scaler;
