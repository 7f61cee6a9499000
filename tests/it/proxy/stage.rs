//! A running sidecar or gateway, an upstream that does as the test says, and clients.

use std::{
    fs::{self, File},
    io,
    net::SocketAddr,
    process::{Child, Command, ExitStatus},
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderMap, Request, Response, Version};
use http_body::Frame;
use http_body_util::{BodyExt, Full, StreamBody, combinators::BoxBody};
use hyper::{
    body::Incoming,
    client::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use tempfile::NamedTempFile;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::{mpsc, oneshot},
    task::{JoinHandle, JoinSet},
};
use tokio_stream::wrappers::ReceiverStream;

use crate::command::foresail;

pub const PROTOCOLS: [Version; 2] = [Version::HTTP_11, Version::HTTP_2];

pub type Body = BoxBody<Bytes, io::Error>;

/// Fails a test that would otherwise hang. A passing one never waits this long.
pub async fn soon<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(40), future).await.unwrap_or_else(|_| panic!("gave up on {what}"))
}

pub async fn until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let polling = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    soon(what, polling).await;
}

pub fn whole(data: impl Into<Bytes>) -> Body {
    Full::new(data.into()).map_err(|never| match never {}).boxed()
}

/// The sending end of a body. Dropping it ends the body.
pub struct Feed(pub mpsc::Sender<io::Result<Frame<Bytes>>>);

impl Feed {
    pub fn new() -> (Self, Body) {
        let (sender, frames) = mpsc::channel(1);
        (Self(sender), StreamBody::new(ReceiverStream::new(frames)).boxed())
    }

    /// False once the other side has gone.
    pub async fn send(&self, data: impl Into<Bytes>) -> bool {
        self.0.send(Ok(Frame::data(data.into()))).await.is_ok()
    }

    pub async fn end_with(self, name: &'static str, value: &str) {
        let trailers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
        self.0.send(Ok(Frame::trailers(trailers))).await.unwrap();
    }

    pub async fn crash(self) {
        let _ = self.0.send(Err(io::Error::other("crash"))).await;
    }
}

/// A request that has reached the upstream. Dropping it breaks the connection.
pub struct Call {
    pub request: Request<Incoming>,
    pub reply: oneshot::Sender<Response<Body>>,
}

impl Call {
    pub fn path(&self) -> &str {
        self.request.uri().path()
    }

    pub fn answer(self, status: u16, text: &str) {
        let _ = self.reply.send(Response::builder().status(status).body(whole(text.to_owned())).unwrap());
    }

    pub fn stream(self) -> Feed {
        let (feed, body) = Feed::new();
        let _ = self.reply.send(Response::builder().header("content-type", "text/event-stream").body(body).unwrap());
        feed
    }
}

pub struct Upstream {
    pub address: SocketAddr,
    pub calls: mpsc::UnboundedReceiver<Call>,
    server: JoinHandle<()>,
}

impl Upstream {
    pub async fn start() -> Self {
        Self::start_on(([127, 0, 0, 1], 0).into()).await
    }

    pub async fn start_on(address: SocketAddr) -> Self {
        let listener = TcpListener::bind(address).await.unwrap();
        let address = listener.local_addr().unwrap();
        let (sender, calls) = mpsc::unbounded_channel();
        let service = service_fn(move |request| {
            let (reply, response) = oneshot::channel();
            let _ = sender.send(Call { request, reply });
            response
        });
        let server = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                let (stream, service) = (listener.accept().await.unwrap().0, service.clone());
                stream.set_nodelay(true).unwrap();
                connections.spawn(async move {
                    auto::Builder::new(TokioExecutor::new())
                        .serve_connection_with_upgrades(TokioIo::new(stream), service)
                        .await
                });
            }
        });
        Self { address, calls, server }
    }

    pub async fn next(&mut self) -> Call {
        soon("a request upstream", self.calls.recv()).await.unwrap()
    }

    /// Closes the port and every connection.
    pub async fn kill(self) {
        self.server.abort();
        self.server.await.unwrap_err();
    }
}

pub struct Proxy {
    pub address: SocketAddr,
    /// `sidecar` or `gateway`.
    kind: &'static str,
    process: Child,
    log: NamedTempFile,
}

/// An upstream behind a sidecar with these flags.
pub async fn stage(flags: &str) -> (Proxy, Upstream) {
    let upstream = Upstream::start().await;
    (Proxy::start(&format!("--upstream http://{} {flags}", upstream.address)).await, upstream)
}

impl Proxy {
    pub async fn start(flags: &str) -> Self {
        Self::start_by(foresail(), flags).await
    }

    /// `command` must end with the path of the binary.
    pub async fn start_by(command: Command, flags: &str) -> Self {
        Self::start_as("sidecar", command, flags).await
    }

    pub async fn start_as(kind: &'static str, mut command: Command, flags: &str) -> Self {
        let log = NamedTempFile::new().unwrap();
        command.args([kind, "--listen", "127.0.0.1:0"]).args(flags.split_whitespace());
        command.env_remove("RUST_LOG");
        let process = command.stderr(File::create(log.path()).unwrap()).spawn().unwrap();
        let mut sidecar = Self { address: ([127, 0, 0, 1], 0).into(), kind, process, log };
        until("the sidecar's start", async || {
            ["concurrency=", "error:"].iter().any(|sign| sidecar.log().contains(sign))
        })
        .await;
        let log = sidecar.log();
        let address = log.split_once("address=").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
        sidecar.address = address.expect(&log);
        sidecar
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.log.path()).unwrap()
    }

    pub fn terminate(&self) {
        self.signal("TERM");
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.process.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    pub async fn exit(&mut self) -> ExitStatus {
        until("the sidecar's exit", async || self.process.try_wait().unwrap().is_some()).await;
        self.process.wait().unwrap()
    }

    pub fn request(&self, path: &str) -> http::request::Builder {
        Request::post(format!("http://{}{path}", self.address))
    }

    /// Sends a request on a connection of its own, in the request's HTTP version.
    pub fn send(&self, mut request: Request<Body>) -> Pending {
        let address = self.address;
        Pending(tokio::spawn(async move {
            let io = TokioIo::new(TcpStream::connect(address).await?);
            if request.version() == Version::HTTP_2 {
                let (mut sender, connection) = http2::handshake(TokioExecutor::new(), io).await?;
                tokio::spawn(connection);
                return Ok(sender.send_request(request).await?);
            }
            let (mut sender, connection) = http1::handshake(io).await?;
            tokio::spawn(connection.with_upgrades());
            *request.uri_mut() = request.uri().path_and_query().unwrap().clone().into();
            request.headers_mut().entry("host").or_insert("llama".parse()?);
            Ok(sender.send_request(request).await?)
        }))
    }

    pub fn post(&self, path: &str, class: &str) -> Pending {
        self.post_over(Version::HTTP_11, path, class)
    }

    pub fn post_over(&self, version: Version, path: &str, class: &str) -> Pending {
        let request = self.request(path).version(version).header("x-priority", class);
        self.send(request.body(whole("a secret prompt")).unwrap())
    }

    pub fn get(&self, path: &str) -> Pending {
        self.send(self.request(path).method("GET").body(whole("")).unwrap())
    }

    /// Writes these bytes, and reads until the sidecar closes.
    pub async fn raw(&self, bytes: &[u8]) -> String {
        let (mut stream, mut response) = (TcpStream::connect(self.address).await.unwrap(), String::new());
        stream.write_all(bytes).await.unwrap();
        soon("the close", stream.read_to_string(&mut response)).await.unwrap();
        response
    }

    /// The sum of the series of a metric whose labels contain `labels`.
    pub async fn count(&self, name: &str, labels: &str) -> u64 {
        let (_, page) = self.get("/foresail/metrics").text().await;
        let series = page.lines().filter_map(|line| line.strip_prefix(&format!("foresail_{}_{name}", self.kind)));
        let chosen = series.filter(|rest| rest.starts_with(['{', ' ']) && rest.contains(labels));
        let values = chosen.map(|rest| rest.rsplit(' ').next().unwrap().parse::<f64>().unwrap() as u64);
        values.reduce(|sum, value| sum + value).unwrap_or_else(|| panic!("no series {name} with {labels}"))
    }

    pub async fn reaches(&self, name: &str, labels: &str, value: u64) {
        until(&format!("{name}{{{labels}}} = {value}"), async || self.count(name, labels).await == value).await;
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// A client that waits for its response. Dropping it is the client leaving.
pub struct Pending(JoinHandle<anyhow::Result<Response<Incoming>>>);

impl Pending {
    pub async fn try_response(mut self) -> anyhow::Result<Response<Incoming>> {
        soon("a response", &mut self.0).await?
    }

    pub async fn response(self) -> Response<Incoming> {
        self.try_response().await.unwrap()
    }

    pub async fn text(self) -> (u16, String) {
        let response = self.response().await;
        (response.status().as_u16(), text(response.into_body()).await)
    }

    /// The status and the `code` of an error in the shape that `openai` reads, as in `503 queue_full`.
    pub async fn error(self) -> String {
        let (status, text) = self.text().await;
        let error = &serde_json::from_str::<serde_json::Value>(&text).expect(&text)["error"];
        assert!(error["message"].is_string() && error["type"].is_string(), "{text}");
        format!("{status} {}", error["code"].as_str().unwrap())
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.0.abort();
    }
}

pub async fn text(body: impl BodyExt<Error = hyper::Error>) -> String {
    String::from_utf8(soon("a body", body.collect()).await.unwrap().to_bytes().into()).unwrap()
}

pub async fn next_frame(body: &mut Incoming) -> Frame<Bytes> {
    soon("a frame", body.frame()).await.unwrap().unwrap()
}

/// One request goes through, so the sidecar is unharmed and has a free slot.
pub async fn assert_serves(sidecar: &Proxy, upstream: &mut Upstream) {
    let client = sidecar.post("/after", "standard");
    let call = upstream.next().await;
    assert_eq!(call.path(), "/after");
    call.answer(200, "fine");
    assert_eq!(client.text().await, (200, "fine".into()));
}
