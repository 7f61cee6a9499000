//! The data team's workflow: files, training, backtests, pinning and the gRPC port.

mod reading;
mod reading_properties;
