//! The real Redis, with its log on disk.

use std::process::Command;

use tempfile::TempDir;

use super::{Process, free_port, require, wait_until};

/// 32 bytes, for `FORESAIL_STORE_KEY`.
pub const STORE_KEY: &str = "AQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyA=";

pub struct Redis {
    pub process: Process,
    pub folder: TempDir,
    port: u16,
}

impl Redis {
    /// As it comes but for its log, which it syncs every second.
    pub fn start() -> Self {
        Self::start_with("--appendonly yes")
    }

    pub fn start_with(flags: &str) -> Self {
        require(&["redis-server"]);
        let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
        let mut command = Command::new("redis-server");
        command.current_dir(folder.path()).args(["--bind", "127.0.0.1", "--save", "", "--port", &port.to_string()]);
        command.args(flags.split_whitespace());
        let redis = Self { process: Process::spawn(command, &folder.path().join("redis.log")), folder, port };
        redis.wait_until_ready();
        redis
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn crash_and_restart(&mut self) {
        self.process.kill();
        self.restart();
    }

    pub fn restart(&mut self) {
        self.process.start();
        self.wait_until_ready();
    }

    #[track_caller]
    pub fn ask<T: redis::FromRedisValue>(&self, words: &[impl AsRef<[u8]>]) -> T {
        self.try_ask(words).unwrap()
    }

    fn try_ask<T: redis::FromRedisValue>(&self, words: &[impl AsRef<[u8]>]) -> redis::RedisResult<T> {
        let mut command = redis::Cmd::new();
        for word in words {
            command.arg(word.as_ref());
        }
        command.query(&mut redis::Client::open(self.url())?.get_connection()?)
    }

    fn wait_until_ready(&self) {
        wait_until("Redis", || self.try_ask::<usize>(&["DBSIZE"]).err(), Option::is_none);
    }
}
