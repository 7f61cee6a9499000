//! The processes under test, and the upstream behind them.

use std::{
    fs,
    net::{SocketAddr, TcpListener},
    path::Path,
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use axum::{Router, serve::ListenerExt};

pub fn start_upstream(routes: Router) -> Result<SocketAddr> {
    let socket = tokio::net::TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    let address = socket.local_addr()?;
    let listener = socket.listen(4096)?.tap_io(|stream| stream.set_nodelay(true).expect("a TCP socket"));
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(address)
}

pub struct Proxy {
    pub name: &'static str,
    pub address: SocketAddr,
    process: Child,
}

impl Proxy {
    pub fn haproxy(upstream: SocketAddr, concurrency: usize, folder: &Path) -> Result<Self> {
        let (address, file) = (free_address()?, folder.join("haproxy.cfg"));
        let config = format!(
            "global\n nbthread 1\n maxconn 4000\n\
             defaults\n mode http\n http-reuse always\n timeout connect 2s\n timeout client 30s\n timeout server 10m\n\
             listen model\n bind {address}\n server upstream {upstream} maxconn {concurrency}\n"
        );
        fs::write(&file, config)?;
        Self::start("HAProxy", address, &["haproxy", "-db", "-f", &file.to_string_lossy()])
    }

    pub fn sidecar(upstream: SocketAddr, concurrency: usize) -> Result<Self> {
        let address = free_address()?;
        let flags = format!("sidecar --listen {address} --upstream http://{upstream} --concurrency {concurrency}");
        let command: Vec<&str> = [env!("CARGO_BIN_EXE_foresail")].into_iter().chain(flags.split(' ')).collect();
        Self::start("foresail sidecar", address, &command)
    }

    fn start(name: &'static str, address: SocketAddr, command: &[&str]) -> Result<Self> {
        let process = Command::new("taskset").args(["-c", "0"]).args(command).env("RUST_LOG", "error").spawn()?;
        let mut proxy = Self { name, address, process };
        while std::net::TcpStream::connect(address).is_err() {
            ensure!(proxy.process.try_wait()?.is_none(), "{name} did not start");
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(proxy)
    }

    pub fn cpu_micros(&self) -> Result<f64> {
        let statistics = fs::read_to_string(format!("/proc/{}/schedstat", self.process.id()))?;
        Ok(statistics.split(' ').next().unwrap_or_default().parse::<f64>()? / 1000.0)
    }

    pub fn peak_mebibytes(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        Ok(peak.context("no VmHWM in /proc")?.trim().parse::<f64>()? / 1024.0)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

pub fn output_of(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed");
    Ok(String::from_utf8(output.stdout)?)
}

fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?)
}
