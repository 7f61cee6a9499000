//! Programs and threads that end with the test.

use std::{
    fs::File,
    net::TcpListener,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{
        atomic::{AtomicU32, Ordering},
        mpsc::{self, RecvTimeoutError},
    },
    thread::JoinHandle,
    time::Duration,
};

/// Fails the test unless every program is on PATH.
pub fn require(programs: &[&str]) {
    let path = std::env::var_os("PATH").unwrap_or_default();
    for program in programs {
        let found = std::env::split_paths(&path).any(|folder| folder.join(program).is_file());
        assert!(found, "this test needs {program} on PATH; scripts/test installs it, or says how to");
    }
}

/// A port below the ephemeral range, where no outgoing connection takes it before it is used.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    loop {
        let offset = std::process::id().wrapping_mul(613).wrapping_add(TAKEN.fetch_add(1, Ordering::Relaxed));
        let port = 12_000 + (offset % 20_000) as u16;
        if TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
    }
}

/// A program with its output in a file, whose tail is shown if the test fails.
pub struct Process {
    command: Command,
    log: PathBuf,
    running: Option<(Child, Child)>,
}

impl Process {
    pub fn spawn(command: Command, log: &Path) -> Self {
        let mut process = Self { command, log: log.to_owned(), running: None };
        process.start();
        process
    }

    /// Starts it again after [`Self::kill`].
    pub fn start(&mut self) {
        let log = File::options().create(true).append(true).open(&self.log).unwrap();
        let child = self.command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        // The pipe closes however the test process dies, and then the watchdog ends the program.
        let script = format!("trap '' INT TERM; read _; kill -9 {}", child.id());
        let mut watchdog = Command::new("sh");
        watchdog.args(["-c", &script]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        self.running = Some((child, watchdog.spawn().unwrap()));
    }

    pub fn restart_with(&mut self, variable: &str, value: &str) {
        self.kill();
        self.command.env(variable, value);
        self.start();
    }

    pub fn id(&self) -> u32 {
        self.running.as_ref().unwrap().0.id()
    }

    /// Sends a signal by name, such as `TERM` or `STOP`.
    pub fn signal(&self, name: &str) {
        assert!(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.id())]).status().unwrap().success());
    }

    pub fn kill(&mut self) {
        if let Some((child, watchdog)) = self.running.take() {
            for mut process in [watchdog, child] {
                process.kill().unwrap();
                process.wait().unwrap();
            }
        }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().map(|line| line.chars().take(300).collect::<String>()).collect();
            let shown = if self.log.ends_with("serve.log") { 30 } else { 3 };
            eprintln!("--- {}\n{}", self.log.display(), lines[lines.len().saturating_sub(shown)..].join("\n"));
        }
    }
}

/// Calls a function again and again on its own thread until dropped.
pub struct Repeating(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl Repeating {
    pub fn every(period: Duration, mut work: impl FnMut() + Send + 'static) -> Self {
        let (stop, stopped) = mpsc::channel();
        let thread = std::thread::spawn(move || {
            while stopped.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
                work();
            }
        });
        Self(Some((stop, thread)))
    }
}

impl Drop for Repeating {
    fn drop(&mut self) {
        let (stop, thread) = self.0.take().unwrap();
        drop(stop);
        assert!(thread.join().is_ok() || std::thread::panicking(), "a stand-in crashed");
    }
}
