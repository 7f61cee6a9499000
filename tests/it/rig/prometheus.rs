//! The real Prometheus, fed by remote write or by scraping.

use std::process::Command;

use prost::Message;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Process, free_port, get, http_client, require, send, wait_until};

pub struct Prometheus {
    pub process: Process,
    port: u16,
    folder: TempDir,
}

impl Prometheus {
    pub fn start() -> Self {
        require(&["prometheus"]);
        let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
        std::fs::write(folder.path().join("prometheus.yml"), "{}").unwrap();
        let mut command = Command::new("prometheus");
        command.current_dir(folder.path()).arg(format!("--web.listen-address=127.0.0.1:{port}"));
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
        command.args(["--web.enable-remote-write-receiver", "--web.enable-lifecycle"]);
        let process = Process::spawn(command, &folder.path().join("prometheus.log"));
        let prometheus = Self { process, port, folder };
        prometheus.wait_until_ready();
        prometheus
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn wait_until_ready(&self) {
        wait_until("Prometheus", || get(&format!("{}/-/ready", self.url())).0, |status| *status == 200);
    }

    /// Prometheus refuses samples over an hour older than its newest, so history goes first, in one call.
    #[track_caller]
    pub fn write(&self, samples: &[Samples]) {
        let (status, reply) = remote_write(&self.url(), samples);
        assert!(status == 204 || status == 200, "remote write: {reply}");
    }

    /// Replaces the configuration, as with `rule_files` or `scrape_configs`.
    pub fn configure(&self, config: &Value) {
        std::fs::write(self.folder.path().join("prometheus.yml"), config.to_string()).unwrap();
        let (status, reply) = send(http_client(None).build().unwrap().post(format!("{}/-/reload", self.url())));
        assert_eq!(status, 200, "{reply}");
    }

    /// Scrapes these local ports every second, each with its labels, and nothing else.
    pub fn scrape(&self, targets: &[(u16, Value)]) {
        let target =
            |(port, labels): &(u16, Value)| json!({"targets": [format!("127.0.0.1:{port}")], "labels": labels});
        let targets: Vec<_> = targets.iter().map(target).collect();
        self.configure(
            &json!({"scrape_configs": [{"job_name": "test", "scrape_interval": "1s", "static_configs": targets}]}),
        );
    }

    /// The values of an instant query, which must be valid.
    #[track_caller]
    pub fn query(&self, query: &str) -> Vec<f64> {
        let url = reqwest::Url::parse_with_params(&format!("{}/api/v1/query", self.url()), [("query", query)]).unwrap();
        let (status, reply) = get(url.as_str());
        assert_eq!(status, 200, "{query}: {reply}");
        let reply: Value = serde_json::from_str(&reply).unwrap();
        let value = |row: &Value| row["value"][1].as_str().unwrap().parse().unwrap();
        reply["data"]["result"].as_array().unwrap().iter().map(value).collect()
    }
}

pub fn remote_write(url: &str, samples: &[Samples]) -> (u16, String) {
    let body =
        snap::raw::Encoder::new().compress_vec(&WriteRequest { series: samples.to_vec() }.encode_to_vec()).unwrap();
    let request = http_client(None).build().unwrap().post(format!("{url}/api/v1/write"));
    send(request.header("content-type", "application/x-protobuf").header("content-encoding", "snappy").body(body))
}

#[derive(Message)]
struct WriteRequest {
    #[prost(message, repeated, tag = "1")]
    series: Vec<Samples>,
}

/// One series of a remote write.
#[derive(Clone, Message)]
pub struct Samples {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<Label>,
    #[prost(message, repeated, tag = "2")]
    points: Vec<Point>,
}

impl Samples {
    /// `points` are Unix seconds and values.
    pub fn new(metric: &str, labels: &[(&str, &str)], points: impl IntoIterator<Item = (i64, f64)>) -> Self {
        let mut labels = [labels, &[("__name__", metric)]].concat();
        labels.sort_unstable();
        Self {
            labels: labels.into_iter().map(|(name, value)| Label { name: name.into(), value: value.into() }).collect(),
            points: points.into_iter().map(|(second, value)| Point { value, millisecond: second * 1000 }).collect(),
        }
    }
}

#[derive(Clone, Message)]
struct Label {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Clone, Message)]
struct Point {
    #[prost(double, tag = "1")]
    value: f64,
    #[prost(int64, tag = "2")]
    millisecond: i64,
}
