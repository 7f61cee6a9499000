//! Foresail, a predictive autoscaler for GPU inference on Kubernetes.
//!
//! The product is the `foresail` binary; [`run`] is its entry point and the whole Rust API.

// Some names are re-exported only for `internal`. The plain build still warns of unused imports.
#![cfg_attr(test, allow(unused_imports))]

mod actuate;
mod admission;
mod allocate;
mod cli;
mod cluster;
mod control;
mod doctor;
mod evaluate;
mod files;
mod forecast;
mod gateway;
mod gpu;
mod measure;
mod observe;
mod plan;
mod proxy;
mod report;
mod scaler;
mod serve;
mod server;
mod sidecar;
mod simulate;
mod spec;
mod tuning;
mod units;

pub use cli::run;

/// For this package's own tests and benchmarks. Not API: any release may change it.
///
/// What is exported counts as used, so the build of the unit tests goes without it. There rustc warns of
/// whatever neither the binary nor a unit test reaches.
#[cfg(not(test))]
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
        actuate, admission, allocate, cluster, evaluate, measure, units, files, forecast, gpu, observe, plan, report,
        scaler, serve, sidecar, simulate, spec
    );
}
