//! Measurements, live and past, from Prometheus.
