//! The HPA model beside the real controller, a sync at a time.
//!
//! A stand-in adapter answers each scripted value once and fails every other read, on which an HPA holds.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axum::{Json, Router, extract::Path, http::StatusCode, routing::get};
use foresail::internal::{
    actuate::{HpaLimits, Size},
    simulate::{Growth, Hpa},
};
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde_json::{Value, json};

use crate::rig::{Cluster, NAMESPACE, block_on, wait_until};

const API: &str = "/apis/external.metrics.k8s.io/v1beta1";
const LIMITS: HpaLimits = HpaLimits { min_replicas: 2, max_replicas: 24, may_grow: true, may_shrink: true };

/// By metric: the value to give next, and the reads since one was given.
type Script = Arc<Mutex<HashMap<String, (Option<f64>, u32)>>>;

struct Case {
    name: &'static str,
    behavior: Value,
    model: Hpa,
    limits: HpaLimits,
    replicas: u32,
    /// Seconds to wait first, and the metric.
    steps: &'static [(u64, f64)],
}

fn cases() -> [Case; 4] {
    let at_once =
        json!({"stabilizationWindowSeconds": 0, "policies": [{"type": "Pods", "value": 1000, "periodSeconds": 1}]});
    [
        Case {
            name: "plain",
            behavior: Value::Null,
            model: Hpa::without_behavior(0.1),
            limits: LIMITS,
            replicas: 2,
            steps: &[(0, 2.1), (0, 13.0), (0, 13.0), (0, 3.0), (0, 14.0), (0, 2.0)],
        },
        Case {
            name: "limited",
            behavior: json!({"scaleDown": {"stabilizationWindowSeconds": 2}}),
            model: Hpa::new(0.1, 2, Growth::Default),
            limits: LIMITS,
            replicas: 2,
            steps: &[(0, 20.0), (16, 20.0), (4, 7.0)],
        },
        Case {
            name: "banded",
            behavior: json!({"scaleUp": at_once, "scaleDown": at_once}),
            model: Hpa::new(0.1, 0, Growth::Unlimited),
            limits: LIMITS,
            replicas: 10,
            steps: &[(0, 9.0), (0, 11.0), (0, 8.001), (2, 10.0), (2, 20.0), (2, 22.0), (0, 18.0), (0, 99.0), (2, 0.0)],
        },
        Case {
            name: "fenced",
            behavior: json!({"scaleUp": at_once, "scaleDown": {"stabilizationWindowSeconds": 0, "selectPolicy": "Disabled"}}),
            model: Hpa::new(0.1, 0, Growth::Unlimited),
            limits: HpaLimits { may_shrink: false, ..LIMITS },
            replicas: 5,
            steps: &[(0, 2.0), (0, 8.0), (2, 3.0)],
        },
    ]
}

#[test]
fn the_model_takes_the_same_steps_as_the_real_controller() {
    let cluster = Cluster::start("");
    let script = Script::default();
    cluster.register_metrics_api(start_adapter(&cluster, script.clone()));
    std::thread::scope(|scope| {
        for case in cases() {
            scope.spawn(|| follow(case, &cluster, &script));
        }
    });
}

fn follow(mut case: Case, cluster: &Cluster, script: &Script) {
    let name = case.name;
    cluster.deploy(name, case.replicas);
    let target = json!({"type": "AverageValue", "averageValue": "1"});
    let spec = json!({
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
        "minReplicas": case.limits.min_replicas, "maxReplicas": case.limits.max_replicas, "behavior": case.behavior,
        "metrics": [{"type": "External", "external": {"metric": {"name": name}, "target": target}}],
    });
    let metadata = json!({"name": name, "namespace": NAMESPACE});
    let kind = "HorizontalPodAutoscaler";
    cluster
        .apply(&json!({"apiVersion": "autoscaling/v2", "kind": kind, "metadata": metadata, "spec": spec}).to_string());

    let (began, path) = (Instant::now(), format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments/{name}/scale"));
    let mut size = case.replicas;
    for (pause, metric) in case.steps {
        wait_until("the pods", || cluster.api.get(&path), |scale| scale["status"]["replicas"] == size);
        std::thread::sleep(Duration::from_secs(*pause));
        script.lock().unwrap().insert(name.to_owned(), (Some(*metric), 0));
        // The read after the one that was answered shows that its sync has ended.
        wait_until("a sync", || script.lock().unwrap()[name], |(next, reads)| next.is_none() && *reads > 0);
        let scale = Size { asked: size, existing: size };
        size = case.model.sync(began.elapsed().as_secs() as u32, &[*metric], scale, case.limits);
        assert_eq!(cluster.replicas(name), u64::from(size), "{name}: from {} on a metric of {metric}", scale.asked);
    }
}

fn start_adapter(cluster: &Cluster, script: Script) -> u16 {
    let version = "external.metrics.k8s.io/v1beta1";
    let discovery = json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": version, "resources": []});
    let read = move |Path((_, name)): Path<(String, String)>| async move {
        let mut script = script.lock().unwrap();
        let (next, reads) = script.entry(name.clone()).or_default();
        *reads += u32::from(next.is_none());
        let value = format!("{:.0}m", 1000.0 * next.take().ok_or(StatusCode::NOT_FOUND)?);
        let item = json!({"metricName": name, "timestamp": "2026-01-01T00:00:00Z", "value": value});
        Ok::<_, StatusCode>(Json(json!({"kind": "ExternalMetricValueList", "apiVersion": version, "items": [item]})))
    };
    let routes = Router::new()
        .route(API, get(move || async move { Json(discovery) }))
        .route(&format!("{API}/namespaces/{{namespace}}/{{metric}}"), get(read));

    let (certificate, key) = cluster.authority.issue("adapter", &["foresail.foresail.svc"]);
    let chain = vec![CertificateDer::from_pem_slice(certificate.as_bytes()).unwrap()];
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap();
    let provider = rustls::crypto::CryptoProvider::get_default().unwrap().clone();
    let config = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let config = config.with_no_client_auth().with_single_cert(chain, key).unwrap();
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    block_on(async {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (handshake, service) = (acceptor.accept(stream), TowerToHyperService::new(routes.clone()));
                tokio::spawn(async move {
                    let stream = TokioIo::new(handshake.await.ok()?);
                    hyper::server::conn::http1::Builder::new().serve_connection(stream, service).await.ok()
                });
            }
        });
        port
    })
}
