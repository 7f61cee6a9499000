//! Measurements, live and past, from Prometheus.

mod client;
mod gpu;
mod history;
mod live;
mod pods;
mod presets;
mod promql;
mod source;
mod terms;

pub use client::{Credentials, Labels, Prometheus, PrometheusOptions, QueryError, Reply, Trace, install_tls_provider};
pub use gpu::{Gpus, PodGpus, read_gpus};
pub use history::{RecentMinutes, read_history};
pub use live::{LiveReading, read_live};
pub use pods::PodNames;
pub use promql::{LabelNames, quote};
pub use source::{Selection, Source};
