//! How a host and a gateway learn each other's certificates.
//!
//! The token tells the host which certificate is the gateway's. The host sends its own, signed with the token's
//! secret. That secret never travels, so joining is safe over plain HTTP.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::Digest;

pub const PATH: &str = "/api/v1/hosts/join";
const PREFIX: &str = "anser-join-";

#[derive(Serialize, Deserialize)]
pub struct Token {
    pub url: String,
    pub host: Uuid,
    pub secret: String,
    /// Of the gateway's certificate, as PEM.
    pub gateway: Digest,
}

impl Token {
    pub fn encode(&self) -> serde_json::Result<String> {
        Ok(format!("{PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(self)?)))
    }

    pub fn decode(text: &str) -> Option<Self> {
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(text.trim().strip_prefix(PREFIX)?).ok()?).ok()
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub host: Uuid,
    /// The host's name or address for the gateway to call. The default is where this request comes from.
    pub address: Option<String>,
    pub port: u16,
    pub certificate: String,
    /// HMAC-SHA256 of [`Self::signed_text`], keyed with the token's secret.
    pub signature: Vec<u8>,
}

impl Request {
    pub fn signed_text(&self) -> String {
        serde_json::json!([self.host, self.address, self.port, self.certificate]).to_string()
    }
}

#[derive(Serialize, Deserialize)]
pub struct Welcome {
    pub name: String,
    /// The gateway's.
    pub certificate: String,
}
