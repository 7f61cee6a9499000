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
    pub fn haproxy(upstreams: &[SocketAddr], concurrency: usize, folder: &Path) -> Result<Self> {
        let (address, file) = (free_address()?, folder.join("haproxy.cfg"));
        let server = |upstream: &SocketAddr| format!(" server {} {upstream} maxconn {concurrency}\n", upstream.port());
        let servers: String = upstreams.iter().map(server).collect();
        let config = format!(
            "global\n nbthread 1\n maxconn 4000\n\
             defaults\n mode http\n http-reuse always\n timeout connect 2s\n timeout client 30s\n timeout server 10m\n\
             listen model\n bind {address}\n balance leastconn\n{servers}"
        );
        fs::write(&file, config)?;
        Self::start("HAProxy", address, on_its_core("haproxy").args(["-db", "-f"]).arg(file))
    }

    pub fn sidecar(upstream: SocketAddr, concurrency: usize) -> Result<Self> {
        let address = free_address()?;
        let flags = format!("sidecar --listen {address} --upstream http://{upstream} --concurrency {concurrency}");
        Self::start("foresail sidecar", address, on_its_core(env!("CARGO_BIN_EXE_foresail")).args(flags.split(' ')))
    }

    pub fn gateway(upstreams: &[SocketAddr], flags: &str, variables: &[(&str, &str)]) -> Result<Self> {
        let (address, mut command) = (free_address()?, on_its_core(env!("CARGO_BIN_EXE_foresail")));
        command
            .args(["gateway", &format!("--listen={address}")])
            .args(flags.split(' '))
            .envs(variables.iter().copied());
        command.args(upstreams.iter().map(|upstream| format!("--upstream=http://{upstream}")));
        Self::start("foresail gateway", address, &mut command)
    }

    pub fn start(name: &'static str, address: SocketAddr, command: &mut Command) -> Result<Self> {
        let process = command.spawn().with_context(|| format!("cannot start {name}"))?;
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

fn on_its_core(program: &str) -> Command {
    let mut command = Command::new("taskset");
    command.args(["-c", "0", program]).env("RUST_LOG", "error");
    command
}

pub fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?)
}
