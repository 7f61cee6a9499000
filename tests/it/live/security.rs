//! Who may call the metrics API, certificates that rotate, and the way to a guarded Prometheus.

use base64::{Engine, prelude::BASE64_STANDARD};
use foresail::internal::observe::{self, Credentials, PrometheusOptions};
use reqwest::Method;
use serde_json::json;

use super::{
    gateway::Gateway,
    known_replica, pin,
    presets::{Fleet, live, source},
    serve_tls,
};
use crate::rig::{Authority, Prometheus, Rig, Serve, http_client, send, wait_until};

const HPA: &str = "system:serviceaccount:kube-system:horizontal-pod-autoscaler";

/// Calls `serve` directly. Status 0 is a failed handshake.
fn call(serve: &Serve, trusting: &Authority, caller: Option<(&Authority, &str)>, user: &str) -> u16 {
    let mut client = http_client(Some(&trusting.pem)).resolve("localhost", ([127, 0, 0, 1], 0).into());
    if let Some((authority, name)) = caller {
        let (certificate, key) = authority.issue(name, &[]);
        client = client.identity(reqwest::Identity::from_pem((certificate + &key).as_bytes()).unwrap());
    }
    let path =
        "apis/external.metrics.k8s.io/v1beta1/namespaces/serving/foresail-desired-replicas?labelSelector=scaler=llama";
    send(
        client
            .build()
            .unwrap()
            .get(format!("https://localhost:{}/{path}", serve.api_port))
            .header("X-Remote-User", user),
    )
    .0
}

#[test]
fn only_the_aggregator_is_believed_and_both_certificates_rotate_without_a_restart() {
    let rig = Rig::start();
    let (cluster, serve) = (&rig.cluster, rig.serve(&[]));
    cluster.deploy("llama", 2);
    cluster.add_scaler("llama", &known_replica());
    let (trusted, aggregator) = (&cluster.authority, Some((&cluster.front_proxy, "front-proxy-client")));
    wait_until("an answer", || call(&serve, trusted, aggregator, HPA), |status| *status == 200);

    assert_eq!(call(&serve, trusted, None, HPA), 401);
    assert_eq!(call(&serve, trusted, Some((&cluster.front_proxy, "someone-else")), HPA), 401);
    assert_eq!(call(&serve, trusted, Some((trusted, "front-proxy-client")), HPA), 0);
    assert_eq!(call(&serve, trusted, aggregator, ""), 401);
    assert_eq!(call(&serve, trusted, aggregator, "a-user-with-no-role"), 403);

    // The API server adds its own authority back to the bundle, as it does in a real rotation.
    let next_proxy = Authority::new("next-front-proxy");
    let bundle =
        json!({"data": {"requestheader-client-ca-file": format!("{}{}", cluster.front_proxy.pem, next_proxy.pem)}});
    cluster.api.write(
        Method::PATCH,
        "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication",
        &bundle,
    );
    wait_until(
        "the new client authority",
        || call(&serve, trusted, Some((&next_proxy, "front-proxy-client")), HPA),
        |it| *it == 200,
    );

    let next = Authority::new("next");
    std::fs::write(serve.folder().join("tls.crt"), "half written").unwrap();
    wait_until("the bad file to be noticed", || serve.process.log().contains("cannot reload"), |noticed| *noticed);
    assert_eq!(call(&serve, trusted, aggregator, HPA), 200);
    next.issue_files(&serve.folder(), "tls", &["foresail.foresail.svc", "localhost"]);
    wait_until("the new certificate", || call(&serve, &next, aggregator, HPA), |status| *status == 200);
    let patch = json!({"spec": {"caBundle": BASE64_STANDARD.encode(&next.pem)}});
    cluster.api.write(
        Method::PATCH,
        "/apis/apiregistration.k8s.io/v1/apiservices/v1beta1.external.metrics.k8s.io",
        &patch,
    );
    assert_eq!(cluster.replicas("llama"), 2);
    pin(cluster, "llama", 5);
    wait_until("the HPA to read on", || cluster.replicas("llama"), |replicas| *replicas == 5);
}

#[test]
fn prometheus_may_sit_behind_a_private_authority_a_prefix_a_tenant_and_either_kind_of_credential() {
    let prometheus = Prometheus::start();
    let mut fleet = Fleet::new();
    fleet.vllm("llama", &[], 10.0);
    prometheus.write(&fleet.series);
    let (gateway, authority, folder) =
        (Gateway::new(prometheus.url()), Authority::new("private"), tempfile::tempdir().unwrap());
    let port = serve_tls(&authority, &["127.0.0.1"], gateway.routes());
    let file = |name: &str, text: &str| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name)
    };
    let read = |ca: &str, credentials: Option<Credentials>| {
        let options = PrometheusOptions {
            url: format!("https://127.0.0.1:{port}/prom/"),
            ca_file: Some(file("ca", ca)),
            credentials,
            headers: [("x-scope-orgid".parse().unwrap(), "team-a".parse().unwrap())].into_iter().collect(),
            ..PrometheusOptions::default()
        };
        let reading = live(&observe::Prometheus::new(options).unwrap(), &fleet, &source("llama", &json!({})));
        reading.problem.map_or_else(|| Ok(reading.traffic.arrivals_per_second.unwrap().round()), Err)
    };
    let require = |value: &str| {
        *gateway.required.lock().unwrap() = vec![("x-scope-orgid", "team-a".into()), ("authorization", value.into())];
    };

    require("Bearer secret");
    let bearer = Some(Credentials::Bearer { token_file: file("token", "secret\n") });
    assert_eq!(read(&authority.pem, bearer.clone()), Ok(10.0));
    assert_eq!(read(&authority.pem, None), Err("Prometheus answered 401: who are you?".into()));
    assert!(read(&Authority::new("other").pem, bearer).unwrap_err().contains("certificate"));
    require(&format!("Basic {}", BASE64_STANDARD.encode("me:pass word")));
    let basic = Credentials::Basic { user: "me".into(), password_file: file("password", "pass word\n") };
    assert_eq!(read(&authority.pem, Some(basic)), Ok(10.0));
}
