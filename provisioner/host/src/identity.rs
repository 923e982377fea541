//! Joining a server.

use std::{path::PathBuf, time::Duration};

use anser_host_protocol::{
    Digest, TLS_NAME,
    join::{self, Request, Token, Welcome},
};
use anyhow::{Context, Result, bail, ensure};
use aws_lc_rs::{digest, hmac};
use serde::{Deserialize, Serialize};
use tonic::transport::{Certificate, ServerTlsConfig};
use ureq::tls::{RootCerts, TlsConfig};

use crate::{settings::Settings, storage, tools};

const JOIN_TIMEOUT: Duration = Duration::from_secs(30);

/// All three are PEM.
#[derive(Serialize, Deserialize)]
struct Identity {
    key: String,
    certificate: String,
    gateway: String,
}

fn file(settings: &Settings) -> PathBuf {
    settings.data_dir.join("identity.json")
}

pub fn finished(hash: digest::Context) -> Digest {
    <[u8; 32]>::try_from(hash.finish().as_ref()).expect("a SHA-256 has 32 bytes").into()
}

pub fn join(token: &str, address: Option<String>, settings: &Settings) -> Result<()> {
    let token = Token::decode(token).context("that is not a whole token; `anser hosts add NAME` prints one")?;
    storage::make_folder(&settings.data_dir).with_context(|| format!("cannot make {}", settings.data_dir.display()))?;
    // Another server would take this one's guests for strays, and remove them.
    ensure!(
        !file(settings).exists(),
        "this host has joined already; to join anew, delete {}",
        file(settings).display()
    );

    let made = rcgen::generate_simple_self_signed([TLS_NAME.into()])?;
    let address =
        address.or_else(|| Some(settings.listen.ip()).filter(|ip| !ip.is_unspecified()).map(|ip| ip.to_string()));
    let (port, certificate) = (settings.listen.port(), made.cert.pem());
    let mut request = Request { host: token.host, address, port, certificate, signature: Vec::new() };
    let secret = hmac::Key::new(hmac::HMAC_SHA256, token.secret.as_bytes());
    request.signature = hmac::sign(&secret, request.signed_text().as_bytes()).as_ref().into();

    let Welcome { name, certificate: gateway } = send(&token.url, &request)?;
    let mut hash = digest::Context::new(&digest::SHA256);
    hash.update(gateway.as_bytes());
    ensure!(finished(hash) == token.gateway, "what answers at {} is not the server that made the token", token.url);
    let identity = Identity { key: made.signing_key.serialize_pem(), certificate: request.certificate, gateway };
    tools::save(&file(settings), &identity)?;
    println!("Joined as {}. Now run `anser-host serve`.", name.escape_debug());
    Ok(())
}

fn send(url: &str, request: &Request) -> Result<Welcome> {
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    let config = ureq::config::Config::builder().tls_config(tls).timeout_global(Some(JOIN_TIMEOUT));
    let client = config.proxy(None).http_status_as_error(false).build().new_agent();
    let sent = client.post(format!("{}{}", url.trim_end_matches('/'), join::PATH)).send_json(request);
    let mut reply = sent.with_context(|| format!("cannot reach {url}; is the server's public_url right?"))?;
    if !reply.status().is_success() {
        let problem = reply.body_mut().read_json::<serde_json::Value>().unwrap_or_default();
        bail!("the server refuses ({}): {}", reply.status(), problem["detail"].as_str().unwrap_or_default());
    }
    Ok(reply.body_mut().read_json()?)
}

pub fn tls(settings: &Settings) -> Result<ServerTlsConfig> {
    let identity = tools::load(&file(settings)).with_context(|| format!("cannot read {}", file(settings).display()))?;
    let Identity { key, certificate, gateway } = identity.context("run `anser-host join TOKEN` first")?;
    let own = tonic::transport::Identity::from_pem(certificate, key);
    Ok(ServerTlsConfig::new().identity(own).client_ca_root(Certificate::from_pem(gateway)))
}
