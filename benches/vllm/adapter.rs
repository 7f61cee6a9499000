//! A stand-in for KEDA or prometheus-adapter: an external metrics API that answers with one PromQL query.

use std::{net::TcpListener, sync::Arc};

use anyhow::Context;
use axum::{Json, Router, http::StatusCode, routing::get};
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde_json::{Value, json};
use tokio_rustls::TlsAcceptor;

use crate::rig::{Rig, block_on, http_client};

pub const METRIC: &str = "vllm-requests";
const GROUP_VERSION: &str = "external.metrics.k8s.io/v1beta1";
const SERVICE: &str = "adapter";

/// Serves until the process ends.
pub fn start(rig: &Rig, query: &str) -> anyhow::Result<()> {
    let url = reqwest::Url::parse_with_params(&format!("{}/api/v1/query", rig.prometheus.url()), [("query", query)])?;
    let http = http_client(None).build()?;
    let resources =
        json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": GROUP_VERSION, "resources": []});
    let discovery = async move || Json(resources);
    let metric = async move || {
        let value = read_metric(&http, url).await;
        value.map(Json).map_err(|error| (StatusCode::SERVICE_UNAVAILABLE, error.to_string()))
    };
    let router = Router::new()
        .route(&format!("/apis/{GROUP_VERSION}"), get(discovery))
        .route(&format!("/apis/{GROUP_VERSION}/namespaces/{{namespace}}/{METRIC}"), get(metric));

    let (certificate, key) = rig.cluster.authority.issue(SERVICE, &[&format!("{SERVICE}.foresail.svc"), "localhost"]);
    let provider = CryptoProvider::get_default().context("no TLS provider is installed")?;
    let tls = ServerConfig::builder_with_provider(Arc::clone(provider)).with_safe_default_protocol_versions()?;
    let tls = tls.with_no_client_auth().with_single_cert(
        vec![CertificateDer::from_pem_slice(certificate.as_bytes())?],
        PrivateKeyDer::from_pem_slice(key.as_bytes())?,
    )?;
    let listener = TcpListener::bind("127.0.0.1:0")?;
    listener.set_nonblocking(true)?;
    let port = listener.local_addr()?.port();
    block_on(async {
        tokio::spawn(serve(tokio::net::TcpListener::from_std(listener)?, Arc::new(tls).into(), router));
        anyhow::Ok(())
    })?;
    rig.cluster.register_adapter(SERVICE, port);
    Ok(())
}

async fn serve(listener: tokio::net::TcpListener, tls: TlsAcceptor, router: Router) {
    while let Ok((socket, _)) = listener.accept().await {
        let (tls, service) = (tls.clone(), TowerToHyperService::new(router.clone()));
        tokio::spawn(async move {
            let stream = TokioIo::new(tls.accept(socket).await?);
            anyhow::Ok(hyper::server::conn::http1::Builder::new().serve_connection(stream, service).await?)
        });
    }
}

async fn read_metric(http: &reqwest::Client, query_url: reqwest::Url) -> anyhow::Result<Value> {
    let reply: Value = serde_json::from_str(&http.get(query_url).send().await?.text().await?)?;
    let value = reply["data"]["result"][0]["value"][1].as_str().context("the query has no result")?;
    let item = json!({"metricName": METRIC, "metricLabels": {}, "timestamp": jiff::Timestamp::now(), "value": value});
    Ok(json!({"kind": "ExternalMetricValueList", "apiVersion": GROUP_VERSION, "metadata": {}, "items": [item]}))
}
