use std::process::ExitCode;

use clap::CommandFactory;

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(foresail completions bash)")]
pub struct Args {
    /// The shell to print it for
    shell: clap_complete::Shell,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut super::Command::command(), "foresail", &mut script);
        super::output::print(&String::from_utf8(script)?)?;
        Ok(ExitCode::SUCCESS)
    }
}
