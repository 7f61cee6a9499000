//! The proxy that the sidecar and the gateway both are.
//!
//! A request passes through `intake`, `gate`, `forward` and `upstream`, and its response comes back through `relay`.
//! Whatever it holds on the way is released on drop, so a client that leaves needs no handling of its own.

mod bypass;
mod call;
mod config;
mod forward;
mod gate;
pub mod headers;
mod intake;
mod listen;
mod metrics;
pub mod probe;
mod rejection;
mod relay;
mod shed_log;
mod socket;
mod tunnel;
mod upstream;
mod upstreams;

pub use call::Call;
pub use config::{Config, UpstreamUrl};
pub use forward::{Proxy, Received};
pub use gate::{Gate, Spare};
pub use listen::{ProxyError, serve, share_open_files};
pub use rejection::{Rejection, error_reply};
pub use relay::{CutShort, Reply};
pub use upstream::{Upstream, UpstreamError};
pub use upstreams::Health;
