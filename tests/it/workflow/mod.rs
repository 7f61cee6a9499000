//! The data team's workflow: files, training, backtests, pinning and the gRPC port.

mod backtest;
mod forecast;
mod grpc;
mod history;
mod live;
mod manual;
mod many;
mod notebook;
mod pinning;
mod reading;
mod reading_properties;
mod reading_tokens;
mod traffic;
mod train;
mod work;
