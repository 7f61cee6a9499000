//! The sidecar's queue: who runs, who waits and who is turned away.
//!
//! It reads no clock. Every `now` is the time since any fixed instant, and never goes back.

mod pace;
mod policy;
mod queue;
mod request;
#[cfg(test)]
mod tests;

pub use policy::{Policy, RateLimit, Weights};
pub use queue::{Event, Queue, Slot, Ticket, Verdict};
pub use request::{ByClass, Class, Reason, Refusal, Request};
