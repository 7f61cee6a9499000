//! What `serve` listens on.

pub mod grpc;
