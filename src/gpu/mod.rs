//! The NVML agent: what each GPU on this node is doing, how healthy it is, and which pod holds it.

mod agent;
mod kubelet;
mod metrics;
mod nvml;
mod reading;
mod record;

pub use agent::{AgentOptions, read_once, run};
pub use kubelet::api as pod_resources;
pub use reading::{Gpu, Holder, NodeReading};
