use std::{net::SocketAddr, num::NonZeroU32, path::PathBuf, process::ExitCode, time::Duration};

use anyhow::anyhow;
use clap::value_parser;
use http::uri::PathAndQuery;

use super::{
    log,
    output::Format,
    proxy::{ProxyArgs, duration, path},
};
use crate::{
    admission::{Policy, Routing},
    gateway::{self, Config, KEY_VARIABLE, Keys, OLD_KEYS_VARIABLE, Replicas, ServiceName, Settings, StoreConfig},
    proxy::UpstreamUrl,
};

/// Put one queue before all of a service's replicas, wake it from zero, and run batches in its spare room
#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("replicas").required(true),
    mut_arg("queue_length", |flag| flag.help("The most requests that wait [default: 10000]")),
    mut_arg("queue_bytes", |flag| flag.default_value("256Mi")),
    mut_arg("interactive_burst", |flag| flag.help("How many may do so at once [default: 1]")),
    mut_arg("max_connections", |flag| flag.default_value("16384")),
    after_help = "Examples:\n  foresail gateway --listen 0.0.0.0:8000 --service serving/llama\n  \
                  foresail gateway --listen 127.0.0.1:8000 --upstream http://127.0.0.1:8001 --upstream http://127.0.0.1:8002"
)]
pub struct Args {
    /// Where to serve requests, /foresail/metrics, /foresail/ready and /foresail/live
    #[arg(long, value_name = "ADDR")]
    listen: SocketAddr,
    /// The Service whose pods are the replicas. Add :PORT if it has several and none is named http
    #[arg(long, value_name = "NS/NAME", group = "replicas")]
    service: Option<ServiceName>,
    /// A replica, in place of --service; may be repeated
    #[arg(long, value_name = "URL", group = "replicas")]
    upstream: Vec<UpstreamUrl>,
    /// The most requests that this gateway sends one replica at once [default: found from the engine's queue]
    #[arg(long, value_name = "C")]
    concurrency: Option<NonZeroU32>,
    /// A YAML file with tenants' limits, and what is stored
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The format of the log, whose level RUST_LOG sets
    #[arg(long, value_enum, default_value_t)]
    log_format: Format,
    #[command(flatten)]
    fleet: FleetArgs,
    #[command(flatten)]
    store: StoreArgs,
    #[command(flatten)]
    proxy: ProxyArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Replicas")]
struct FleetArgs {
    /// The PredictiveScaler to wake [default: the one with the Service's name, or the only one that reads a gateway]
    #[arg(long, value_name = "NAME", requires = "service")]
    scaler: Option<String>,
    /// The longest that a request is held while the service has no replica
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = duration)]
    hold_deadline: Duration,
    /// Added to a request's deadline for each 1Ki of its body, which is about 250 tokens
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = duration)]
    deadline_per_kib: Duration,
    /// How long a new replica takes from a quarter of its room to all of it
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    ramp: Duration,
    /// What a replica that was set aside must answer [default: it must accept a connection]
    #[arg(long, value_name = "PATH", value_parser = path)]
    health_path: Option<PathAndQuery>,
    /// The engine's own metrics, which are read unless --concurrency is given
    #[arg(long, value_name = "PATH", default_value = "/metrics", value_parser = path)]
    metrics_path: PathAndQuery,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Stored work")]
struct StoreArgs {
    /// Redis or Valkey, as redis:// or rediss://. FORESAIL_STORE_KEY must hold 32 bytes in base64 to encrypt with
    #[arg(long, env = "FORESAIL_REDIS_URL", hide_env_values = true, value_name = "URL")]
    #[expect(clippy::doc_markdown, reason = "this is help text")]
    redis: Option<String>,
    /// Gateways with one name share their work [default: the Service's NS/NAME, or default]
    #[arg(long, value_name = "NAME")]
    store_name: Option<String>,
    /// Store work even if Redis may evict it, or lose it in a crash
    #[arg(long)]
    redis_may_lose_work: bool,
    /// Stored work starts only while a replica is less full than this
    #[arg(long, value_name = "PERCENT", default_value = "75", value_parser = value_parser!(u8).range(1..=100))]
    stored_percent: u8,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let FleetArgs { scaler, hold_deadline, deadline_per_kib, ramp, health_path, metrics_path } = self.fleet;
        let policy = Policy { hold: hold_deadline, deadline_per_kibibyte: deadline_per_kib, ..Policy::for_a_fleet() };
        let stored_share = f64::from(self.store.stored_percent) / 100.0;
        let config = Config {
            proxy: self.proxy.config(self.listen, &policy, health_path),
            routing: Routing {
                room: self.concurrency.map(|room| room.get() as usize),
                ramp,
                stored_share,
                ..Routing::default()
            },
            metrics_path,
            scaler,
            settings: self.config.as_deref().map(Settings::read).transpose()?.unwrap_or_default(),
            store: self.store.config(self.service.as_ref())?,
            replicas: self.service.map_or(Replicas::Fixed(self.upstream), Replicas::Service),
        };
        log::start(self.log_format);
        // One thread relays tens of thousands of requests a second. For more, run more gateways.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(Box::pin(gateway::run(config)))?;
        Ok(ExitCode::SUCCESS)
    }
}

impl StoreArgs {
    fn config(self, service: Option<&ServiceName>) -> anyhow::Result<Option<StoreConfig>> {
        let Some(url) = self.redis else { return Ok(None) };
        let [key, old_keys] = [KEY_VARIABLE, OLD_KEYS_VARIABLE].map(|name| std::env::var(name).unwrap_or_default());
        let keys =
            (!key.is_empty()).then(|| Keys::parse(&key, &old_keys)).transpose().map_err(|problem| anyhow!(problem))?;
        let name = self.store_name.or(service.map(|service| service.key.to_string())).unwrap_or("default".to_owned());
        Ok(Some(StoreConfig { url, name, keys, accepts_loss: self.redis_may_lose_work }))
    }
}
