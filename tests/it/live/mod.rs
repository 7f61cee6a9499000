//! `serve` on the real control plane and the real Prometheus.

mod scaling;

use serde_json::{Value, json};

/// The replica that the stand-in engine behaves as.
fn known_replica() -> Value {
    json!({"replica": {"concurrency": 16, "maxRequestsPerSecond": 1.6, "startupTime": "5m"}})
}
