//! Certificates that change while the process runs.

use std::{
    fmt::Display,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use arc_swap::ArcSwap;
use rustls::{
    RootCertStore, ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{
        ClientCertVerifierBuilder, ClientHello, ResolvesServerCert, WebPkiClientVerifier, danger::ClientCertVerifier,
    },
    sign::CertifiedKey,
};

/// A mounted Secret changes by a swap of links, which file notifications report unreliably.
const POLL: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
#[error("cannot use {what}: {cause}")]
pub struct TlsError {
    pub what: String,
    pub cause: String,
}

impl TlsError {
    pub fn new(what: impl Display, cause: impl Display) -> Self {
        Self { what: what.to_string(), cause: cause.to_string() }
    }
}

/// A value made from files, and made again when they change. Files that make no sense, as halfway
/// through a rotation, leave the last value in place.
pub fn follow_files<T: Send + Sync + 'static, const N: usize>(
    paths: [PathBuf; N],
    make: impl Fn(&[Vec<u8>]) -> Result<T, String> + Send + 'static,
) -> Result<Arc<ArcSwap<T>>, TlsError> {
    let names = paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(" with ");
    let read = move || -> Result<Vec<_>, _> {
        paths.iter().map(|path| std::fs::read(path).map_err(|error| TlsError::new(path.display(), error))).collect()
    };
    let mut contents = read()?;
    let value = Arc::new(ArcSwap::from_pointee(make(&contents).map_err(|cause| TlsError::new(&names, cause))?));
    let shared = Arc::downgrade(&value);
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(POLL).await;
            let Some(value) = shared.upgrade() else { return };
            let Some(latest) = read().ok().filter(|now| *now != contents) else { continue };
            contents = latest;
            match make(&contents) {
                Ok(reloaded) => {
                    value.store(Arc::new(reloaded));
                    tracing::info!(files = names, "reloaded");
                }
                Err(cause) => tracing::warn!(files = names, cause, "cannot reload; keeping what was loaded"),
            }
        }
    });
    Ok(value)
}

/// The certificate that a port presents.
#[derive(Clone, Debug)]
pub struct Identity(pub(super) Arc<ArcSwap<CertifiedKey>>);

impl Identity {
    pub fn from_files(certificate: &Path, key: &Path) -> Result<Self, TlsError> {
        follow_files([certificate.into(), key.into()], |pem| certified_key(&pem[0], &pem[1])).map(Self)
    }

    /// With `client_authorities`, a caller must present a certificate that one of them signed.
    pub fn server_config(&self, client_authorities: Option<&[u8]>) -> Result<ServerConfig, String> {
        let verifier = match client_authorities {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(pem) => verifier(pem)?.build().map_err(|error| error.to_string())?,
        };
        self.with_verifier(verifier)
    }

    /// A caller may come without a certificate, to be refused with a reason.
    pub(super) fn server_config_asking(&self, client_authorities: &[u8]) -> Result<ServerConfig, String> {
        let verifier = verifier(client_authorities)?.allow_unauthenticated();
        self.with_verifier(verifier.build().map_err(|error| error.to_string())?)
    }

    fn with_verifier(&self, verifier: Arc<dyn ClientCertVerifier>) -> Result<ServerConfig, String> {
        let builder = ServerConfig::builder_with_provider(provider()?).with_safe_default_protocol_versions();
        let mut config = builder
            .map_err(|error| error.to_string())?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(self.clone()));
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(config)
    }
}

impl ResolvesServerCert for Identity {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.load_full())
    }
}

pub(super) fn certified_key(certificate: &[u8], key: &[u8]) -> Result<CertifiedKey, String> {
    let key = PrivateKeyDer::from_pem_slice(key).map_err(|error| format!("no private key: {error}"))?;
    CertifiedKey::from_der(certificates(certificate)?, key, &*provider()?).map_err(|error| error.to_string())
}

fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let all: Vec<_> =
        CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>().map_err(|error| error.to_string())?;
    if all.is_empty() { Err("no PEM certificate".to_owned()) } else { Ok(all) }
}

fn provider() -> Result<Arc<CryptoProvider>, String> {
    CryptoProvider::get_default().cloned().ok_or("no TLS provider is installed".to_owned())
}

fn verifier(pem: &[u8]) -> Result<ClientCertVerifierBuilder, String> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(pem)?);
    Ok(WebPkiClientVerifier::builder_with_provider(Arc::new(roots), provider()?))
}
