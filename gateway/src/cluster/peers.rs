//! Calls from one gateway to the leader. All gateways derive the same certificate from the keyring, and each end
//! accepts that one alone, so there is nothing to set up and nothing to renew.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use anser_base::{Error, Keyring};
use anser_serving::{Relay, Relayed};
use anyhow::Result;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use rcgen::{CertificateParams, KeyPair};
use reqwest::StatusCode;
use rustls::{
    ClientConfig, RootCertStore, ServerConfig, pki_types::PrivateKeyDer, server::WebPkiClientVerifier, version::TLS13,
};
use tokio::{net::TcpStream, sync::watch};
use tokio_rustls::{TlsConnector, client::TlsStream};

use super::{Leader, PATIENCE, RETRY_INTERVAL, lost, no_leader};
use crate::tls::provider;

pub const RELAY_PATH: &str = "/peer/infer";
pub const RELAY_HEADER: &str = "anser-relayed";
const NAME: &str = "gateway.anser.invalid";
/// Below the server's, so that it never closes a connection that is about to be used.
const IDLE_TIME: Duration = Duration::from_mins(1);

pub struct Peers {
    pub server: ServerConfig,
    client: Arc<ClientConfig>,
    leader: watch::Receiver<Leader>,
    own_address: SocketAddr,
    /// For the leader that was last called.
    pool: Mutex<Option<(SocketAddr, reqwest::Client)>>,
}

impl Peers {
    pub(super) fn new(keyring: &Keyring, leader: watch::Receiver<Leader>, own_address: SocketAddr) -> Result<Self> {
        let key = KeyPair::try_from(keyring.ed25519_identity("the key of gateways among themselves"))?;
        let certificate = CertificateParams::new([NAME.into()])?.self_signed(&key)?.der().clone();
        let (key, mut roots) = (PrivateKeyDer::Pkcs8(key.serialize_der().into()), RootCertStore::empty());
        roots.add(certificate.clone())?;
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.clone().into(), provider()).build()?;
        let server = ServerConfig::builder_with_provider(provider()).with_protocol_versions(&[&TLS13])?;
        let server =
            server.with_client_cert_verifier(verifier).with_single_cert(vec![certificate.clone()], key.clone_key())?;
        let client = ClientConfig::builder_with_provider(provider()).with_protocol_versions(&[&TLS13])?;
        let client = client.with_root_certificates(roots).with_client_auth_cert(vec![certificate], key)?;
        Ok(Self { server, client: client.into(), leader, own_address, pool: Mutex::default() })
    }

    pub async fn connect(&self, address: SocketAddr) -> io::Result<TlsStream<TcpStream>> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        TlsConnector::from(Arc::clone(&self.client)).connect(NAME.try_into().map_err(io::Error::other)?, socket).await
    }

    fn pool_for(&self, address: SocketAddr) -> reqwest::Result<reqwest::Client> {
        let mut pool = self.pool.lock();
        if let Some((_, client)) = pool.as_ref().filter(|(known, _)| *known == address) {
            return Ok(client.clone());
        }
        let client = reqwest::Client::builder().tls_backend_preconfigured(ClientConfig::clone(&self.client));
        let client = client.no_proxy().resolve(NAME, address).pool_idle_timeout(IDLE_TIME).build()?;
        Ok(pool.insert((address, client)).1.clone())
    }

    /// `None` if that gateway does not answer, or does not lead.
    async fn relay_to(&self, address: SocketAddr, call: &str, frame: Bytes) -> Option<anser_base::Result<Bytes>> {
        let request = self.pool_for(address).ok()?.post(format!("https://{NAME}:{}{RELAY_PATH}", address.port()));
        let reply = request.header(RELAY_HEADER, call).body(frame).send().await.ok()?;
        match (reply.status(), reply.bytes().await.ok()?) {
            (StatusCode::OK, frame) => Some(Ok(frame)),
            (StatusCode::MISDIRECTED_REQUEST, _) => None,
            (_, error) => Some(Err(serde_json::from_slice(&error).unwrap_or_else(Error::internal))),
        }
    }
}

impl Relay for Peers {
    /// It is safe to send a request twice, as only this gateway bills it.
    fn send(&self, call: Relayed, frame: Bytes) -> BoxFuture<'_, anser_base::Result<Bytes>> {
        Box::pin(async move {
            let (call, mut leader) = (serde_json::to_string(&call).map_err(Error::internal)?, self.leader.clone());
            let began = tokio::time::Instant::now();
            while began.elapsed() < PATIENCE {
                // A request may have been admitted just before this gateway took the lead.
                let address =
                    if let Leader::At(address) = *leader.borrow_and_update() { address } else { self.own_address };
                tokio::select! {
                    answer = self.relay_to(address, &call, frame.clone()) => if let Some(answer) = answer { return answer },
                    () = lost(leader.clone()), if address != self.own_address => {}
                }
                tokio::time::sleep(RETRY_INTERVAL).await;
            }
            Err(no_leader())
        })
    }
}
