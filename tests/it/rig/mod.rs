//! The real control plane, the real Prometheus and the real `serve`, on loopback and free ports.
//! Only the kubelet and the model server are stand-ins. Everything stops when its handle drops.

mod cluster;
mod engine;
mod kubelet;
mod pki;
pub mod process;
mod prometheus;
mod redis;
mod serve;

use std::time::{Duration, Instant};

pub use cluster::{Cluster, NAMESPACE};
pub use engine::{Engine, Load, history};
pub use pki::Authority;
pub use process::{Process, free_port, require};
pub use prometheus::{Prometheus, Samples, remote_write};
pub use serve::Serve;

pub use self::redis::{Redis, STORE_KEY};

/// A cluster with the CRD and the APIService in place, and an empty Prometheus.
pub struct Rig {
    pub cluster: Cluster,
    pub prometheus: Prometheus,
}

impl Rig {
    pub fn start() -> Self {
        Self::with_feature_gates("")
    }

    pub fn with_feature_gates(gates: &str) -> Self {
        Self::with(gates, "1s")
    }

    pub fn with(gates: &str, hpa_sync_period: &str) -> Self {
        Self::on(Cluster::start_with(gates, hpa_sync_period))
    }

    pub fn on(cluster: Cluster) -> Self {
        let prometheus = Prometheus::start();
        cluster.install_crd();
        Self { cluster, prometheus }
    }

    /// Starts `serve` with a tick a second, and points the APIService at it.
    pub fn serve(&self, flags: &[&str]) -> Serve {
        let serve = Serve::start(&self.cluster, &self.prometheus.url(), flags);
        self.cluster.register_metrics_api(serve.api_port);
        serve
    }
}

/// Long enough for two shared cores. A passing test never waits this long.
const PATIENCE: Duration = Duration::from_mins(4);

/// Polls until `check` gives a value. Its last `Err` says what was seen instead.
#[track_caller]
pub fn wait_for<T>(what: &str, mut check: impl FnMut() -> Result<T, String>) -> T {
    let began = Instant::now();
    loop {
        match check() {
            Ok(value) => return value,
            Err(seen) => assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}; last saw {seen}"),
        }
        std::thread::sleep(Duration::from_millis(200));
    }
}

/// Polls `read` until its value satisfies `accept`, and returns that value.
#[track_caller]
pub fn wait_until<T: std::fmt::Debug>(what: &str, mut read: impl FnMut() -> T, accept: impl Fn(&T) -> bool) -> T {
    wait_for(what, || {
        let value = read();
        if accept(&value) { Ok(value) } else { Err(format!("{value:?}")) }
    })
}

/// Fails as soon as `read` gives a value that `accept` does not, within `seconds`.
#[track_caller]
pub fn stays<T: std::fmt::Debug>(what: &str, seconds: u64, mut read: impl FnMut() -> T, accept: impl Fn(&T) -> bool) {
    let began = Instant::now();
    while began.elapsed().as_secs() < seconds {
        let value = read();
        assert!(accept(&value), "expected {what}, but saw {value:?} after {:?}", began.elapsed());
        std::thread::sleep(Duration::from_millis(200));
    }
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: std::sync::LazyLock<tokio::runtime::Runtime> = std::sync::LazyLock::new(|| {
        foresail::internal::observe::install_tls_provider();
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
    });
    RUNTIME.block_on(future)
}

/// A client that trusts only `ca_pem`, if given.
pub fn http_client(ca_pem: Option<&str>) -> reqwest::ClientBuilder {
    foresail::internal::observe::install_tls_provider();
    let roots = ca_pem.map(|pem| reqwest::Certificate::from_pem(pem.as_bytes()).unwrap());
    reqwest::Client::builder().no_proxy().timeout(Duration::from_mins(1)).tls_certs_only(roots)
}

/// The status and body of the reply, or status 0 and the error.
pub fn send(request: reqwest::RequestBuilder) -> (u16, String) {
    block_on(async {
        match request.send().await {
            Ok(reply) => (reply.status().as_u16(), reply.text().await.unwrap_or_default()),
            Err(error) => (0, format!("{error:?}")),
        }
    })
}

pub fn get(url: &str) -> (u16, String) {
    send(http_client(None).build().unwrap().get(url))
}

pub fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}
