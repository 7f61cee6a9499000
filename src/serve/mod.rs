//! What `serve` listens on. Every answer comes from memory.

mod authorize;
mod budget_metrics;
pub mod grpc;
mod listen;
mod metrics_api;
mod own_certificate;
mod own_metrics;
mod page;
pub mod tls;

pub use listen::{serve_http, serve_https};
pub use metrics_api::serve_metrics_api;
pub use own_certificate::{OwnCertificate, issue_own_certificate};
pub use own_metrics::own_metrics_routes;
pub use page::{Listing, PageSource, page_routes};
