//! The sidecar's queue.
