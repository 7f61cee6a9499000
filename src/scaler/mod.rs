//! Joins demand, the fleet and the plan into one decision a tick. It does no I/O and reads no clock.

mod appraisal;
mod capacity_watch;
mod chain;
mod checkpoint;
mod commit;
mod decision;
mod demand;
mod explain;
mod history;
mod lengths;
mod limits;
mod offline;
mod pool;
mod proposal;
mod role;
mod shadow;
mod state;
mod totals;
mod work;

pub use chain::share_objective;
pub use checkpoint::Checkpoint;
pub use decision::*;
pub use demand::{FitJob, Fitted};
pub use offline::Offline;
pub use state::Scaler;
pub use work::work_of;
