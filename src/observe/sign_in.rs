//! Proving to a store who is asking.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use azure_core::credentials::TokenCredential;
use azure_identity::WorkloadIdentityCredential;
use base64::{Engine, prelude::BASE64_STANDARD};
use reqsign_aws_v4 as aws;
use reqsign_core::{Context, OsEnv, Signer, SigningCredential};
use reqsign_crypto_rustcrypto::RustCryptoProvider;
use reqsign_file_read_tokio::TokioFileRead;
use reqsign_google as google;
use reqsign_http_send_reqwest::ReqwestHttpSend;
use reqwest::{
    Request, Url,
    header::{AUTHORIZATION, HOST, HeaderValue},
};
use sha2::{Digest, Sha256};

use super::{QueryError, client::setup};

const AWS_SERVICE: &str = "aps";
const GOOGLE_SCOPE: &str = "https://www.googleapis.com/auth/monitoring.read";
const AZURE_SCOPE: &str = "https://prometheus.monitor.azure.com/.default";

/// Files are read for each query, so that they can rotate. A cloud's workload identity is found from the environment
/// that it gives the pod, and renewed before it expires.
#[derive(Clone, Debug)]
pub enum Credentials {
    Bearer { token_file: PathBuf },
    Basic { user: String, password_file: PathBuf },
    Aws,
    Google,
    Azure,
}

#[derive(Clone)]
pub(super) enum SignIn {
    Bearer { token_file: PathBuf },
    Basic { user: String, password_file: PathBuf },
    Aws(Signer<aws::Credential>),
    Google(Signer<google::Credential>),
    Azure(Arc<WorkloadIdentityCredential>),
}

impl SignIn {
    pub fn new(credentials: Credentials, url: &Url) -> Result<Self, QueryError> {
        Ok(match credentials {
            Credentials::Bearer { token_file } => Self::Bearer { token_file },
            Credentials::Basic { user, password_file } => Self::Basic { user, password_file },
            Credentials::Aws => {
                // The node's role is not the workload's, and must not stand in when that is missing.
                let identity = aws::DefaultCredentialProvider::builder().no_imds().build();
                Self::Aws(Signer::new(context()?, identity, aws::RequestSigner::new(AWS_SERVICE, &aws_region(url)?)))
            }
            Credentials::Google => {
                let of_pod = google::VmMetadataCredentialProvider::new().with_scope(GOOGLE_SCOPE);
                let identity = google::DefaultCredentialProvider::builder().vm_metadata(of_pod).build();
                Self::Google(Signer::new(context()?, identity, google::RequestSigner::new("monitoring")))
            }
            Credentials::Azure => {
                Self::Azure(WorkloadIdentityCredential::new(None).map_err(|error| unusable("Azure", &error))?)
            }
        })
    }

    pub async fn sign(&self, request: &mut Request) -> Result<(), QueryError> {
        match self {
            Self::Bearer { token_file } => authorize(request, format!("Bearer {}", read(token_file).await?.trim())),
            Self::Basic { user, password_file } => {
                let pair = format!("{user}:{}", read(password_file).await?.trim_end_matches(['\r', '\n']));
                authorize(request, format!("Basic {}", BASE64_STANDARD.encode(pair)))
            }
            Self::Aws(signer) => {
                // Only S3 takes a body that is not signed.
                let body = request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default();
                let digest = HeaderValue::try_from(hex::encode(Sha256::digest(body))).expect("hex is visible ASCII");
                request.headers_mut().insert("x-amz-content-sha256", digest);
                sign_with(signer, "AWS", request).await
            }
            Self::Google(signer) => sign_with(signer, "Google", request).await,
            Self::Azure(identity) => {
                let access = identity.get_token(&[AZURE_SCOPE], None).await;
                let access = access.map_err(|error| unusable("Azure", &error))?;
                authorize(request, format!("Bearer {}", access.token.secret()))
            }
        }
    }
}

fn context() -> Result<Context, QueryError> {
    let http = reqwest::Client::builder().build().map_err(|error| setup("TLS", &error))?;
    let context = Context::new().with_env(OsEnv).with_file_read(TokioFileRead).with_crypto(RustCryptoProvider);
    Ok(context.with_http_send(ReqwestHttpSend::new(http)))
}

/// That of the workspace, which may be another than the cluster's.
fn aws_region(url: &Url) -> Result<String, QueryError> {
    let mut from_service = url.host_str().unwrap_or_default().split('.').skip_while(|part| !part.starts_with("aps-"));
    let region = from_service.nth(1).map(str::to_owned).or_else(|| std::env::var("AWS_REGION").ok());
    region.ok_or_else(|| unusable("AWS", &"the URL names no region, and AWS_REGION is not set"))
}

async fn sign_with<K: SigningCredential>(
    signer: &Signer<K>,
    cloud: &str,
    request: &mut Request,
) -> Result<(), QueryError> {
    let head = http::Request::post(request.url().as_str()).body(());
    let (mut head, ()) = head.map_err(|error| setup("the Prometheus URL", &error))?.into_parts();
    head.headers = std::mem::take(request.headers_mut());
    signer.sign(&mut head, None).await.map_err(|error| unusable(cloud, &error))?;
    // The client adds it in the form that the protocol needs.
    head.headers.remove(HOST);
    *request.headers_mut() = head.headers;
    Ok(())
}

fn authorize(request: &mut Request, text: String) -> Result<(), QueryError> {
    let mut value = HeaderValue::try_from(text).map_err(|error| setup("the token", &error))?;
    value.set_sensitive(true);
    request.headers_mut().insert(AUTHORIZATION, value);
    Ok(())
}

async fn read(path: &Path) -> Result<String, QueryError> {
    tokio::fs::read_to_string(path).await.map_err(|error| setup(path.display(), &error))
}

fn unusable(cloud: &str, cause: &dyn std::fmt::Display) -> QueryError {
    let cause = super::reply::brief(&cause.to_string());
    QueryError::Setup { what: format!("the {cloud} workload identity of Foresail's ServiceAccount"), cause }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_region_is_the_workspaces() {
        for host in ["aps-workspaces.eu-west-2.amazonaws.com", "vpce-1.aps-workspaces.eu-west-2.vpce.amazonaws.com"] {
            assert_eq!(aws_region(&format!("https://{host}/workspaces/ws-1").parse().unwrap()).unwrap(), "eu-west-2");
        }
    }
}
