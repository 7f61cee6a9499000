//! etcd, kube-apiserver, kube-controller-manager and kube-scheduler.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Authority, Process, free_port, http_client, kubelet::Kubelet, require, send, wait_for, wait_until};
use crate::command::{foresail, stdout};

/// Where tests put their workloads and scalers. `serve` runs in `foresail`.
pub const NAMESPACE: &str = "serving";
const ADMIN_TOKEN: &str = "admin-token";

/// The API server, as its administrator.
#[derive(Clone)]
pub struct Api {
    pub url: String,
    client: reqwest::Client,
}

impl Api {
    /// The status and the decoded body. A PATCH is a merge patch.
    pub fn call(&self, method: Method, path: &str, body: Option<&Value>) -> (u16, Value) {
        let kind = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request = self.client.request(method, format!("{}{path}", self.url)).bearer_auth(ADMIN_TOKEN);
        let (status, text) =
            send(request.header("content-type", kind).body(body.map(Value::to_string).unwrap_or_default()));
        (status, serde_json::from_str(&text).unwrap_or(Value::String(text)))
    }

    /// `Null` unless the object is there.
    pub fn get(&self, path: &str) -> Value {
        match self.call(Method::GET, path, None) {
            (200, body) => body,
            _ => Value::Null,
        }
    }

    #[track_caller]
    pub fn write(&self, method: Method, path: &str, body: &Value) {
        let (status, reply) = self.call(method, path, Some(body));
        assert!((200..300).contains(&status), "{path}: {reply}");
    }

    /// `None` while the API server is away.
    pub fn ready_pods(&self, app: &str) -> Option<Vec<String>> {
        let pods = self.get(&format!("/api/v1/namespaces/{NAMESPACE}/pods?resourceVersion=0&labelSelector=app={app}"));
        let ready =
            |pod: &&Value| pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null();
        let name = |pod: &Value| pod["metadata"]["name"].as_str().unwrap().to_owned();
        Some(pods["items"].as_array()?.iter().filter(ready).map(name).collect())
    }
}

pub struct Cluster {
    pub api: Api,
    pub kubelet: Kubelet,
    /// Signs the aggregator's client certificate, whose name is `front-proxy-client`.
    pub front_proxy: Authority,
    /// Signs the API server's certificate and those that tests give to `serve`.
    pub authority: Authority,
    pub api_server: Process,
    _others: Vec<Process>,
    folder: TempDir,
}

impl Cluster {
    /// The HPA syncs every second. One node, `node`, has room for everything.
    pub fn start(feature_gates: &str) -> Self {
        Self::start_with(feature_gates, "1s")
    }

    pub fn start_with(feature_gates: &str, hpa_sync_period: &str) -> Self {
        require(&["kube-apiserver", "kube-controller-manager", "kube-scheduler"]);
        Self::start_from(Path::new(""), feature_gates, hpa_sync_period)
    }

    /// The oldest Kubernetes that the chart accepts.
    pub fn start_oldest() -> Self {
        let programs = PathBuf::from(std::env::var_os("FORESAIL_OLDEST_KUBERNETES").unwrap_or_default());
        assert!(
            programs.join("kube-apiserver").is_file(),
            "FORESAIL_OLDEST_KUBERNETES must name a folder with that control plane's programs; scripts/test installs one"
        );
        Self::start_from(&programs, "", "1s")
    }

    /// `programs` is the folder of Kubernetes' own, or empty for PATH.
    fn start_from(programs: &Path, feature_gates: &str, hpa_sync_period: &str) -> Self {
        require(&["etcd", "kubectl"]);
        let folder = tempfile::tempdir().unwrap();
        let (authority, front_proxy) = (Authority::new("cluster"), Authority::new("front-proxy"));
        write_credentials(folder.path(), &authority, &front_proxy);
        let run = |program: &str, flags: &str| {
            let mut command = Command::new(if program == "etcd" { program.into() } else { programs.join(program) });
            command.args(flags.split_whitespace()).current_dir(folder.path());
            Process::spawn(command, &folder.path().join(format!("{program}.log")))
        };
        let (store, peer, port) = (free_port(), free_port(), free_port());
        let (store, peer) = (format!("http://127.0.0.1:{store}"), format!("http://127.0.0.1:{peer}"));
        let etcd = run(
            "etcd",
            &format!(
                "--data-dir=etcd --unsafe-no-fsync --listen-client-urls={store} --advertise-client-urls={store}
                 --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"
            ),
        );
        let api_server = run(
            "kube-apiserver",
            &format!(
                "--etcd-servers={store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port}
                 --endpoint-reconciler-type=none --service-cluster-ip-range=127.77.0.0/24 --authorization-mode=RBAC
                 --tls-cert-file=api.crt --tls-private-key-file=api.key --client-ca-file=api-ca.crt
                 --token-auth-file=tokens --service-account-issuer=https://localhost
                 --service-account-key-file=accounts.pub --service-account-signing-key-file=accounts.key
                 --requestheader-client-ca-file=front-proxy-client-ca.crt --requestheader-allowed-names=front-proxy-client
                 --requestheader-username-headers=X-Remote-User --requestheader-group-headers=X-Remote-Group
                 --requestheader-extra-headers-prefix=X-Remote-Extra- --proxy-client-cert-file=front-proxy-client.crt
                 --proxy-client-key-file=front-proxy-client.key --feature-gates={feature_gates}
                 --disable-admission-plugins=TaintNodesByCondition --allow-privileged"
            ),
        );
        let client = http_client(Some(&authority.pem)).build().unwrap();
        let api = Api { url: format!("https://127.0.0.1:{port}"), client };
        write_kubeconfig(&folder.path().join("kubeconfig"), &api.url, &authority.pem, ADMIN_TOKEN);
        wait_until("the API server", || api.get("/readyz"), |ready| ready == "ok");

        let common =
            format!("--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false --feature-gates={feature_gates}");
        let scheduler = run("kube-scheduler", &common);
        let controllers = run(
            "kube-controller-manager",
            &format!(
                "{common} --use-service-account-credentials --service-account-private-key-file=accounts.key
                 --root-ca-file=api-ca.crt --horizontal-pod-autoscaler-sync-period={hpa_sync_period}
                 --kube-api-qps=200 --kube-api-burst=400
                 --controllers=deployment,replicaset,statefulset,horizontalpodautoscaling,namespace,garbagecollector,serviceaccount,clusterrole-aggregation"
            ),
        );
        let kubelet = Kubelet::start(api.clone());
        let cluster = Self {
            api,
            kubelet,
            front_proxy,
            authority,
            api_server,
            _others: vec![controllers, scheduler, etcd],
            folder,
        };
        for name in [NAMESPACE, "foresail"] {
            cluster.api.write(Method::POST, "/api/v1/namespaces", &json!({"metadata": {"name": name}}));
        }
        cluster.add_node("node", &json!({}), 5000);
        let account = format!("/api/v1/namespaces/{NAMESPACE}/serviceaccounts/default");
        wait_until("the controllers", || cluster.api.get(&account), Value::is_object);
        cluster
    }

    /// A scratch folder that lasts as long as the cluster.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The administrator's, with `foresail` as its namespace.
    pub fn kubeconfig(&self) -> PathBuf {
        self.folder().join("kubeconfig")
    }

    /// A kubeconfig with the rights of a service account in `foresail`.
    pub fn kubeconfig_of(&self, account: &str) -> PathBuf {
        self.kubeconfig_in("foresail", account)
    }

    pub fn kubeconfig_in(&self, namespace: &str, account: &str) -> PathBuf {
        let token = self.kubectl(&["create", "token", account, "-n", namespace]);
        let path = self.folder().join(format!("kubeconfig-{account}"));
        write_kubeconfig(&path, &self.api.url, &self.authority.pem, token.trim());
        path
    }

    /// A program such as `kubectl` or `helm`, aimed at this cluster.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env("KUBECONFIG", self.kubeconfig()).env("HOME", self.folder());
        command
    }

    /// `foresail`, aimed at this cluster.
    pub fn foresail(&self) -> Command {
        let mut command = foresail();
        command.env("KUBECONFIG", self.kubeconfig());
        command
    }

    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> String {
        stdout(self.command("kubectl").args(args))
    }

    /// `kubectl apply` of YAML or JSON. `Err` holds the refusal.
    pub fn try_apply(&self, manifest: &str) -> Result<(), String> {
        let mut kubectl = self.command("kubectl");
        kubectl.args(["apply", "--server-side", "--force-conflicts", "--validate=false", "-f", "-"]);
        let mut child = kubectl.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(manifest.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into_owned()) }
    }

    #[track_caller]
    pub fn apply(&self, manifest: &str) {
        self.try_apply(manifest).unwrap();
    }

    pub fn install_crd(&self) {
        self.apply(&stdout(foresail().arg("crd")));
        for path in [scaler_path(""), budget_path("")] {
            wait_until("the CRDs", || self.api.get(&path), Value::is_object);
        }
    }

    /// Points the APIService at a local port. An ExternalName keeps the aggregator on loopback.
    pub fn register_metrics_api(&self, port: u16) {
        self.register_adapter("foresail", port);
    }

    pub fn register_adapter(&self, name: &str, port: u16) {
        let service = json!({
            "apiVersion": "v1", "kind": "Service", "metadata": {"name": name, "namespace": "foresail"},
            "spec": {"type": "ExternalName", "externalName": "localhost"},
        });
        let api_service = json!({
            "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService",
            "metadata": {"name": "v1beta1.external.metrics.k8s.io"},
            "spec": {
                "group": "external.metrics.k8s.io", "version": "v1beta1",
                "groupPriorityMinimum": 100, "versionPriority": 100,
                "caBundle": BASE64_STANDARD.encode(&self.authority.pem),
                "service": {"name": name, "namespace": "foresail", "port": port},
            },
        });
        self.apply(&format!("{service}\n{api_service}"));
        wait_until("the metrics API", || self.api.get("/apis/external.metrics.k8s.io/v1beta1"), Value::is_object);
    }

    pub fn add_node(&self, name: &str, labels: &Value, gpus: u32) {
        let room = json!({"cpu": "1000", "memory": "1Ti", "pods": "5000", "nvidia.com/gpu": gpus.to_string()});
        let status = json!({"capacity": room, "conditions": [{"type": "Ready", "status": "True"}]});
        self.api.write(
            Method::POST,
            "/api/v1/nodes",
            &json!({"metadata": {"name": name, "labels": labels}, "status": status}),
        );
    }

    /// Creates a Deployment whose pods want one GPU each, and waits until they are ready.
    pub fn deploy(&self, name: &str, replicas: u32) {
        self.deploy_on(name, replicas, &json!({}));
    }

    pub fn deploy_on(&self, name: &str, replicas: u32, node_selector: &Value) {
        self.create_deployment(name, replicas, node_selector);
        wait_until("ready pods", || self.ready_pods(name).len(), |ready| *ready == replicas as usize);
    }

    pub fn create_deployment(&self, name: &str, replicas: u32, node_selector: &Value) {
        let container = json!({"name": "engine", "image": "engine", "resources": {"limits": {"nvidia.com/gpu": "1"}}});
        let pod = json!({"containers": [container], "nodeSelector": node_selector});
        let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod});
        let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template});
        self.api.write(Method::POST, &deployment_path(""), &json!({"metadata": {"name": name}, "spec": spec}));
    }

    /// Merges `patch` into a Deployment.
    pub fn patch_deployment(&self, name: &str, patch: &Value) {
        self.api.write(Method::PATCH, &deployment_path(name), patch);
    }

    /// A Deployment's `spec.replicas`.
    pub fn replicas(&self, name: &str) -> u64 {
        wait_for("the Deployment", || {
            self.api.get(&deployment_path(name))["spec"]["replicas"].as_u64().ok_or("none".into())
        })
    }

    /// The names of the ready pods labelled `app=NAME`.
    pub fn ready_pods(&self, app: &str) -> Vec<String> {
        self.api.ready_pods(app).unwrap_or_default()
    }

    /// Creates a scaler for the Deployment of its name, with `maxReplicas: 64` unless `spec` differs.
    #[track_caller]
    pub fn add_scaler(&self, name: &str, spec: &Value) {
        let mut whole = json!({"maxReplicas": 64});
        if spec.get("pools").is_none() && spec.get("roles").is_none() {
            whole["scaleTargetRef"] = json!({"kind": "Deployment", "name": name});
        }
        whole.as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
        let scaler = json!({"apiVersion": "foresail.dev/v1alpha1", "kind": "PredictiveScaler", "metadata": {"name": name}, "spec": whole});
        self.api.write(Method::POST, &scaler_path(""), &scaler);
    }

    /// Merges `patch` into a scaler.
    #[track_caller]
    pub fn patch_scaler(&self, name: &str, patch: &Value) {
        self.api.write(Method::PATCH, &scaler_path(name), patch);
    }

    /// Creates or changes a GpuBudget. `Err` holds the refusal.
    pub fn try_budget(&self, name: &str, spec: &Value) -> Result<(), String> {
        let budget = json!({"apiVersion": "foresail.dev/v1alpha1", "kind": "GpuBudget", "metadata": {"name": name}, "spec": spec});
        self.try_apply(&budget.to_string())
    }

    pub fn budget_status(&self, name: &str) -> Value {
        self.api.get(&budget_path(name))["status"].take()
    }

    /// A scaler's `status`.
    pub fn status(&self, name: &str) -> Value {
        self.api.get(&scaler_path(name))["status"].take()
    }

    /// Waits for a scaler's condition to have this reason, and returns the condition.
    #[track_caller]
    pub fn wait_for_condition(&self, name: &str, kind: &str, reason: &str) -> Value {
        let read = || {
            let status = self.status(name);
            let mut conditions = status["conditions"].as_array().into_iter().flatten();
            conditions.find(|condition| condition["type"] == kind).cloned().unwrap_or(status.clone())
        };
        wait_until(&format!("{name}: {kind} to be {reason}"), read, |condition| condition["reason"] == reason)
    }

    /// The external metric through the aggregation layer: the status and the body.
    pub fn metric(&self, selector: &str) -> (u16, Value) {
        let path = format!("/apis/external.metrics.k8s.io/v1beta1/namespaces/{NAMESPACE}/foresail-desired-replicas");
        self.api.call(Method::GET, &format!("{path}?labelSelector={selector}"), None)
    }

    pub fn hpas(&self) -> Vec<Value> {
        let list = self.api.get(&format!("/apis/autoscaling/v2/namespaces/{NAMESPACE}/horizontalpodautoscalers"));
        list["items"].as_array().cloned().unwrap_or_default()
    }
}

pub fn scaler_path(name: &str) -> String {
    format!("/apis/foresail.dev/v1alpha1/namespaces/{NAMESPACE}/predictivescalers/{name}")
}

fn budget_path(name: &str) -> String {
    format!("/apis/foresail.dev/v1alpha1/gpubudgets/{name}")
}

fn deployment_path(name: &str) -> String {
    format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments/{name}")
}

fn write_credentials(folder: &Path, authority: &Authority, front_proxy: &Authority) {
    authority.issue_files(folder, "api", &["127.0.0.1"]);
    front_proxy.issue_files(folder, "front-proxy-client", &[]);
    let accounts = rcgen::KeyPair::generate().unwrap();
    std::fs::write(folder.join("accounts.key"), accounts.serialize_pem()).unwrap();
    std::fs::write(folder.join("accounts.pub"), accounts.public_key_pem()).unwrap();
    std::fs::write(folder.join("tokens"), format!("{ADMIN_TOKEN},admin,admin,system:masters\n")).unwrap();
}

fn write_kubeconfig(path: &Path, url: &str, ca_pem: &str, token: &str) {
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "test",
        "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority-data": BASE64_STANDARD.encode(ca_pem)}}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "foresail"}}],
    });
    std::fs::write(path, config.to_string()).unwrap();
}
