//! The operator's certificate, which is replaced without a restart.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use parking_lot::{Mutex, RwLock};
use rustls::{
    CertificateError::{ExpiredContext, NotValidYetContext},
    Error::InvalidCertificate,
    RootCertStore, ServerConfig,
    client::{verify_server_cert_signed_by_trust_anchor, verify_server_name},
    crypto::{CryptoProvider, aws_lc_rs},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::{ClientHello, ParsedCertificate, ResolvesServerCert},
    sign::CertifiedKey,
};

use crate::cli::read_text;

const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Debug)]
pub struct Certificates {
    chain_file: PathBuf,
    key_file: PathBuf,
    current: RwLock<Arc<CertifiedKey>>,
    /// What was wrong at the last look, so that it is logged once.
    fault: Mutex<Option<String>>,
}

impl Certificates {
    pub fn load(chain_file: &Path, key_file: &Path) -> Result<Arc<Self>> {
        let current = Arc::new(read(chain_file, key_file)?).into();
        Ok(Arc::new(Self {
            chain_file: chain_file.into(),
            key_file: key_file.into(),
            current,
            fault: Mutex::default(),
        }))
    }

    /// A pair that does not fit, as one does not between the writes of its two files, leaves the old one in use.
    pub fn reload(&self) {
        let fault = match read(&self.chain_file, &self.key_file) {
            Ok(new) if new.cert == self.current.read().cert => None,
            Ok(new) => {
                *self.current.write() = Arc::new(new);
                tracing::info!("the new certificate in {} is in use", self.chain_file.display());
                None
            }
            Err(error) => Some(format!("{error:#}")),
        };
        let mut known = self.fault.lock();
        if let Some(fault) = fault.as_ref().filter(|_| fault != *known) {
            tracing::warn!("the old certificate stays in use: {fault}");
        }
        *known = fault;
    }

    /// Whether its dates allow its use after that time. Who signed it is for clients to judge.
    pub fn is_valid_in(&self, time: Duration) -> bool {
        let then = UnixTime::since_unix_epoch(Duration::from_secs(UnixTime::now().as_secs()) + time);
        let verify = |leaf: &ParsedCertificate| {
            verify_server_cert_signed_by_trust_anchor(leaf, &RootCertStore::empty(), &[], then, &[])
        };
        !matches!(self.try_leaf(verify), Err(InvalidCertificate(ExpiredContext { .. } | NotValidYetContext { .. })))
    }

    pub fn covers(&self, host: &str) -> bool {
        let name = ServerName::try_from(host.trim_matches(['[', ']']));
        name.is_ok_and(|name| self.try_leaf(|leaf| verify_server_name(leaf, &name)).is_ok())
    }

    fn try_leaf(
        &self,
        check: impl FnOnce(&ParsedCertificate) -> Result<(), rustls::Error>,
    ) -> Result<(), rustls::Error> {
        check(&self.current.read().end_entity_cert()?.try_into()?)
    }

    pub fn config(self: &Arc<Self>) -> ServerConfig {
        let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        builder.expect("the provider has both versions").with_no_client_auth().with_cert_resolver(Arc::clone(self) as _)
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        Some(Arc::clone(&self.current.read()))
    }
}

pub fn provider() -> Arc<CryptoProvider> {
    aws_lc_rs::default_provider().into()
}

fn read(chain_file: &Path, key_file: &Path) -> Result<CertifiedKey> {
    let (chain, key) = (
        read_text(chain_file, MAX_FILE_BYTES).context("tls_cert")?,
        read_text(key_file, MAX_FILE_BYTES).context("tls_key")?,
    );
    let no_chain = || format!("tls_cert: {} holds no certificate in PEM", chain_file.display());
    let chain: Vec<_> =
        CertificateDer::pem_slice_iter(chain.as_bytes()).collect::<Result<_, _>>().with_context(no_chain)?;
    ensure!(!chain.is_empty(), no_chain());
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).ok();
    let key =
        key.with_context(|| format!("tls_key: {} holds no unencrypted private key in PEM", key_file.display()))?;
    CertifiedKey::from_der(chain, key, &provider())
        .with_context(|| format!("tls_key: {} is not the key of the first certificate in tls_cert", key_file.display()))
}
