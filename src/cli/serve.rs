use std::{net::SocketAddr, num::NonZeroUsize, path::PathBuf, process::ExitCode, time::Duration};

use anyhow::Context;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};

use super::{
    connect::{PrometheusArgs, duration},
    log,
    output::Format,
};
use crate::{
    cluster::{self, NodeSigns},
    control::{Controller, Fitter, Options},
    serve::{self, OwnCertificate, grpc, tls::Identity},
};

/// Run the controller and the external metrics API
///
/// Outside a cluster it uses KUBECONFIG, and keeps its Lease in that context's namespace. A port is
/// opened only if its flag is given.
#[derive(clap::Args)]
#[command(
    mut_arg("prometheus_url", |url| url.required(true)),
    after_help = "Example:\n  foresail serve --prometheus-url http://localhost:9090 --metrics-api-listen 0.0.0.0:6443"
)]
pub struct Args {
    /// Serve the external metrics API here, over TLS
    #[arg(long, value_name = "ADDR")]
    metrics_api_listen: Option<SocketAddr>,
    /// Serve Foresail's own metrics, /healthz and /readyz here
    #[arg(long, value_name = "ADDR")]
    metrics_listen: Option<SocketAddr>,
    /// Serve the status page here. It shows every tenant's traffic, with no login
    #[arg(long, value_name = "ADDR")]
    status_listen: Option<SocketAddr>,
    /// The serving certificate, reloaded when it changes [default: one that Foresail issues]
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The Service in front of this process, which an issued certificate is for
    #[arg(long, value_name = "NAME", default_value = "foresail")]
    service: String,
    /// The time between decisions, 1s to 1m
    #[arg(long, env = "FORESAIL_INTERVAL", value_name = "DURATION", default_value = "15s", value_parser = interval)]
    interval: Duration,
    /// Query this far in the past, for a store that samples reach late
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = duration)]
    query_delay: Duration,
    /// Refuse scalers that bring their own PromQL, which can read any namespace's series
    #[arg(long)]
    no_own_queries: bool,
    /// Before a scale-down, mark the pods on failing GPUs or with the least work to go first. It needs the right to patch pods
    #[arg(long)]
    steer_scale_down: bool,
    /// How many forecasters are fitted at once
    #[arg(long, value_name = "N", default_value = "1")]
    fit_threads: NonZeroUsize,
    /// The format of the log, whose level RUST_LOG sets
    #[arg(long, value_enum, default_value_t)]
    log_format: Format,
    /// A node label that marks spot capacity, besides the known ones; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = label, help_heading = "Nodes")]
    spot_label: Vec<(String, String)>,
    /// A taint key that announces a node's end, besides the known ones; may be repeated
    #[arg(long, value_name = "KEY", help_heading = "Nodes")]
    interruption_taint: Vec<String>,
    /// A node condition that announces it, besides the known ones; may be repeated
    #[arg(long, value_name = "TYPE", help_heading = "Nodes")]
    interruption_condition: Vec<String>,
    #[command(flatten)]
    grpc: GrpcArgs,
    #[command(flatten)]
    prometheus: PrometheusArgs,
}

#[derive(clap::Args)]
#[group(id = "grpc")]
#[command(next_help_heading = "gRPC", group = clap::ArgGroup::new("grpc_access").requires("grpc_listen"))]
struct GrpcArgs {
    /// Serve the gRPC API and KEDA's external scaler here
    #[arg(long = "grpc-listen", id = "grpc_listen", value_name = "ADDR", requires = "grpc_access")]
    listen: Option<SocketAddr>,
    /// Use the serving certificate, and admit only callers with a certificate from these PEM authorities
    #[arg(long = "grpc-client-ca", value_name = "FILE", group = "grpc_access")]
    client_ca: Option<PathBuf>,
    /// Use no TLS, and let anyone who reaches the port see every scaler's traffic
    #[arg(long = "grpc-plaintext", group = "grpc_access")]
    plaintext: bool,
}

impl GrpcArgs {
    fn access(self, identity: Option<Identity>) -> anyhow::Result<grpc::Access> {
        if self.plaintext {
            return Ok(grpc::Access::Anyone);
        }
        let (authorities, identity) =
            self.client_ca.zip(identity).context("TLS for gRPC needs a serving certificate and --grpc-client-ca")?;
        Ok(grpc::Access::Certified { authorities, identity })
    }
}

fn interval(text: &str) -> Result<Duration, String> {
    let interval = duration(text)?;
    if (1..=60).contains(&interval.as_secs()) { Ok(interval) } else { Err("expected 1s to 1m".to_owned()) }
}

fn label(text: &str) -> Result<(String, String), String> {
    text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("expected KEY=VALUE".to_owned())
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        log::start(self.log_format);
        // The tick runs on this thread, so requests on the workers never wait for it.
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        let outcome = runtime.block_on(Box::pin(self.serve()));
        // A fit in progress is not worth waiting for.
        runtime.shutdown_background();
        outcome.map(|()| ExitCode::SUCCESS)
    }

    async fn serve(self) -> anyhow::Result<()> {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let mut shutdown = std::pin::pin!(async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        });
        tokio::select! {
            controller = self.start() => controller?.run(shutdown).await,
            () = &mut shutdown => {}
        }
        Ok(())
    }

    async fn start(self) -> anyhow::Result<Controller> {
        let prometheus = self.prometheus.connect()?;
        let given = self.tls_cert.as_ref().zip(self.tls_key.as_ref());
        let given = given.map(|(certificate, key)| Identity::from_files(certificate, key)).transpose()?;
        let (metrics_api, own_metrics) = (bind(self.metrics_api_listen).await?, bind(self.metrics_listen).await?);
        let grpc_port = bind(self.grpc.listen).await?;
        let status_page = bind(self.status_listen).await?;
        let client = cluster::connect().await?;
        let identity = match given {
            None if metrics_api.is_some() || self.grpc.client_ca.is_some() => Some(
                serve::issue_own_certificate(OwnCertificate { client: client.clone(), service: self.service }).await?,
            ),
            given => given,
        };

        // Two processes on one host, or a restarted container, must not pass for each other.
        let host = std::env::var("HOSTNAME").unwrap_or("foresail".to_owned());
        let options = Options {
            identity: format!("{host}_{}_{:x}", std::process::id(), jiff::Timestamp::now().as_second()),
            interval: self.interval,
            query_delay: self.query_delay,
            allow_own_queries: !self.no_own_queries,
            steer_scale_down: self.steer_scale_down,
            fitter: Fitter::new(self.fit_threads.get()).context("cannot start the threads that fit")?,
            node_signs: NodeSigns {
                spot_labels: self.spot_label,
                taints: self.interruption_taint,
                conditions: self.interruption_condition,
            },
        };
        tracing::info!(version = env!("CARGO_PKG_VERSION"), identity = options.identity, "starting");
        let controller = Controller::start(client.clone(), prometheus, options).await;
        if let Some(listener) = grpc_port {
            grpc::serve(listener, self.grpc.access(identity.clone())?, controller.control()).await?;
        }
        if let Some((listener, identity)) = metrics_api.zip(identity) {
            let serving = serve::serve_metrics_api(listener, identity, client, controller.control());
            serving.await.context("cannot start the metrics API")?;
        }
        if let Some(listener) = status_page {
            tokio::spawn(serve::serve_http(listener, serve::page_routes(controller.control())));
        }
        if let Some(listener) = own_metrics {
            tokio::spawn(serve::serve_http(listener, serve::own_metrics_routes(controller.control())));
        }
        tracing::info!("ready");
        Ok(controller)
    }
}

async fn bind(address: Option<SocketAddr>) -> anyhow::Result<Option<TcpListener>> {
    let Some(address) = address else { return Ok(None) };
    TcpListener::bind(address).await.map(Some).with_context(|| format!("cannot listen on {address}"))
}
