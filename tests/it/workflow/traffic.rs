//! Demand for these tests, in a scratch folder.

use std::{fmt::Write, fs, path::PathBuf, process::Command};

use serde_json::Value;

use crate::command::{foresail, stdout};

/// 2026-01-05T00:00:00Z.
pub const START: i64 = 1_767_571_200;

/// Requests a second: a wave of two hours, with a repeatable ripple on it.
pub fn wave(second: i64) -> f64 {
    let minute = (second / 60) as f64;
    10.0 + 6.0 * (minute * std::f64::consts::TAU / 120.0).sin() + (minute % 997.0).powi(2).sin() / 2.0
}

pub fn time(minute: i64) -> String {
    jiff::Timestamp::from_second(START + minute * 60).unwrap().to_string()
}

pub struct Folder(tempfile::TempDir);

impl Folder {
    /// Holds `demand.csv`: ten hours of [`wave`] by the minute, but for a gap at minute 590.
    pub fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write_demand("demand.csv", (0..600).filter(|minute| *minute != 590), 60.0);
        folder
    }

    /// Values are requests in `seconds`.
    pub fn write_demand(&self, name: &str, minutes: impl Iterator<Item = i64>, seconds: f64) {
        let mut text = "timestamp,requests\n".to_owned();
        for minute in minutes {
            writeln!(text, "{},{}", time(minute), (wave(START + minute * 60) * seconds).round()).unwrap();
        }
        fs::write(self.path(name), text).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// `foresail` with these space-separated arguments, in this folder.
    pub fn run(&self, arguments: &str) -> Command {
        let mut command = foresail();
        command.current_dir(self.0.path()).args(arguments.split_whitespace());
        command
    }

    pub fn stderr(&self, arguments: &str) -> String {
        String::from_utf8(self.run(arguments).output().unwrap().stderr).unwrap()
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&stdout(self.run(arguments).args(["--output", "json"]))).unwrap()
    }
}
