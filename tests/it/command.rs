//! Running the binary as a user does.

use std::process::Command;

pub fn foresail() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_foresail"));
    // No test may find the developer's own cluster.
    command.env("KUBECONFIG", "/dev/null").env_remove("KUBERNETES_SERVICE_HOST");
    command
}

/// Stdout of a command that must succeed.
#[track_caller]
pub fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Stderr of a command that must exit with `status`.
#[track_caller]
pub fn failure(command: &mut Command, status: i32) -> String {
    let output = command.output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(status), "{command:?}: {stderr}");
    stderr
}

#[test]
fn every_command_has_an_example_and_completions() {
    let (help, completions) = (stdout(foresail().arg("--help")), stdout(foresail().args(["completions", "bash"])));
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands: Vec<_> =
        listed.filter_map(|line| line.split_whitespace().next()).filter(|it| *it != "help").collect();
    assert_eq!(commands.len(), 17, "{commands:?}");
    for command in commands {
        let help = stdout(foresail().args([command, "--help"]));
        assert!(help.contains("Example") && help.contains(&format!("foresail {command}")), "{help}");
        assert!(completions.contains(&format!("foresail,{command})")), "{command}");
    }
}

#[test]
fn serve_names_what_it_lacks() {
    assert!(failure(foresail().arg("serve"), 2).contains("--prometheus-url"));
    assert!(failure(foresail().args(["serve", "--prometheus-url", "prometheus:9090"]), 2).contains("such as http://"));
    assert!(
        failure(foresail().args(["serve", "--prometheus-url", "http://127.0.0.1:1"]), 1)
            .contains("cannot find a cluster")
    );
}
