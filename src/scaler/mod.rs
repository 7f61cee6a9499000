//! Joins the forecast and the plan into one decision a tick. It does no I/O and reads no clock.

mod checkpoint;
mod decision;
mod explain;
mod fit;
mod history;
mod landing;
mod limits;
mod observation;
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
pub use landing::{Fleet, HpaLimits, published_for_foreign_hpa};
pub use observation::*;
pub use offline::Offline;
pub use pools::live_load;
pub use state::Scaler;
