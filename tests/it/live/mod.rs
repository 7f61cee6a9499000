//! `serve` on the real control plane and the real Prometheus.

mod browser;
mod budget;
mod chart;
mod faults;
mod gateway;
mod hpa;
mod identity;
mod llamacpp;
mod misses;
mod monitoring;
mod pages;
mod pools;
mod presets;
mod recorded;
mod resource;
mod roles;
mod routers;
mod scaling;
mod security;
mod status;
mod steering;
mod tenants;
mod validation;
mod zero;

use std::sync::Arc;

use foresail::internal::serve::{serve_https, tls::Identity};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::rig::{Authority, Cluster, Serve, block_on};

/// The replica that the stand-in engine behaves as.
fn known_replica() -> Value {
    json!({"replica": {"concurrency": 16, "maxRequestsPerSecond": 1.6, "startupTime": "5m"}})
}

/// Sets one of the on-call controls. Null removes it.
fn annotate(cluster: &Cluster, scaler: &str, control: &str, value: &Value) {
    cluster.patch_scaler(scaler, &json!({"metadata": {"annotations": {format!("foresail.dev/{control}"): value}}}));
}

fn pin(cluster: &Cluster, scaler: &str, replicas: u64) {
    annotate(cluster, scaler, "pinned-replicas", &json!(replicas.to_string()));
}

fn holds_lease(serve: &Serve) -> bool {
    serve.own_metric("foresail_lease_held") == Some(1.0)
}

fn listen() -> (TcpListener, u16) {
    let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

/// Serves `routes` over TLS until the tests end, and returns the port.
fn serve_tls(authority: &Authority, hosts: &[&str], routes: axum::Router) -> u16 {
    let (folder, (listener, port)) = (tempfile::tempdir().unwrap(), listen());
    authority.issue_files(folder.path(), "tls", hosts);
    block_on(async {
        let identity = Identity::from_files(&folder.path().join("tls.crt"), &folder.path().join("tls.key")).unwrap();
        let config = Arc::new(identity.server_config(None).unwrap());
        tokio::spawn(serve_https(listener, routes, move || Some(Arc::clone(&config))));
    });
    port
}
