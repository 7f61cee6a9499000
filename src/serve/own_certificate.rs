//! A serving certificate for installations that bring none.
//!
//! The replicas share one authority through a Secret. Each signs a certificate for itself, and the
//! APIService is told to trust the authority. Deleting the Secret's data rotates everything.

use std::{sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use k8s_openapi::{ByteString, api::core::v1::Secret, kube_aggregator::pkg::apis::apiregistration::v1::APIService};
use kube::{
    Api, Client,
    api::{ObjectMeta, PostParams},
};
use rcgen::{BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair};
use rustls::sign::CertifiedKey;

use super::tls::{Identity, TlsError, certified_key};
use crate::cluster::{ClusterError, METRICS_GROUP, METRICS_VERSION, call};

const CHECK: Duration = Duration::from_secs(10);
const CERTIFICATE: &str = "ca.crt";
const KEY: &str = "ca.key";

/// Both objects are in the client's own namespace.
#[derive(Clone)]
pub struct OwnCertificate {
    pub client: Client,
    /// The Service that callers reach this process by.
    pub service: String,
}

#[derive(PartialEq)]
struct Authority {
    certificate: Vec<u8>,
    key: Vec<u8>,
}

pub async fn issue_own_certificate(own: OwnCertificate) -> Result<Identity, TlsError> {
    let mut authority = own.authority().await?;
    let identity = Identity(Arc::new(ArcSwap::from_pointee(own.sign(&authority)?)));
    let current = identity.clone();
    tokio::spawn(async move {
        loop {
            if let Err(error) = own.register(&authority).await {
                tracing::warn!(%error, "cannot give the APIService its caBundle");
            }
            tokio::time::sleep(CHECK).await;
            let Some(changed) = own.authority().await.ok().filter(|now| *now != authority) else { continue };
            match own.sign(&changed) {
                Ok(signed) => {
                    current.0.store(Arc::new(signed));
                    authority = changed;
                }
                Err(error) => tracing::warn!(%error, "keeping the present certificate"),
            }
        }
    });
    Ok(identity)
}

impl OwnCertificate {
    fn secret_name(&self) -> String {
        format!("{}-ca", self.service)
    }

    fn failed(&self, cause: impl std::fmt::Display) -> TlsError {
        TlsError::new(format!("Secret {}/{}", self.client.default_namespace(), self.secret_name()), cause)
    }

    /// The chart makes the Secret empty, because a right to create one cannot be limited to its name.
    async fn authority(&self) -> Result<Authority, TlsError> {
        let (api, name) = (Api::<Secret>::default_namespaced(self.client.clone()), self.secret_name());
        loop {
            let found = call(api.get_opt(&name)).await.map_err(|error| self.failed(error))?;
            let named = ObjectMeta { name: Some(name.clone()), ..ObjectMeta::default() };
            let mut secret = found.unwrap_or(Secret { metadata: named, ..Secret::default() });
            let data = secret.data.get_or_insert_default();
            if let (Some(certificate), Some(key)) = (data.remove(CERTIFICATE), data.remove(KEY)) {
                return Ok(Authority { certificate: certificate.0, key: key.0 });
            }
            let key = KeyPair::generate().map_err(|error| self.failed(error))?;
            let certificate = authority_params().self_signed(&key).map_err(|error| self.failed(error))?;
            data.insert(CERTIFICATE.into(), ByteString(certificate.pem().into()));
            data.insert(KEY.into(), ByteString(key.serialize_pem().into()));
            let written = match secret.metadata.resource_version {
                Some(_) => call(api.replace(&name, &PostParams::default(), &secret)).await,
                None => call(api.create(&PostParams::default(), &secret)).await,
            };
            // After a conflict, the other replica's is the one to use.
            if let Some(error) = written.err().filter(|error| !error.is(409)) {
                return Err(self.failed(error));
            }
        }
    }

    fn sign(&self, authority: &Authority) -> Result<CertifiedKey, TlsError> {
        let host = format!("{}.{}", self.service, self.client.default_namespace());
        let sign = || {
            let issuer = Issuer::new(authority_params(), KeyPair::from_pem(&String::from_utf8_lossy(&authority.key))?);
            let mut params =
                CertificateParams::new([format!("{host}.svc"), format!("{host}.svc.cluster.local"), host.clone()])?;
            params.distinguished_name.push(DnType::CommonName, &self.service);
            params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
            let key = KeyPair::generate()?;
            Ok::<_, rcgen::Error>((params.signed_by(&key, &issuer)?.pem(), key.serialize_pem()))
        };
        let (certificate, key) = sign().map_err(|error| self.failed(error))?;
        certified_key(certificate.as_bytes(), key.as_bytes()).map_err(|cause| self.failed(cause))
    }

    /// Leaves an APIService that points anywhere else alone.
    async fn register(&self, authority: &Authority) -> Result<(), ClusterError> {
        let (api, name) = (Api::<APIService>::all(self.client.clone()), format!("{METRICS_VERSION}.{METRICS_GROUP}"));
        let Some(mut registration) = call(api.get_opt(&name)).await? else { return Ok(()) };
        let spec = registration.spec.get_or_insert_default();
        let ours = spec.service.as_ref().is_some_and(|service| {
            service.name.as_ref() == Some(&self.service)
                && service.namespace.as_deref() == Some(self.client.default_namespace())
        });
        let bundle = Some(ByteString(authority.certificate.clone()));
        if !ours || spec.ca_bundle == bundle || spec.insecure_skip_tls_verify == Some(true) {
            return Ok(());
        }
        spec.ca_bundle = bundle;
        let params = PostParams { field_manager: Some(crate::cluster::MANAGER.into()), ..PostParams::default() };
        call(api.replace(&name, &params, &registration))
            .await
            .map(drop)
            .or_else(|it| if it.is(409) { Ok(()) } else { Err(it) })
    }
}

fn authority_params() -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "Foresail serving authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params
}
