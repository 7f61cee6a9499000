//! The tests' way to run Foresail, with a binary that may be chosen.

#[expect(dead_code, reason = "shared with the tests")]
#[path = "../../tests/it/command.rs"]
mod shared;

use std::{path::PathBuf, process::Command, sync::OnceLock};

pub use shared::stdout;

static CHOSEN_BINARY: OnceLock<PathBuf> = OnceLock::new();

pub fn use_binary(path: PathBuf) {
    CHOSEN_BINARY.set(path).expect("the binary is chosen once");
}

pub fn foresail() -> Command {
    let Some(binary) = CHOSEN_BINARY.get() else { return shared::foresail() };
    let mut command = Command::new(binary);
    // It must not find the developer's own cluster.
    command.env("KUBECONFIG", "/dev/null").env_remove("KUBERNETES_SERVICE_HOST");
    command
}
