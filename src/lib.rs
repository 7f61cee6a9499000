//! Foresail, a predictive autoscaler for GPU inference on Kubernetes.
//!
//! The product is the `foresail` binary; [`run`] is its entry point and the whole Rust API.

mod admission;
mod cli;
mod cluster;
mod control;
mod cost;
mod files;
mod forecast;
mod gpu;
mod observe;
mod plan;
mod report;
mod scaler;
mod series;
mod serve;
mod sidecar;
mod simulate;
mod spec;

pub use cli::run;

/// For this package's own tests and benchmarks. Not API: any release may change it.
#[doc(hidden)]
pub mod internal {
    macro_rules! expose {
        ($($module:ident),*) => {
            $(pub mod $module {
                pub use crate::$module::*;
            })*
        };
    }
    expose!(
        admission, cluster, cost, files, forecast, gpu, observe, plan, report, scaler, series, serve, sidecar,
        simulate, spec
    );
}
