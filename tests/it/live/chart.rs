//! The Helm chart on the real API server, with `serve` under the chart's own rights, and `doctor`.

use std::process::Command;

use reqwest::Method;
use serde_json::{Value, json};

use super::{known_replica, pin};
use crate::{
    command::{failure, foresail, stdout},
    rig::{Cluster, Engine, Load, Prometheus, Rig, Serve, require, stays, wait_until},
    stored::keeps,
};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/chart");
const API_SERVICE: &str = "/apis/apiregistration.k8s.io/v1/apiservices/v1beta1.external.metrics.k8s.io";
const EVERYTHING: &str = "apiService.create=true,grpc.enabled=true,grpc.clientCaSecretName=keda,statusPage.enabled=true,\
    networkPolicy.enabled=true,agent.enabled=true,agent.mig=true,monitoring.dashboard=true,monitoring.labels.release=prom,\
    ownQueries=false,prometheus.secretName=prom,prometheus.caKey=ca,prometheus.tokenKey=token,prometheus.headers.X-Scope-OrgID=a,\
    prometheus.seriesLabels.cluster=eu,prometheus.replicaLabels={half},steerScaleDown=true";

fn render(values: &str) -> Command {
    let mut helm = Command::new("helm");
    helm.env("KUBECONFIG", "/dev/null").args(["template", "foresail", CHART, "-n", "foresail", "--set", values]);
    helm
}

#[test]
fn the_charts_crd_is_what_the_binary_prints() {
    let committed = std::fs::read_to_string(format!("{CHART}/files/crd.yaml")).unwrap();
    assert!(stdout(foresail().arg("crd")) == committed, "run: cargo run -- crd > deploy/chart/files/crd.yaml");
}

#[test]
fn the_chart_renders_the_same_offline_refuses_bad_values_and_passes_flags_that_exist() {
    require(&["helm"]);
    let values = format!("{EVERYTHING},monitoring.podMonitor=true,monitoring.alerts=true");
    let rendered = stdout(&mut render(&values));
    assert_eq!(rendered, stdout(&mut render(&values)));
    assert!(!stdout(&mut render("replicas=2")).contains("kind: APIService"), "the API is taken only when asked");
    for (values, named) in
        [("apiService.craete=true", "craete"), ("replicas=0", "replicas"), ("grpc.enabled=true", "clientCaSecretName")]
    {
        assert!(failure(&mut render(values), 1).contains(named), "{values}");
    }

    let objects: Vec<Value> = serde_saphyr::from_multiple(&rendered).unwrap();
    let pod = &objects.iter().find(|object| object["kind"] == "Deployment").unwrap()["spec"]["template"]["spec"];
    assert_eq!(
        (&pod["securityContext"]["runAsNonRoot"], &pod["containers"][0]["securityContext"]["readOnlyRootFilesystem"]),
        (&json!(true), &json!(true))
    );
    // It gets past its flags, and stops at the first mounted file, before it opens any port.
    let flags = pod["containers"][0]["args"].as_array().unwrap().iter().map(|flag| flag.as_str().unwrap());
    assert!(failure(foresail().args(flags), 1).contains("/etc/foresail/prometheus/ca"));
}

#[test]
fn the_api_server_accepts_each_clouds_values_and_every_network_option() {
    require(&["helm"]);
    let cluster = Cluster::start("");
    let options = "apiService.create=true,grpc.enabled=true,grpc.plaintext=true,hostNetwork=true,ipv6=true,ports.metrics=18080,\
        prometheus.identity=aws,serviceAccountAnnotations.role=reader,podLabels.identity=yes,extraContainers[0].name=proxy,\
        extraContainers[0].image=proxy,extraVolumes[0].name=token,extraVolumes[0].secret.secretName=token,\
        extraVolumeMounts[0].name=token,extraVolumeMounts[0].mountPath=/token";
    for (cloud, port) in [("eks", 6443), ("gke", 10250), ("aks", 6443)] {
        let rendered = stdout(render(options).args(["-f", &format!("{CHART}/values-{cloud}.yaml")]));
        let file = cluster.folder().join("rendered.yaml");
        std::fs::write(&file, &rendered).unwrap();
        cluster.kubectl(&["create", "--dry-run=server", "--validate=strict", "-f", file.to_str().unwrap()]);

        let objects: Vec<Value> = serde_saphyr::from_multiple(&rendered).unwrap();
        let of_kind = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap();
        let [pod, agent] = ["Deployment", "DaemonSet"].map(|kind| &of_kind(kind)["spec"]["template"]["spec"]);
        let flags = pod["containers"][0]["args"].as_array().unwrap();
        for flag in [format!("--metrics-api-listen=[::]:{port}"), "--metrics-listen=[::]:18080".to_owned()] {
            assert!(flags.contains(&json!(flag)), "{flags:?}");
        }
        assert!(flags.contains(&json!("--prometheus-identity=aws")), "{flags:?}");
        assert_eq!((&pod["hostNetwork"], &pod["containers"][1]["name"]), (&json!(true), &json!("proxy")));
        assert_eq!(of_kind("ServiceAccount")["metadata"]["annotations"]["role"], "reader");
        assert_eq!(agent["nodeSelector"].get("nvidia.com/gpu.present"), None, "{cloud} has no such label");
    }
}

#[test]
fn an_upgrade_from_the_first_releases_chart_keeps_each_scaler_and_its_status() {
    require(&["helm"]);
    let (cluster, fixtures) = (Cluster::start(""), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures"));
    let helm = |args: &[&str]| stdout(cluster.command("helm").args(args).args(["-n", "foresail"]));
    helm(&["install", "sail", &format!("{fixtures}/chart-0.1.0.tgz"), "--set", "agent.enabled=true"]);
    cluster.kubectl(&["wait", "--for=condition=Established", "crd", "--all"]);
    let stored: Value =
        serde_json::from_slice(&std::fs::read(format!("{fixtures}/scaler-v1alpha1.json")).unwrap()).unwrap();
    let path = "/apis/foresail.dev/v1alpha1/namespaces/serving/predictivescalers/llama";
    cluster.add_scaler("llama", &stored["spec"]);
    cluster.api.write(Method::PATCH, &format!("{path}/status"), &json!({"status": stored["status"]}));

    // The first keeps the old chart's defaults, which lack every newer value.
    for flags in ["--reuse-values", "--reset-then-reuse-values"] {
        helm(&["upgrade", "sail", CHART, flags]);
    }
    let new_engine = json!({"spec": {"metrics": {"engine": "tei"}}});
    let try_it = || cluster.api.call(Method::PATCH, &format!("{path}?dryRun=All"), Some(&new_engine));
    wait_until("the new definition", try_it, |(status, _)| *status == 200);
    let kept = cluster.api.get(path);
    assert!(keeps(&kept["spec"], &stored["spec"]) && keeps(&kept["status"], &stored["status"]), "{kept:#}");
}

fn doctor(cluster: &Cluster, args: &[&str]) -> Vec<String> {
    let output = cluster.foresail().args(["doctor", "--output", "json"]).args(args).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let faults = report["checks"].as_array().unwrap().iter().filter(|check| check["outcome"] == "fault");
    let faults: Vec<_> = faults
        .inspect(|it| assert!(it["remedy"].is_string()))
        .map(|it| it["check"].as_str().unwrap().to_owned())
        .collect();
    assert_eq!(output.status.code(), Some(i32::from(!faults.is_empty())));
    faults
}

#[test]
fn it_installs_scales_under_its_own_rights_upgrades_and_leaves_workloads_alone_when_uninstalled() {
    require(&["helm"]);
    let (prometheus, cluster) = (Prometheus::start(), Cluster::start(""));
    let helm = |args: &[&str]| stdout(cluster.command("helm").args(args).args(["-n", "foresail"]));
    assert_eq!(doctor(&cluster, &[]), ["CRD", "RBAC", "Lease"]);
    // With no cluster network, the Service has to be an ExternalName before the APIService points at it.
    helm(&["install", "sail", CHART, "--wait", "--set", "grpc.enabled=true,grpc.clientCaSecretName=keda"]);
    let local = json!({"spec": {"type": "ExternalName", "externalName": "localhost", "clusterIP": null, "clusterIPs": null, "ipFamilies": null, "ipFamilyPolicy": null}});
    cluster.api.write(Method::PATCH, "/api/v1/namespaces/foresail/services/sail", &local);
    let port = crate::rig::free_port();
    let values = format!("apiService.create=true,service.metricsApiPort={port}");
    helm(&["upgrade", "sail", CHART, "--set", &values]);
    let account = ["--service-account", "foresail/sail"];
    assert_eq!(doctor(&cluster, &account), ["APIService", "Lease"]);

    let (url, kubeconfig, listen) =
        (prometheus.url(), cluster.kubeconfig_of("sail"), format!("--metrics-api-listen=127.0.0.1:{port}"));
    let other = Serve::start_as(&kubeconfig, &url, &["--service=sail"]);
    let serve = Serve::start_as(&kubeconfig, &url, &["--service=sail", "--log-format=json", &listen]);
    cluster.deploy("llama", 2);
    cluster.add_scaler("llama", &known_replica());
    pin(&cluster, "llama", 5);
    wait_until("the HPA to scale", || cluster.replicas("llama"), |replicas| *replicas == 5);
    assert_eq!(doctor(&cluster, &[&account[..], &["--prometheus-url", &url]].concat()), [""; 0]);

    let authority = || cluster.api.get(API_SERVICE)["spec"]["caBundle"].clone();
    let before = authority();
    helm(&["upgrade", "sail", CHART, "--set", &format!("{EVERYTHING},{values}")]);
    assert!(before.is_string() && authority() == before, "an upgrade keeps the authority");
    cluster.api.write(Method::PATCH, "/api/v1/namespaces/foresail/secrets/sail-ca", &json!({"data": null}));
    wait_until("a new authority", authority, |now| *now != before);
    pin(&cluster, "llama", 7);
    wait_until("the HPA to scale again", || cluster.replicas("llama"), |replicas| *replicas == 7);
    for line in serve.process.log().lines() {
        assert!(serde_json::from_str::<Value>(line).unwrap()["message"].is_string(), "{line}");
    }
    assert!(!(serve.process.log() + &other.process.log()).contains("forbidden"), "{}", other.process.log());

    drop((serve, other));
    helm(&["uninstall", "sail"]);
    assert_eq!(cluster.api.get(API_SERVICE), Value::Null);
    stays("the workload at its size", 4, || cluster.replicas("llama"), |replicas| *replicas == 7);
    assert!(cluster.status("llama").is_object(), "scalers outlive the chart");
}

#[test]
fn doctor_finds_each_fault_of_a_scaler() {
    let rig = Rig::start();
    let (cluster, url) = (&rig.cluster, rig.prometheus.url());
    let examine = || doctor(cluster, &["llama", "-n", "serving", "--prometheus-url", &url]);
    cluster.deploy("llama", 2);
    let target = json!({"kind": "Deployment", "name": "llama"});
    let pool = json!({"name": "own", "capacityType": "Reserved", "scaleTargetRef": target, "maxReplicas": 2, "pricePerHour": "1"});
    let never = json!({"name": "leap", "minReplicas": 2, "cron": "0 0 30 2 *", "duration": "1h"});
    cluster.add_scaler("llama", &json!({"pools": [pool], "minReplicas": 2, "schedules": [never]}));
    cluster.kubectl(&["autoscale", "deployment", "llama", "-n", "serving", "--min=2", "--max=4"]);
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let kind = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "scaledobjects.keda.sh"},
        "spec": {
            "group": "keda.sh", "scope": "Namespaced", "names": {"kind": "ScaledObject", "plural": "scaledobjects"},
            "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}],
        },
    });
    cluster.apply(&kind.to_string());
    let objects = "/apis/keda.sh/v1alpha1/namespaces/serving/scaledobjects";
    wait_until("the kind", || cluster.api.get(objects), Value::is_object);
    let spec = json!({"scaleTargetRef": {"name": "llama"}, "fallback": {"replicas": 1}});
    cluster.api.write(
        Method::POST,
        objects,
        &json!({"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "metadata": {"name": "old"}, "spec": spec}),
    );
    assert_eq!(examine(), ["status", "APIService", "HPA", "KEDA", "rollout", "queries"]);

    let (_engine, _serve) = (Engine::start(&rig, &["llama"], Load::steady(2.0)), rig.serve(&[]));
    cluster.kubectl(&["delete", "hpa", "llama", "-n", "serving"]);
    cluster.api.write(
        Method::PATCH,
        &format!("{objects}/old"),
        &json!({"spec": {"fallback": {"behavior": "currentReplicasIfHigher"}}}),
    );
    cluster.patch_deployment(
        "llama",
        &json!({"spec": {"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}}),
    );
    wait_until("no fault", examine, Vec::is_empty);
    let text = stdout(cluster.foresail().args(["doctor", "llama", "-n", "serving", "--prometheus-url", &url]));
    assert!(text.contains("ok    arrivals     2") && text.contains("warn  history"), "{text}");
    assert!(text.contains("warn  drain") && text.contains("leap never fires"), "{text}");
}
