//! What hosts and runners know the gateway by. All of it follows from the keyring, so none is stored.

use anser_base::{Error, Keyring, Result};
use anser_host_protocol::TLS_NAME;
use aws_lc_rs::hmac;
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use tonic::transport::{Certificate, ClientTlsConfig, Identity};
use uuid::Uuid;

/// Hosts have pinned this along with the key, so it must never change.
const SUBJECT: &str = "Anser gateway";

pub struct Credentials {
    /// These two are PEM.
    pub certificate: String,
    key: String,
    secrets: hmac::Key,
}

impl Credentials {
    pub fn new(keyring: &Keyring) -> Result<Self> {
        let key = keyring.ed25519_identity("the gateway's key for hosts");
        let (key, mut fields) = (KeyPair::try_from(key).map_err(Error::internal)?, CertificateParams::default());
        fields.distinguished_name = DistinguishedName::new();
        fields.distinguished_name.push(DnType::CommonName, SUBJECT);
        Ok(Self {
            certificate: fields.self_signed(&key).map_err(Error::internal)?.pem(),
            key: key.serialize_pem(),
            secrets: hmac::Key::new(hmac::HMAC_SHA256, &keyring.identity("the secrets of hosts and runners")),
        })
    }

    /// For a host's token, or a runner's.
    pub fn secret_of(&self, id: Uuid) -> String {
        hex::encode(hmac::sign(&self.secrets, id.as_bytes()))
    }

    /// It trusts that one certificate, and no other.
    pub fn tls(&self, host_certificate: &str) -> ClientTlsConfig {
        let (own, theirs) = (Identity::from_pem(&self.certificate, &self.key), Certificate::from_pem(host_certificate));
        ClientTlsConfig::new().domain_name(TLS_NAME).identity(own).ca_certificate(theirs)
    }
}
