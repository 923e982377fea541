//! Jobs, workspaces, volumes, secrets and environments.

use std::io;

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use reqwest::{Body, Method, RequestBuilder};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{handshake::client::generate_key, protocol::Role},
};

use crate::{
    Client,
    transport::{Result, accepted, parse, send},
    types::*,
};

/// A body as it arrives. It ends with an error unless it is whole.
pub type Download = std::pin::Pin<Box<dyn Stream<Item = io::Result<Bytes>> + Send>>;
/// Its binary messages are the connection's bytes.
pub type Tunnel = WebSocketStream<reqwest::Upgraded>;

pub(crate) async fn download(request: RequestBuilder) -> Result<Download> {
    Ok(Box::pin(accepted(request).await?.bytes_stream().map_err(io::Error::other)))
}

impl WorkloadKind {
    fn route(self) -> &'static str {
        match self {
            Self::Job => "jobs",
            Self::Workspace => "workspaces",
            Self::Build => "environments",
            Self::Vm => "vms",
        }
    }
}

impl Client {
    pub async fn resources(&self) -> Result<Vec<Offer>> {
        self.get::<List<_>>(&["resources"]).await.map(|list| list.items)
    }

    /// `archive` is an uncompressed tar.
    pub async fn put_archive(
        &self,
        sha256: &str,
        archive: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
    ) -> Result<Archive> {
        parse(self.manage(Method::PUT, &["archives", sha256])?.body(Body::wrap_stream(archive))).await
    }

    pub async fn submit_job(&self, job: &NewJob) -> Result<Workload> {
        self.write(Method::POST, &["jobs"], job).await
    }

    /// Newest first.
    pub async fn jobs(&self, page: &PageQuery) -> Result<List<Workload>> {
        self.page(&["jobs"], page).await
    }

    pub async fn job(&self, name: &str) -> Result<Workload> {
        self.get(&["jobs", name]).await
    }

    pub async fn cancel_job(&self, name: &str) -> Result<Workload> {
        parse(self.manage(Method::POST, &["jobs", name, "cancel"])?).await
    }

    pub async fn delete_job(&self, name: &str) -> Result<()> {
        self.delete(&["jobs", name]).await
    }

    /// A tar archive.
    pub async fn job_output(&self, name: &str) -> Result<Download> {
        download(self.manage(Method::GET, &["jobs", name, "output"])?).await
    }

    pub async fn log(&self, kind: WorkloadKind, name: &str, query: &LogQuery) -> Result<Download> {
        download(self.manage(Method::GET, &[kind.route(), name, "logs"])?.query(query)).await
    }

    pub async fn create_workspace(&self, workspace: &NewWorkspace) -> Result<Workload> {
        self.write(Method::POST, &["workspaces"], workspace).await
    }

    pub async fn workspaces(&self) -> Result<Vec<Workload>> {
        self.all(&["workspaces"]).await
    }

    pub async fn workspace(&self, name: &str) -> Result<Workload> {
        self.get(&["workspaces", name]).await
    }

    pub async fn start_workspace(&self, name: &str) -> Result<Workload> {
        parse(self.manage(Method::POST, &["workspaces", name, "start"])?).await
    }

    pub async fn stop_workspace(&self, name: &str) -> Result<Workload> {
        parse(self.manage(Method::POST, &["workspaces", name, "stop"])?).await
    }

    pub async fn delete_workspace(&self, name: &str) -> Result<()> {
        self.delete(&["workspaces", name]).await
    }

    pub async fn create_ticket(&self, workspace: &str) -> Result<Ticket> {
        parse(self.manage(Method::POST, &["workspaces", workspace, "tickets"])?).await
    }

    /// To a workspace or a VM. `service` is `ssh` or `vnc`, or a VM's `console`.
    pub async fn tunnel(&self, kind: WorkloadKind, name: &str, service: &str) -> Result<Tunnel> {
        let request =
            self.manage(Method::GET, &[kind.route(), name, "tunnels", service])?.version(reqwest::Version::HTTP_11);
        let request = request.header("connection", "upgrade").header("upgrade", "websocket");
        let reply =
            accepted(request.header("sec-websocket-version", "13").header("sec-websocket-key", generate_key())).await?;
        Ok(WebSocketStream::from_raw_socket(reply.upgrade().await?, Role::Client, None).await)
    }

    pub async fn create_volume(&self, volume: &NewVolume) -> Result<Volume> {
        self.write(Method::POST, &["volumes"], volume).await
    }

    pub async fn volumes(&self) -> Result<Vec<Volume>> {
        self.all(&["volumes"]).await
    }

    pub async fn volume(&self, name: &str) -> Result<Volume> {
        self.get(&["volumes", name]).await
    }

    pub async fn delete_volume(&self, name: &str) -> Result<()> {
        self.delete(&["volumes", name]).await
    }

    pub async fn put_files(
        &self,
        volume: &str,
        query: &FilesQuery,
        archive: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
    ) -> Result<()> {
        send(self.manage(Method::PUT, &["volumes", volume, "files"])?.query(query).body(Body::wrap_stream(archive)))
            .await
            .map(drop)
    }

    /// A tar archive.
    pub async fn files(&self, volume: &str, query: &FilesQuery) -> Result<Download> {
        download(self.manage(Method::GET, &["volumes", volume, "files"])?.query(query)).await
    }

    pub async fn set_secret(&self, name: &str, secret: &NewSecret) -> Result<Secret> {
        self.write(Method::PUT, &["secrets", name], secret).await
    }

    pub async fn secrets(&self) -> Result<Vec<Secret>> {
        self.all(&["secrets"]).await
    }

    pub async fn delete_secret(&self, name: &str) -> Result<()> {
        self.delete(&["secrets", name]).await
    }

    pub async fn create_environment(&self, environment: &NewEnvironment) -> Result<Environment> {
        self.write(Method::POST, &["environments"], environment).await
    }

    pub async fn environments(&self) -> Result<Vec<Environment>> {
        self.all(&["environments"]).await
    }

    pub async fn environment(&self, name: &str) -> Result<Environment> {
        self.get(&["environments", name]).await
    }

    pub async fn delete_environment(&self, name: &str) -> Result<()> {
        self.delete(&["environments", name]).await
    }
}

/// For the operator.
impl Client {
    pub async fn active_workloads(&self) -> Result<Vec<Workload>> {
        self.all(&["operator", "workloads"]).await
    }

    pub async fn stop_workload(&self, id: &str) -> Result<Workload> {
        parse(self.manage(Method::POST, &["operator", "workloads", id, "stop"])?).await
    }

    pub async fn share_environment(&self, tenant: &str, name: &str) -> Result<Environment> {
        parse(self.manage(Method::PUT, &["operator", "tenants", tenant, "environments", name, "shared"])?).await
    }

    pub async fn unshare_environment(&self, tenant: &str, name: &str) -> Result<()> {
        self.delete(&["operator", "tenants", tenant, "environments", name, "shared"]).await
    }
}
