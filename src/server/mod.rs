//! What every HTTP server here shares: accepting connections, and speaking HTTP/1 or HTTP/2 on each.

mod accept;
mod connection;
mod head_timer;
mod protocol;

pub use accept::{Crowding, accept};
pub use connection::{ConnectionLimits, ShutdownNotice, serve_connection};
