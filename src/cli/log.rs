//! The log of the long-running commands, on stderr. `RUST_LOG` overrides what is shown.

use std::io::{IsTerminal, stderr};

use tracing_subscriber::{EnvFilter, fmt::format::FmtSpan};

use super::output::Format;

pub fn start(format: Format) {
    // The controller reports the API server's faults itself, once.
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("warn,foresail=info,kube=off"));
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(stderr)
        .with_target(false)
        .with_span_events(FmtSpan::CLOSE);
    match format {
        Format::Text => log.with_ansi(stderr().is_terminal()).init(),
        Format::Json => log.json().flatten_event(true).init(),
    }
}
