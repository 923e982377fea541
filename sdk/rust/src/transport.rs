use std::{io, path::PathBuf, time::Duration};

use bytes::Bytes;
use reqwest::{Method, RequestBuilder, Url};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::types::{List, PageQuery, Problem};

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The server refused. There is no `code` if a proxy did.
    #[error("{message} (HTTP {status})")]
    Refused { status: u16, code: Option<String>, message: String },
    #[error("'{0}' is not a server's address, such as http://127.0.0.1:8080")]
    Address(String),
    #[error("'{0}' is not a name")]
    Name(String),
    #[error("no answer from the server")]
    Transport(#[from] reqwest::Error),
    #[error("the reply is not what an Anser server sends")]
    Reply(#[from] serde_json::Error),
    #[error("cannot read {}", .0.display())]
    File(PathBuf, #[source] io::Error),
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Cheap to clone. Clones share their connections.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    base: Url,
    key: String,
    tenant: Option<String>,
}

impl Client {
    /// `key` is an API key, a token, a sign-in or an operator key. An address with no scheme is taken as `http`.
    pub fn new(url: &str, key: &str) -> Result<Self> {
        let base = if url.contains("://") { url.parse() } else { format!("http://{url}").parse::<Url>() };
        let base = base
            .ok()
            .filter(|base| matches!(base.scheme(), "http" | "https"))
            .ok_or_else(|| Error::Address(url.into()))?;
        let mut http = reqwest::Client::builder().connect_timeout(Duration::from_secs(10));
        // A proxy's loopback is not ours, and it has no business seeing the key.
        if matches!(base.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            http = http.no_proxy();
        }
        // Reading the system's certificates is slow, and fails on a machine that has none.
        if base.scheme() == "http" {
            http = http.tls_certs_only([]);
        }
        Ok(Self { http: http.build()?, base, key: key.trim().to_owned(), tenant: None })
    }

    /// Names the tenant that a signed-in user acts for. A key names its own.
    pub fn for_tenant(self, tenant: Option<&str>) -> Self {
        Self { tenant: tenant.map(|name| name.trim().into()), ..self }
    }

    /// The server's address, with no slash at the end.
    pub fn url(&self) -> &str {
        self.base.as_str().trim_end_matches('/')
    }

    /// Each of `segments` is escaped, so that a name can never reach another route.
    pub(crate) fn request(&self, method: Method, prefix: &str, segments: &[&str]) -> Result<RequestBuilder> {
        if let Some(&segment) = segments.iter().find(|segment| matches!(**segment, "" | "." | "..")) {
            return Err(Error::Name(segment.into()));
        }
        let mut url = self.base.clone();
        let address = |()| Error::Address(self.url().into());
        url.path_segments_mut().map_err(address)?.pop_if_empty().extend(prefix.split('/')).extend(segments);
        let request = self.http.request(method, url).bearer_auth(&self.key);
        Ok(self.tenant.iter().fold(request, |request, tenant| request.header("anser-tenant", tenant)))
    }

    pub(crate) fn manage(&self, method: Method, path: &[&str]) -> Result<RequestBuilder> {
        self.request(method, "api/v1", path)
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        parse(self.manage(Method::GET, path)?).await
    }

    pub(crate) async fn write<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &[&str],
        body: &impl Serialize,
    ) -> Result<T> {
        parse(self.manage(method, path)?.json(body)).await
    }

    pub(crate) async fn delete(&self, path: &[&str]) -> Result<()> {
        send(self.manage(Method::DELETE, path)?).await.map(drop)
    }

    pub(crate) async fn page<T: DeserializeOwned>(&self, path: &[&str], query: &PageQuery) -> Result<List<T>> {
        parse(self.manage(Method::GET, path)?.query(query)).await
    }

    pub(crate) async fn all<T: DeserializeOwned>(&self, path: &[&str]) -> Result<Vec<T>> {
        self.all_from(|| self.manage(Method::GET, path)).await
    }

    pub(crate) async fn all_from<T: DeserializeOwned>(
        &self,
        request: impl Fn() -> Result<RequestBuilder>,
    ) -> Result<Vec<T>> {
        let (mut items, mut query) = (Vec::new(), PageQuery { cursor: None, limit: Some(1000) });
        loop {
            let page: List<T> = parse(request()?.query(&query)).await?;
            items.extend(page.items);
            query.cursor = page.next;
            if query.cursor.is_none() {
                return Ok(items);
            }
        }
    }
}

pub(crate) async fn parse<T: DeserializeOwned>(request: RequestBuilder) -> Result<T> {
    Ok(serde_json::from_slice(&send(request).await?)?)
}

pub(crate) async fn send(request: RequestBuilder) -> Result<Bytes> {
    Ok(accepted(request).await?.bytes().await?)
}

/// The reply, with its body unread, unless it is a refusal.
pub(crate) async fn accepted(request: RequestBuilder) -> Result<reqwest::Response> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Refusal {
        Management(Problem),
        Inference { error: String },
    }

    let response = request.send().await?;
    if response.status().is_success() || response.status().is_informational() {
        return Ok(response);
    }
    let (status, body) = (response.status(), response.bytes().await?);
    let (code, message) = match serde_json::from_slice(&body) {
        Ok(Refusal::Management(problem)) => (Some(problem.code), problem.detail),
        Ok(Refusal::Inference { error }) => (None, error),
        Err(_) => (None, status.canonical_reason().unwrap_or("refused").to_owned()),
    };
    Err(Error::Refused { status: status.as_u16(), code, message })
}
