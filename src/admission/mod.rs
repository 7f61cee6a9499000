//! The one queue of the sidecar and the gateway: who runs where, who waits and who is turned away.
//!
//! It reads no clock. Every `now` is the time since any fixed instant, and never goes back.

mod backlog;
mod dispatch;
mod pace;
mod policy;
mod queue;
mod quota;
mod request;
mod room;
mod routing;
#[cfg(test)]
mod tests;

pub use backlog::{STORED_SERVICE_MEMORY, hardest_deadline};
pub use dispatch::{Dispatcher, Seat};
pub use policy::{Policy, RateLimit, Weights};
pub use queue::{Event, Queue, Slot, Ticket, Verdict};
pub use quota::{OverBudget, Quota, QuotaLimits, QuotaRefusal, Use};
pub use request::{ByClass, Class, Reason, Refusal, Request};
pub use room::{EngineQueue, LOOK_EVERY};
pub use routing::{Loan, ReplicaCounts, ReplicaId, Routing};
