//! Real vLLM servers, whose GPU is a sleep.

use std::{
    io::Write,
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::Context;
use serde_json::json;
use tempfile::TempDir;

use crate::rig::{Process, free_port, http_client, send, wait_until};

pub const MODEL_NAME: &str = "llama";
/// Requests that a replica runs at once.
pub const BATCH_SIZE: usize = 16;
pub const TOKENS_PER_STEP: u32 = 2048;
pub const CONTEXT_TOKENS: u32 = 8192;

// What the sleep that stands in for a step of the GPU is made of.
pub const STEP_SECONDS: f64 = 0.06;
pub const SECONDS_PER_SEQUENCE: f64 = 0.0015;
pub const SECONDS_PER_PROMPT_TOKEN: f64 = 0.0002;

const ENVIRONMENT: [(&str, &str); 10] = [
    ("CUDA_VISIBLE_DEVICES", ""),
    ("DO_NOT_TRACK", "1"),
    ("HF_HUB_OFFLINE", "1"),
    ("OMP_NUM_THREADS", "1"),
    ("PYTHONUNBUFFERED", "1"),
    ("TOKENIZERS_PARALLELISM", "false"),
    ("VLLM_ENABLE_V1_MULTIPROCESSING", "0"),
    ("VLLM_HOST_IP", "127.0.0.1"),
    ("VLLM_NO_USAGE_STATS", "1"),
    ("VLLM_TARGET_DEVICE", "cpu"),
];

/// A Python process that has imported vLLM, and forks a server on request.
pub struct ForkServer {
    pub launcher: Launcher,
    _process: Process,
    _folder: TempDir,
}

impl ForkServer {
    pub fn start(vllm: &Path, out: &Path) -> anyhow::Result<Self> {
        let folder = tempfile::tempdir()?;
        std::fs::write(folder.path().join("fork_server.py"), include_str!("fork_server.py"))?;
        std::fs::write(folder.path().join("sleeping_worker.py"), include_str!("sleeping_worker.py"))?;
        let launcher = Launcher { socket: folder.path().join("socket"), model: vllm.join("model") };

        let mut python = Command::new(vllm.join("venv/bin/python"));
        python.arg(folder.path().join("fork_server.py")).arg(&launcher.socket);
        python.envs(ENVIRONMENT).env("VLLM_RPC_BASE_PATH", folder.path()).env("VLLM_CACHE_ROOT", vllm.join("cache"));
        python.env("STEP_SECONDS", STEP_SECONDS.to_string());
        python.env("SECONDS_PER_SEQUENCE", SECONDS_PER_SEQUENCE.to_string());
        python.env("SECONDS_PER_PROMPT_TOKEN", SECONDS_PER_PROMPT_TOKEN.to_string());
        let process = Process::spawn(python, &out.join("fork-server.log"));
        wait_until("vLLM to be imported", || launcher.socket.exists(), |exists| *exists);
        Ok(Self { launcher, _process: process, _folder: folder })
    }
}

#[derive(Clone)]
pub struct Launcher {
    socket: PathBuf,
    model: PathBuf,
}

impl Launcher {
    pub fn launch(&self, more_flags: &[&str], log: &Path) -> anyhow::Result<Engine> {
        let port = free_port();
        // Sending ten tokens at a time saves CPU. The first is still sent at once.
        let flags = format!(
            "--served-model-name={MODEL_NAME} --host=127.0.0.1 --port={port} --disable-uvicorn-access-log
             --worker-cls=sleeping_worker.SleepingWorker --distributed-executor-backend=uni --load-format=dummy
             --enforce-eager --max-model-len={CONTEXT_TOKENS} --max-num-seqs={BATCH_SIZE}
             --max-num-batched-tokens={TOKENS_PER_STEP} --stream-interval=10"
        );
        let mut arguments = vec!["serve", self.model.to_str().context("the cache folder's name is not UTF-8")?];
        arguments.extend(flags.split_whitespace());
        arguments.extend(more_flags);

        let mut lifeline = UnixStream::connect(&self.socket).context("the fork server has ended")?;
        writeln!(lifeline, "{}", json!({"arguments": arguments, "log": log}))?;
        Ok(Engine { port, _lifeline: lifeline })
    }
}

/// One server, which ends when this is dropped.
pub struct Engine {
    pub port: u16,
    _lifeline: UnixStream,
}

impl Engine {
    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    pub fn is_healthy(&self) -> bool {
        let client = http_client(None).timeout(Duration::from_secs(1)).build().expect("the settings are constants");
        send(client.get(self.url("/health"))).0 == 200
    }
}
