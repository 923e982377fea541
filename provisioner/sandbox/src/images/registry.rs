//! The part of the OCI distribution protocol that pulls. The libraries for it bring HTTP clients of their own,
//! which could not be held to the outbound rule.

use std::{fs::File, io::Seek};

use anser_base::{Code, Error, Result, Sha256};
use anser_outbound::Outbound;
use anser_provisioner::{Image, Pace};
use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::{Response, StatusCode, Url};
use serde::{Deserialize, de::DeserializeOwned};
use tokio::io::AsyncWriteExt;

use super::layers::MAX_BYTES;

const MAX_DOCUMENT_BYTES: usize = 4 << 20;
const SLOWEST_BYTES_PER_SECOND: u32 = 256 << 10;
const MAX_LAYERS: usize = 256;
const MANIFESTS: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json, application/vnd.docker.distribution.manifest.list.v2+json";
const ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

/// An image's, or an index of one for each platform.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Manifest {
    manifests: Vec<Descriptor>,
    config: Descriptor,
    pub layers: Vec<Descriptor>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Descriptor {
    pub media_type: String,
    digest: String,
    size: u64,
    platform: serde_json::Value,
}

/// How an image wants to be run.
#[derive(Default, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// As `NAME=VALUE`.
    pub env: Option<Vec<String>>,
    pub entrypoint: Option<Vec<String>>,
    pub cmd: Option<Vec<String>>,
    pub working_dir: Option<String>,
}

pub struct Repository<'a> {
    outbound: &'a Outbound,
    /// Up to `manifests` and `blobs`.
    url: String,
    name: String,
    /// A tag or a digest.
    wanted: String,
    login: Option<String>,
    authorization: Option<String>,
    pace: Pace,
}

fn refusal(why: impl ToString) -> Error {
    Code::InvalidRequest.because(why.to_string())
}

fn digest_of(hash: [u8; 32]) -> String {
    format!("sha256:{}", hex::encode(hash))
}

impl<'a> Repository<'a> {
    pub fn new(outbound: &'a Outbound, Image { reference, login }: &Image) -> Self {
        let (reference, digest) =
            reference.split_once('@').map_or((&reference[..], None), |(rest, digest)| (rest, Some(digest)));
        let (path, tag) =
            reference.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((reference, "latest"));
        let is_host = |first: &str| first.contains(['.', ':']) || first == "localhost";
        let (host, name) = match path.split_once('/').filter(|(first, _)| is_host(first)).unwrap_or(("docker.io", path))
        {
            ("docker.io", name) => {
                ("registry-1.docker.io", if name.contains('/') { name.into() } else { format!("library/{name}") })
            }
            (host, name) => (host, name.to_owned()),
        };
        let scheme = if matches!(host.split(':').next(), Some("localhost" | "127.0.0.1")) { "http" } else { "https" };
        let login = login.as_ref().map(|login| format!("Basic {}", BASE64_STANDARD.encode(login.trim())));
        Self {
            outbound,
            url: format!("{scheme}://{host}/v2/{name}"),
            name,
            wanted: digest.unwrap_or(tag).into(),
            login,
            authorization: None,
            pace: Pace::new(SLOWEST_BYTES_PER_SECOND),
        }
    }

    /// With its digest, in hex.
    pub async fn manifest(&mut self) -> Result<(String, Manifest)> {
        let (mut digest, mut manifest): (_, Manifest) = self.document("manifests", &self.wanted.clone()).await?;
        if !manifest.manifests.is_empty() {
            let ours = manifest
                .manifests
                .iter()
                .find(|it| it.platform["os"] == "linux" && it.platform["architecture"] == ARCHITECTURE);
            let ours =
                ours.ok_or_else(|| refusal(format!("it is not made for Linux on {ARCHITECTURE}")))?.digest.clone();
            (digest, manifest) = self.document("manifests", &ours).await?;
        }
        let bytes = manifest.layers.iter().fold(0_u64, |sum, layer| sum.saturating_add(layer.size));
        if !(1..=MAX_LAYERS).contains(&manifest.layers.len()) || bytes > MAX_BYTES {
            return Err(refusal(format!("an image has from 1 to {MAX_LAYERS} layers, and up to 64 GiB")));
        }
        Ok((hex::encode(digest), manifest))
    }

    pub async fn config(&mut self, manifest: &Manifest) -> Result<Config> {
        let (_, mut all): (_, serde_json::Value) = self.document("blobs", &manifest.config.digest).await?;
        Ok(all.get_mut("config").and_then(|config| serde_json::from_value(config.take()).ok()).unwrap_or_default())
    }

    pub async fn download(&mut self, layer: &Descriptor, into: File) -> Result<File> {
        let (mut reply, mut file) = (self.get("blobs", &layer.digest).await?, tokio::fs::File::from(into));
        let (mut hash, mut left) = (Sha256::default(), layer.size);
        while let Some(chunk) = self.pace.wait_for(reply.chunk()).await?.map_err(|_| refusal("a download broke off"))? {
            self.pace.count(chunk.len());
            left = left
                .checked_sub(chunk.len() as u64)
                .ok_or_else(|| refusal("a layer is larger than its manifest says"))?;
            hash.update(&chunk);
            file.write_all(&chunk).await?;
        }
        if digest_of(hash.finish()) != layer.digest {
            return Err(refusal("a layer does not match its digest"));
        }
        file.flush().await?;
        let mut file = file.into_std().await;
        Ok(file.rewind().map(|()| file)?)
    }

    async fn document<T: DeserializeOwned>(&mut self, kind: &str, wanted: &str) -> Result<([u8; 32], T)> {
        let reply = self.get(kind, wanted).await?;
        let (hash, document) = self.pace.wait_for(read(reply)).await??;
        if wanted.contains(':') && digest_of(hash) != wanted {
            return Err(refusal("what the registry sent does not match its digest"));
        }
        Ok((hash, document))
    }

    async fn get(&mut self, kind: &str, wanted: &str) -> Result<Response> {
        let (outbound, url) = (self.outbound, format!("{}/{kind}/{wanted}", self.url));
        let mut reply = self.pace.wait_for(get(outbound, &url, self.authorization.as_deref())).await??;
        if reply.status() == StatusCode::UNAUTHORIZED {
            let challenge =
                reply.headers().get("www-authenticate").and_then(|it| it.to_str().ok()).unwrap_or_default().to_owned();
            self.authorization = self.answer(&challenge).await?;
            reply = self.pace.wait_for(get(outbound, &url, self.authorization.as_deref())).await??;
        }
        checked(reply)
    }

    /// A registry takes the password itself, or a token from a service that it names.
    async fn answer(&mut self, challenge: &str) -> Result<Option<String>> {
        let field = |name: &str| Some(challenge.split_once(&format!("{name}=\""))?.1.split_once('"')?.0);
        let Some(realm) = field("realm").filter(|_| challenge.to_ascii_lowercase().starts_with("bearer")) else {
            return Ok(self.login.clone());
        };
        let query =
            [("service", field("service").unwrap_or_default()), ("scope", &format!("repository:{}:pull", self.name))];
        let url =
            Url::parse_with_params(realm, query).map_err(|_| refusal("the registry names no valid token service"))?;
        let ask = async { read(checked(get(self.outbound, url.as_str(), self.login.as_deref()).await?)?).await };
        let (_, granted): (_, serde_json::Value) = self.pace.wait_for(ask).await??;
        Ok(granted["token"].as_str().or(granted["access_token"].as_str()).map(|token| format!("Bearer {token}")))
    }
}

async fn get(outbound: &Outbound, url: &str, authorization: Option<&str>) -> Result<Response> {
    let headers: Vec<_> =
        [("accept", MANIFESTS)].into_iter().chain(authorization.map(|value| ("authorization", value))).collect();
    outbound.get(url, &headers).await.map_err(|why| refusal(format!("as to its registry, {why}")))
}

fn checked(reply: Response) -> Result<Response> {
    match reply.status().as_u16() {
        200 => Ok(reply),
        401 | 403 => {
            Err(refusal("the registry refuses access; is the name right, and does image_secret hold USER:PASSWORD?"))
        }
        404 => Err(refusal("the registry has no such image")),
        status => Err(refusal(format!("the registry answered with the status {status}"))),
    }
}

async fn read<T: DeserializeOwned>(mut reply: Response) -> Result<([u8; 32], T)> {
    let mut bytes = Vec::new();
    while let Some(chunk) =
        reply.chunk().await.map_err(|_| refusal("a download broke off"))?.filter(|_| bytes.len() <= MAX_DOCUMENT_BYTES)
    {
        bytes.extend(chunk);
    }
    let document =
        serde_json::from_slice(&bytes).map_err(|_| refusal("what the registry sent is not valid, or is over 4 MiB"))?;
    Ok((Sha256::of(&[&bytes]), document))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_is_read_as_docker_reads_it() {
        let outbound = Outbound::new(Default::default());
        for (reference, url, wanted) in [
            ("python", "https://registry-1.docker.io/v2/library/python", "latest"),
            ("pytorch/pytorch:2.9", "https://registry-1.docker.io/v2/pytorch/pytorch", "2.9"),
            ("example.com:5000/a/b", "https://example.com:5000/v2/a/b", "latest"),
            ("localhost:5000/a:1@sha256:00", "http://localhost:5000/v2/a", "sha256:00"),
        ] {
            let repository = Repository::new(&outbound, &Image { reference: reference.into(), login: None });
            assert_eq!((&repository.url[..], &repository.wanted[..]), (url, wanted));
        }
    }
}
