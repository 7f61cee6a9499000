//! A GPU node for the real agent: a scripted libnvidia-ml, and a kubelet on a Unix socket.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpStream},
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use foresail::internal::gpu::pod_resources::{
    ContainerDevices, ContainerResources, ListPodResourcesRequest, ListPodResourcesResponse, PodResources,
    pod_resources_lister_server::{PodResourcesLister, PodResourcesListerServer},
};
use tempfile::TempDir;
use tokio::{net::UnixListener, runtime::Runtime};
use tokio_stream::wrappers::UnixListenerStream;
use tonic::{Request, Response, Status};

use crate::command::foresail;

pub struct GpuNode {
    folder: TempDir,
    pods: Kubelet,
    kubelet: Option<Runtime>,
}

impl GpuNode {
    /// Healthy, busy H100s with the UUIDs GPU-0, GPU-1 and so on. nvml.c describes the script.
    pub fn new(gpus: u32) -> Self {
        let folder = TempDir::new().unwrap();
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/capacity/nvml.c");
        let mut compile = Command::new("cc");
        compile.args(["-shared", "-fPIC", source, "-o"]).arg(folder.path().join("libnvidia-ml.so.1"));
        assert!(compile.status().unwrap().success());

        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(async { UnixListener::bind(folder.path().join("kubelet.sock")).unwrap() });
        let pods = Kubelet::default();
        let server = tonic::transport::Server::builder().add_service(PodResourcesListerServer::new(pods.clone()));
        runtime.spawn(server.serve_with_incoming(UnixListenerStream::new(listener)));

        let node = Self { folder, pods, kubelet: Some(runtime) };
        node.script(&format!("init 0; driver 570.86.15; count {gpus}"));
        for gpu in 0..gpus {
            let healthy = format!(
                "uuid GPU-{gpu}; name NVIDIA H100; minor {gpu}; utilization 80; memory 0x1400000000; \
                 memory_used 0x1000000000; power 512500; celsius 61; clock 1980; max_clock 1980; memory_clock 2619; \
                 throttle 0x4; corrected 2; uncorrected 0; field142 1; field143 0; field144 0; field145 0; events 1"
            );
            node.script(&format!("{gpu}.{}", healthy.replace("; ", &format!("; {gpu}."))));
        }
        node
    }

    /// Adds lines, separated by semicolons, to the script in one step.
    pub fn script(&self, lines: &str) {
        let (script, next) = (self.folder.path().join("script"), self.folder.path().join("next"));
        fs::write(&next, fs::read_to_string(&script).unwrap_or_default() + &lines.replace(';', "\n") + "\n").unwrap();
        fs::rename(next, script).unwrap();
    }

    pub fn assign(&self, namespace: &str, pod: &str, device_id: &str) {
        let device = ContainerDevices { resource_name: "nvidia.com/gpu".into(), device_ids: vec![device_id.into()] };
        self.add_pod(namespace, pod, ContainerResources { devices: vec![device], ..ContainerResources::default() });
    }

    pub fn add_pod(&self, namespace: &str, pod: &str, container: ContainerResources) {
        let pod = PodResources { name: pod.into(), namespace: namespace.into(), containers: vec![container] };
        self.pods.0.lock().unwrap().push(pod);
    }

    pub fn stop_kubelet(&mut self) {
        self.kubelet = None;
    }

    pub fn remove_driver(&self) {
        fs::remove_file(self.folder.path().join("libnvidia-ml.so.1")).unwrap();
    }

    pub fn command(&self) -> Command {
        let (mut command, path) = (foresail(), |name| self.folder.path().join(name));
        command.arg("agent").env("NVML_SCRIPT", path("script"));
        command.arg("--nvml-library").arg(path("libnvidia-ml.so.1")).arg("--kubelet-socket").arg(path("kubelet.sock"));
        command
    }

    pub fn start_agent(&self) -> Agent {
        let mut command = self.command();
        command.args(["--listen", "127.0.0.1:0", "--interval", "20ms"]).stderr(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let mut log = BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
        let first = log.next().unwrap();
        std::thread::spawn(move || log.for_each(drop));
        Agent { address: first.rsplit(' ').next().unwrap().parse().expect(&first), process }
    }
}

pub struct Agent {
    pub address: SocketAddr,
    process: Child,
}

impl Agent {
    /// The first /metrics page that has this text.
    #[track_caller]
    pub fn metrics_with(&self, text: &str) -> String {
        let started = Instant::now();
        loop {
            let (mut connection, mut page) = (TcpStream::connect(self.address).unwrap(), String::new());
            connection.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
            connection.read_to_string(&mut page).unwrap();
            if page.contains(text) {
                return page;
            }
            assert!(started.elapsed() < Duration::from_secs(30), "no {text} in {page}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}

#[derive(Clone, Default)]
struct Kubelet(Arc<Mutex<Vec<PodResources>>>);

#[tonic::async_trait]
impl PodResourcesLister for Kubelet {
    async fn list(&self, _: Request<ListPodResourcesRequest>) -> Result<Response<ListPodResourcesResponse>, Status> {
        Ok(Response::new(ListPodResourcesResponse { pod_resources: self.0.lock().unwrap().clone() }))
    }
}
