//! TLS by Redis's rules: a peer is trusted if its certificate comes from
//! a configured authority, whatever name it bears.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::net::TcpStream;
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::crypto::{
    CryptoProvider, ring, verify_tls12_signature, verify_tls13_signature,
};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use tokio_rustls::rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::{
    self, ClientConfig, DigitallySignedStruct, DistinguishedName, NamedGroup, RootCertStore,
    ServerConfig, SignatureScheme,
};
use tokio_rustls::server::TlsStream;
use tokio_rustls::{LazyConfigAcceptor, TlsConnector};
use x509_cert::Certificate;
use x509_cert::der::Decode;

use super::ciphers::cipher_suites;
use crate::config::{ClientCertificates, Config, TlsVersions};

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("TLS needs {0}")]
    Missing(&'static str),
    #[error("TLS cannot use {}: {}", .0.display(), .1)]
    File(PathBuf, String),
    #[error("TLS cannot be set up: {0}")]
    Setup(#[from] rustls::Error),
}

/// Key exchange on this curve costs more than all the rest of a handshake with a P-256 certificate.
const SLOW_GROUP: NamedGroup = NamedGroup::secp384r1;

/// rustls takes the client's first choice of curve, so the slow one is offered only to a client that has no other.
#[derive(Clone)]
pub struct Acceptor {
    with_fast_groups: Arc<ServerConfig>,
    with_all_groups: Arc<ServerConfig>,
}

impl Acceptor {
    pub fn new(config: &Config) -> Result<Self, TlsError> {
        let provider = provider_for(config)?;
        let mut fast = provider.clone();
        fast.kx_groups.retain(|group| group.name() != SLOW_GROUP);
        let trust = match config.tls_auth_clients {
            ClientCertificates::Ignored => WebPkiClientVerifier::no_client_auth(),
            _ => Trust::load(config)?,
        };
        let identity = identity(&config.tls_cert_file, &config.tls_key_file)?;
        Ok(Self {
            with_fast_groups: server_config(config, fast, trust.clone(), identity.clone())?,
            with_all_groups: server_config(config, provider, trust, identity)?,
        })
    }

    pub async fn accept(self, stream: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        let start = LazyConfigAcceptor::new(Default::default(), stream).await?;
        let hello = start.client_hello();
        let offered = hello.named_groups().unwrap_or_default();
        let fast = &self.with_fast_groups.crypto_provider().kx_groups;
        let server = if fast.iter().any(|group| offered.contains(&group.name())) {
            self.with_fast_groups
        } else {
            self.with_all_groups
        };
        start.into_stream(server).await
    }
}

fn server_config(
    config: &Config,
    provider: CryptoProvider,
    trust: Arc<dyn ClientCertVerifier>,
    identity: Arc<SingleCertAndKey>,
) -> Result<Arc<ServerConfig>, TlsError> {
    let mut server = ServerConfig::builder_with_provider(provider.into())
        .with_protocol_versions(&versions(config))?
        .with_client_cert_verifier(trust)
        .with_cert_resolver(identity);
    server.ignore_client_order = config.tls_prefer_server_ciphers;
    if !config.tls_session_caching {
        server.session_storage = Arc::new(rustls::server::NoServerSessionStorage {});
        server.send_tls13_tickets = 0;
    }
    Ok(Arc::new(server))
}

/// The `CN` of the certificate that a client has shown.
pub fn common_name(connection: &rustls::ServerConnection) -> Option<Vec<u8>> {
    let certificate = Certificate::from_der(connection.peer_certificates()?.first()?).ok()?;
    let name = certificate
        .tbs_certificate()
        .subject()
        .common_name()
        .ok()??;
    Some(name.value().as_bytes().into())
}

pub fn connector(config: &Config) -> Result<TlsConnector, TlsError> {
    let builder = ClientConfig::builder_with_provider(provider_for(config)?.into())
        .with_protocol_versions(&versions(config))?;
    let builder = builder
        .dangerous()
        .with_custom_certificate_verifier(Trust::load(config)?);
    let identities = [
        (&config.tls_client_cert_file, &config.tls_client_key_file),
        (&config.tls_cert_file, &config.tls_key_file),
    ];
    let client = match identities
        .into_iter()
        .find(|(certificate, _)| is_set(certificate))
    {
        Some((certificate, key)) => builder.with_client_cert_resolver(identity(certificate, key)?),
        None => builder.with_no_client_auth(),
    };
    Ok(Arc::new(client).into())
}

fn is_set(path: &Path) -> bool {
    !path.as_os_str().is_empty()
}

#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but builds in seconds"
)]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

fn provider_for(config: &Config) -> Result<CryptoProvider, TlsError> {
    Ok(CryptoProvider {
        cipher_suites: cipher_suites(config)?,
        ..Arc::unwrap_or_clone(provider())
    })
}

fn versions(config: &Config) -> Vec<&'static rustls::SupportedProtocolVersion> {
    let known = [
        (TlsVersions::V1_2, &rustls::version::TLS12),
        (TlsVersions::V1_3, &rustls::version::TLS13),
    ];
    let is_wanted = |flag| config.tls_protocols.is_empty() || config.tls_protocols.contains(flag);
    known
        .into_iter()
        .filter_map(|(flag, version)| is_wanted(flag).then_some(version))
        .collect()
}

fn bad_file(path: &Path, reason: impl ToString) -> TlsError {
    TlsError::File(path.into(), reason.to_string())
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let found = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .map_err(|error| bad_file(path, error))?;
    if found.is_empty() {
        Err(bad_file(path, "it has no PEM certificate"))
    } else {
        Ok(found)
    }
}

fn identity(certificate: &Path, key: &Path) -> Result<Arc<SingleCertAndKey>, TlsError> {
    if !is_set(certificate) || !is_set(key) {
        return Err(TlsError::Missing("tls-cert-file and tls-key-file"));
    }
    let secret = PrivateKeyDer::from_pem_file(key).map_err(|error| bad_file(key, error))?;
    let identity = CertifiedKey::new(
        certificates(certificate)?,
        provider().key_provider.load_private_key(secret)?,
    );
    match identity.keys_match() {
        Err(rustls::Error::InconsistentKeys(rustls::InconsistentKeys::KeyMismatch)) => {
            Err(bad_file(key, "it is not the certificate's key"))
        }
        _ => Ok(Arc::new(identity.into())),
    }
}

fn roots_of(authorities: &[CertificateDer]) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities.iter().cloned());
    roots
}

#[derive(Debug)]
struct Trust {
    /// A self-signed peer shows one of these itself, which OpenSSL accepts and rustls would not.
    authorities: Vec<CertificateDer<'static>>,
    subjects: Vec<DistinguishedName>,
    is_required: bool,
    provider: Arc<CryptoProvider>,
}

impl Trust {
    fn load(config: &Config) -> Result<Arc<Self>, TlsError> {
        let mut authorities = if is_set(&config.tls_ca_cert_file) {
            certificates(&config.tls_ca_cert_file)?
        } else {
            Vec::new()
        };
        if is_set(&config.tls_ca_cert_dir) {
            let files = std::fs::read_dir(&config.tls_ca_cert_dir)
                .map_err(|error| bad_file(&config.tls_ca_cert_dir, error))?;
            authorities.extend(
                files
                    .flatten()
                    .filter_map(|file| certificates(&file.path()).ok())
                    .flatten(),
            );
        }
        let subjects = roots_of(&authorities).subjects();
        if subjects.is_empty() {
            return Err(TlsError::Missing(
                "tls-ca-cert-file or tls-ca-cert-dir to check peers",
            ));
        }
        let is_required = config.tls_auth_clients == ClientCertificates::Required;
        Ok(Arc::new(Self {
            authorities,
            subjects,
            is_required,
            provider: provider(),
        }))
    }

    /// rustls takes an authority on trust for ever, where OpenSSL holds it to its dates.
    fn valid_at(&self, now: UnixTime) -> Vec<CertificateDer<'static>> {
        let is_valid = |authority: &&CertificateDer| {
            Certificate::from_der(authority).is_ok_and(|certificate| {
                let validity = certificate.tbs_certificate().validity();
                (validity.not_before.to_unix_duration().as_secs()
                    ..=validity.not_after.to_unix_duration().as_secs())
                    .contains(&now.as_secs())
            })
        };
        self.authorities.iter().filter(is_valid).cloned().collect()
    }
}

/// The part of a verifier that is the same in both directions.
macro_rules! signature_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            peer: &CertificateDer,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, rustls::Error> {
            verify_tls12_signature(
                message,
                peer,
                signed,
                &self.provider.signature_verification_algorithms,
            )
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            peer: &CertificateDer,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, rustls::Error> {
            verify_tls13_signature(
                message,
                peer,
                signed,
                &self.provider.signature_verification_algorithms,
            )
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.provider
                .signature_verification_algorithms
                .supported_schemes()
        }
    };
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        peer: &CertificateDer,
        chain: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let authorities = self.valid_at(now);
        if !authorities.contains(peer) {
            let peer = ParsedCertificate::try_from(peer)?;
            let algorithms = self.provider.signature_verification_algorithms.all;
            rustls::client::verify_server_cert_signed_by_trust_anchor(
                &peer,
                &roots_of(&authorities),
                chain,
                now,
                algorithms,
            )?;
        }
        Ok(ServerCertVerified::assertion())
    }

    signature_checks!();
}

impl ClientCertVerifier for Trust {
    fn client_auth_mandatory(&self) -> bool {
        self.is_required
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.subjects
    }

    fn verify_client_cert(
        &self,
        peer: &CertificateDer,
        chain: &[CertificateDer],
        now: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        let authorities = self.valid_at(now);
        if authorities.contains(peer) {
            return Ok(ClientCertVerified::assertion());
        }
        let verifier = WebPkiClientVerifier::builder_with_provider(
            roots_of(&authorities).into(),
            self.provider.clone(),
        )
        .build();
        verifier
            .map_err(|_| rustls::CertificateError::Expired)?
            .verify_client_cert(peer, chain, now)
    }

    signature_checks!();
}
