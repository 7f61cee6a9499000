//! The gRPC port, called with grpcurl.

use std::{fs, path::PathBuf, process::Command};

use serde_json::{Value, json};

use super::live::Llama;
use crate::{
    command::{failure, foresail},
    rig::{Authority, NAMESPACE, Rig, Serve, free_port, require, wait_for, wait_until},
};

const API: &str = "foresail.v1alpha1.Foresail";
const KEDA: &str = "externalscaler.ExternalScaler";

struct Caller {
    port: u16,
    flags: Vec<String>,
}

impl Caller {
    /// Trusts `serve`, and presents the certificate in the files `NAME.crt` and `NAME.key`, if any.
    fn with_tls(serve: &Serve, port: u16, files: Option<PathBuf>) -> Self {
        let mut flags =
            vec![format!("-cacert={}", serve.folder().join("tls-ca.crt").display()), "-servername=localhost".into()];
        flags.extend(
            files
                .into_iter()
                .flat_map(|it| [format!("-cert={}.crt", it.display()), format!("-key={}.key", it.display())]),
        );
        Self { port, flags }
    }

    fn plain(port: u16) -> Self {
        Self { port, flags: vec!["-plaintext".into()] }
    }

    fn grpcurl(&self, flags: &[&str], verb: &str) -> Result<String, String> {
        let mut command = Command::new("grpcurl");
        command.args(&self.flags).args(flags).args([&format!("127.0.0.1:{}", self.port), verb]);
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stdout) + &text(output.stderr)) }
    }

    fn call(&self, service: &str, method: &str, request: &Value) -> Result<Value, String> {
        let reply = self.grpcurl(&["-d", &request.to_string()], &format!("{service}/{method}"))?;
        Ok(serde_json::from_str(&reply).unwrap())
    }

    #[track_caller]
    fn assert_refused(&self, service: &str, method: &str, request: &Value, code: &str) {
        let refusal = self.call(service, method, request).unwrap_err();
        assert!(refusal.contains(&format!("Code: {code}")), "{refusal}");
    }

    fn is_admitted(&self) -> bool {
        self.grpcurl(&["-connect-timeout=3"], "list").is_ok()
    }

    /// One poll, in KEDA's order.
    fn poll_as_keda(&self, trigger: &Value) -> Result<Value, String> {
        let spec = &self.call(KEDA, "GetMetricSpec", trigger).expect("the spec never fails")["metricSpecs"][0];
        assert_eq!((&spec["targetSize"], &spec["targetSizeFloat"]), (&json!("1"), &json!(1)));
        let request = json!({"scaledObjectRef": trigger, "metricName": spec["metricName"]});
        let values = self.call(KEDA, "GetMetrics", &request)?["metricValues"].clone();
        assert_eq!(self.call(KEDA, "IsActive", trigger)?["result"], true);
        Ok(values)
    }
}

fn trigger(scaler: &str) -> Value {
    let metadata = json!({"scaler": scaler, "scalerAddress": "foresail:9090"});
    json!({"name": "a-scaled-object", "namespace": NAMESPACE, "scalerMetadata": metadata})
}

fn start(spec: &Value) -> Llama {
    require(&["grpcurl"]);
    Llama::start(spec)
}

#[test]
fn the_api_gives_the_forecast_and_the_decision_and_retrains() {
    let llama = start(&json!({"mode": "Shadow", "minReplicas": 40}));
    let caller = Caller::plain(free_port());
    let listen = format!("--grpc-listen=127.0.0.1:{}", caller.port);
    let serve = llama.rig.serve(&[&listen, "--grpc-plaintext"]);
    let scaler = json!({"namespace": NAMESPACE, "name": "llama"});

    let services = caller.grpcurl(&[], "list").unwrap();
    assert!(services.contains(API) && services.contains(KEDA), "{services}");
    assert_eq!(caller.call("grpc.health.v1.Health", "Check", &json!({"service": API})).unwrap()["status"], "SERVING");

    let is_trained = |reply: &Result<Value, String>| reply.as_ref().is_ok_and(|it| it["trainedTime"].is_string());
    let forecast = wait_until("a forecast", || caller.call(API, "GetForecast", &scaler), is_trained).unwrap();
    assert_eq!((&forecast["step"], forecast["steps"].as_array().unwrap().len()), (&json!("60s"), 15));
    assert!((3.0..20.0).contains(&forecast["steps"][0]["p50"].as_f64().unwrap()), "{forecast}");

    let decision = wait_for("a decision", || caller.call(API, "GetDecision", &scaler));
    assert_eq!((&decision["desiredReplicas"], &decision["shadow"]), (&json!(40), &json!(true)), "{decision}");
    caller.assert_refused(KEDA, "IsActive", &trigger("llama"), "FailedPrecondition");

    let fits = || serve.own_metric("foresail_fits_total").unwrap();
    let before = fits();
    caller.call(API, "Retrain", &scaler).unwrap();
    wait_until("another fit", fits, |fits| *fits > before);

    caller.assert_refused(API, "GetForecast", &json!({"namespace": NAMESPACE, "name": "qwen"}), "NotFound");
    caller.assert_refused(API, "GetDecision", &json!({"name": "llama"}), "InvalidArgument");
    caller.assert_refused(API, "GetDecision", &json!({"name": "x".repeat(70_000)}), "OutOfRange");
}

#[test]
fn keda_gets_the_same_count_from_either_replica_and_only_with_a_certificate() {
    let llama = start(&json!({"hpa": "None", "minReplicas": 40}));
    let folder = llama.rig.cluster.folder();
    Authority::new("keda").issue_files(folder, "keda", &[]);
    Authority::new("other").issue_files(folder, "other", &[]);
    let [(mut holder, first), (standby, second)] = [(); 2].map(|()| {
        let port = free_port();
        let authority = format!("--grpc-client-ca={}", folder.join("keda-ca.crt").display());
        let serve = llama.rig.serve(&[&format!("--grpc-listen=127.0.0.1:{port}"), &authority]);
        let caller = Caller::with_tls(&serve, port, Some(folder.join("keda")));
        wait_for("a decision", || caller.poll_as_keda(&trigger("llama")));
        (serve, caller)
    });
    let forty = Ok(json!([{"metricName": "foresail-desired-replicas", "metricValue": "40", "metricValueFloat": 40}]));
    assert_eq!(
        (first.poll_as_keda(&trigger("llama")), second.poll_as_keda(&trigger("llama"))),
        (forty.clone(), forty.clone())
    );
    second.assert_refused(API, "Retrain", &json!({"namespace": NAMESPACE, "name": "llama"}), "Unavailable");
    holder.process.kill();
    assert_eq!(second.poll_as_keda(&trigger("llama")), forty);

    // The stream stays open, so grpcurl ends by its own time limit.
    let stream =
        second.grpcurl(&["-max-time=3", "-d", &trigger("llama").to_string()], &format!("{KEDA}/StreamIsActive"));
    assert!(stream.unwrap_err().contains("\"result\": true"));

    assert!(second.poll_as_keda(&trigger("not-yet-created")).unwrap_err().contains("NotFound"));
    let mut elsewhere = trigger("llama");
    elsewhere["namespace"] = json!("another-team");
    second.assert_refused(KEDA, "IsActive", &elsewhere, "NotFound");
    let mut no_such_pool = trigger("llama");
    no_such_pool["scalerMetadata"]["pool"] = json!("spot");
    second.assert_refused(KEDA, "IsActive", &no_such_pool, "NotFound");

    let other = Caller::with_tls(&standby, second.port, Some(folder.join("other")));
    assert!(!other.is_admitted());
    assert!(!Caller::with_tls(&standby, second.port, None).is_admitted());
    assert!(!Caller::plain(second.port).is_admitted());
    fs::copy(folder.join("other-ca.crt"), folder.join("keda-ca.crt")).unwrap();
    wait_until("the new authority to be trusted", || other.is_admitted(), |admitted| *admitted);
    assert!(!second.is_admitted());
}

#[test]
fn the_port_does_not_open_until_its_access_is_chosen() {
    let flags = ["serve", "--prometheus-url=http://127.0.0.1:1", "--grpc-listen=127.0.0.1:0"];
    let refusal = failure(foresail().args(flags), 2);
    assert!(refusal.contains("--grpc-client-ca") && refusal.contains("--grpc-plaintext"), "{refusal}");
}

#[test]
fn keda_is_told_the_count_of_the_role_that_it_names() {
    let (rig, port) = (Rig::start(), free_port());
    let stage = |name: &str, least: u32| {
        rig.cluster.deploy(name, 1);
        json!({"name": name, "type": "Stage", "minReplicas": least, "scaleTargetRef": {"kind": "Deployment", "name": name}})
    };
    rig.cluster.add_scaler("chain", &json!({"hpa": "None", "roles": [stage("rank", 2), stage("write", 5)]}));
    let _serve = rig.serve(&[&format!("--grpc-listen=127.0.0.1:{port}"), "--grpc-plaintext"]);
    let ask = |role: &str| {
        let mut trigger = trigger("chain");
        trigger["scalerMetadata"]["role"] = json!(role);
        Caller::plain(port).poll_as_keda(&trigger).map(|values| values[0]["metricValue"].clone())
    };
    wait_until(
        "both counts",
        || ["rank", "write"].map(|role| ask(role).ok()),
        |it| *it == [Some(json!("2")), Some(json!("5"))],
    );
    assert!(ask("read").unwrap_err().contains("NotFound"));
}
