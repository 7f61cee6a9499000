//! Joins the forecast and the plan into one decision a tick. It does no I/O and reads no clock.

mod decision;
mod landing;
mod observation;

pub use decision::*;
pub use landing::{Fleet, HpaLimits, published_for_foreign_hpa};
pub use observation::*;
