//! Measurements, live and past, from Prometheus.

mod allowance;
mod batches;
mod census;
mod client;
mod coverage;
mod engines;
mod exposition;
mod gpu;
mod histogram;
mod history;
mod labels;
mod live;
mod own;
mod past;
mod past_readings;
mod pods;
mod presets;
mod promql;
mod reading;
mod reply;
mod router;
mod sign_in;
mod signals;
mod source;
mod terms;
mod turns;
mod union;
mod usage;

pub use client::{Prometheus, PrometheusOptions, QueryError, install_tls_provider};
pub use engines::find_engines;
pub use exposition::read_queue;
pub use gpu::{GpusByPod, PodGpus, read_gpus};
#[cfg(not(test))]
pub use history::read_history;
pub use history::{RecentMinutes, read_succession};
pub use labels::LabelNames;
pub use live::read_live;
pub use past::read_track_record;
pub use past_readings::read_past_readings;
pub use pods::PodNames;
pub use promql::quote;
pub use reading::{Carry, LiveReading};
pub use reply::{Column, Labels, Reply, ReplyError, Trace};
pub use sign_in::Credentials;
pub use source::{Selection, Source};
pub use usage::{UsageError, read_usage};
