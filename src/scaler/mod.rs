//! Joins the forecast and the plan into one decision a tick. It does no I/O and reads no clock.

mod checkpoint;
mod decision;
mod explain;
mod fit;
mod history;
mod limits;
mod offline;
mod pool;
mod pools;
mod replica;
mod screen;
mod shadow;
mod state;

pub use checkpoint::Checkpoint;
pub use decision::*;
pub use fit::{FitJob, Fitted};
pub use offline::Offline;
pub use pools::live_load;
pub use state::Scaler;

use crate::measure::{Observation, PoolObservation, ReplicaReading, Startup};
