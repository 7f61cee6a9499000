//! Tests on the real control plane and the real Prometheus.
