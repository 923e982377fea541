//! One method for each operation. Lists of resources come whole, and logs a page at a time.

use std::{path::PathBuf, sync::Arc};

use bytes::Bytes;
use futures_util::{TryFutureExt, TryStreamExt};
use reqwest::{
    Body, Method,
    multipart::{Form, Part},
};
use tokio_util::io::ReaderStream;

use crate::{
    Client, Download, Error,
    transport::{Result, parse, send},
    types::*,
    workload_calls::download,
};

const UPLOAD_CHUNK_BYTES: usize = 256 << 10;

/// One of a model's files.
#[derive(Debug, Clone)]
pub struct LocalFile {
    /// Its path within the model, with `/` between folders.
    pub name: String,
    /// Where it is on this machine.
    pub path: PathBuf,
}

/// Models and endpoints.
impl Client {
    /// Streams `files` as the next version of `model`. `progress` gets the size of each piece that is sent.
    pub async fn upload(
        &self,
        model: &str,
        files: &[LocalFile],
        progress: impl Fn(u64) + Send + Sync + 'static,
    ) -> Result<ModelVersion> {
        self.upload_program(model, files, None, progress).await
    }

    /// The same, saying how its code is run. A server needs no files.
    pub async fn upload_program(
        &self,
        model: &str,
        files: &[LocalFile],
        program: Option<&Program>,
        progress: impl Fn(u64) + Send + Sync + 'static,
    ) -> Result<ModelVersion> {
        let (mut form, progress) = (Form::new().percent_encode_noop(), Arc::new(progress));
        if let Some(program) = program {
            form = form.text("program", serde_json::to_string(program)?);
        }
        for LocalFile { name, path } in files {
            let size = tokio::fs::File::open(path).and_then(async |file| file.metadata().await).await;
            let size = size.map_err(|error| Error::File(path.clone(), error))?.len();
            // Opened again when its turn comes, as a model may have more files than a process can hold open.
            let chunks = tokio::fs::File::open(path.clone())
                .map_ok(|file| ReaderStream::with_capacity(file, UPLOAD_CHUNK_BYTES));
            let progress = Arc::clone(&progress);
            let chunks = chunks.try_flatten_stream().inspect_ok(move |chunk| progress(chunk.len() as u64));
            form =
                form.part("files", Part::stream_with_length(Body::wrap_stream(chunks), size).file_name(name.clone()));
        }
        parse(self.manage(Method::POST, &["models", model, "versions"])?.multipart(form)).await
    }

    pub async fn models(&self) -> Result<Vec<Model>> {
        self.all(&["models"]).await
    }

    pub async fn model(&self, name: &str) -> Result<Model> {
        self.get(&["models", name]).await
    }

    pub async fn delete_model(&self, name: &str) -> Result<()> {
        self.delete(&["models", name]).await
    }

    pub async fn versions(&self, model: &str) -> Result<Vec<ModelVersion>> {
        self.all(&["models", model, "versions"]).await
    }

    pub async fn version(&self, model: &str, version: u32) -> Result<ModelVersion> {
        self.get(&["models", model, "versions", &version.to_string()]).await
    }

    pub async fn delete_version(&self, model: &str, version: u32) -> Result<()> {
        self.delete(&["models", model, "versions", &version.to_string()]).await
    }

    /// Creates or changes an endpoint, and returns once it serves.
    pub async fn deploy(&self, endpoint: &str, deployment: &Deployment) -> Result<Endpoint> {
        self.write(Method::PUT, &["endpoints", endpoint], deployment).await
    }

    /// Gives the candidate all the traffic.
    pub async fn promote(&self, endpoint: &str) -> Result<Endpoint> {
        parse(self.manage(Method::POST, &["endpoints", endpoint, "promote"])?).await
    }

    /// Drops the candidate, or if there is none returns to the previous version.
    pub async fn roll_back(&self, endpoint: &str) -> Result<Endpoint> {
        parse(self.manage(Method::POST, &["endpoints", endpoint, "rollback"])?).await
    }

    /// Finds the fastest way to run the stable version, and uses it. This can take minutes.
    pub async fn tune(&self, endpoint: &str, request: &TuningRequest) -> Result<Tuning> {
        self.write(Method::PUT, &["endpoints", endpoint, "tuning"], request).await
    }

    pub async fn tuning(&self, endpoint: &str) -> Result<Tuning> {
        self.get(&["endpoints", endpoint, "tuning"]).await
    }

    pub async fn delete_tuning(&self, endpoint: &str) -> Result<()> {
        self.delete(&["endpoints", endpoint, "tuning"]).await
    }

    pub async fn metric_series(&self, endpoint: &str) -> Result<MetricSeries> {
        self.get(&["endpoints", endpoint, "metrics"]).await
    }

    /// What the replicas of an endpoint that runs code have printed lately.
    pub async fn endpoint_log(&self, endpoint: &str, query: &LogQuery) -> Result<Download> {
        download(self.manage(Method::GET, &["endpoints", endpoint, "logs"])?.query(query)).await
    }

    /// Queues a job that sends each row of a file to the endpoint.
    pub async fn run_batch(&self, endpoint: &str, batch: &Batch) -> Result<Workload> {
        self.write(Method::POST, &["endpoints", endpoint, "batches"], batch).await
    }

    pub async fn endpoints(&self) -> Result<Vec<Endpoint>> {
        self.all(&["endpoints"]).await
    }

    pub async fn endpoint(&self, name: &str) -> Result<Endpoint> {
        self.get(&["endpoints", name]).await
    }

    pub async fn delete_endpoint(&self, name: &str) -> Result<()> {
        self.delete(&["endpoints", name]).await
    }
}

/// The Open Inference Protocol.
impl Client {
    /// Unlike [`Self::endpoint`], this needs only the right to call the endpoint.
    pub async fn signature(&self, endpoint: &str) -> Result<Signature> {
        parse(self.request(Method::GET, "v2/models", &[endpoint])?).await
    }

    /// Sends a JSON request and returns the JSON answer. Both are text, as they may hold bare `NaN`.
    pub async fn infer(&self, endpoint: &str, request: impl Into<Bytes>) -> Result<Bytes> {
        send(self.request(Method::POST, "v2/models", &[endpoint, "infer"])?.body(request.into())).await
    }
}

/// A tenant's keys.
impl Client {
    pub async fn whoami(&self) -> Result<Identity> {
        self.get(&["whoami"]).await
    }

    pub async fn create_token(&self, token: &NewToken) -> Result<Token> {
        self.write(Method::POST, &["tokens"], token).await
    }

    pub async fn create_key(&self, key: &NewKey) -> Result<CreatedKey> {
        self.write(Method::POST, &["keys"], key).await
    }

    pub async fn keys(&self) -> Result<Vec<Key>> {
        self.all(&["keys"]).await
    }

    pub async fn revoke_key(&self, name: &str) -> Result<()> {
        self.delete(&["keys", name]).await
    }

    /// All that the tenant has, as a zip archive.
    pub async fn export(&self, query: &ExportQuery) -> Result<Download> {
        download(self.manage(Method::GET, &["export"])?.query(query)).await
    }

    pub async fn audit_log(&self, page: &PageQuery) -> Result<List<AuditEvent>> {
        self.page(&["audit"], page).await
    }
}

/// These need an operator key.
impl Client {
    pub async fn create_tenant(&self, tenant: &NewTenant) -> Result<CreatedTenant> {
        self.write(Method::POST, &["operator", "tenants"], tenant).await
    }

    pub async fn tenants(&self) -> Result<Vec<Tenant>> {
        self.all(&["operator", "tenants"]).await
    }

    pub async fn tenant(&self, name: &str) -> Result<Tenant> {
        self.get(&["operator", "tenants", name]).await
    }

    pub async fn update_tenant(&self, name: &str, update: &TenantUpdate) -> Result<Tenant> {
        self.write(Method::PATCH, &["operator", "tenants", name], update).await
    }

    /// It must be suspended. Its financial records are kept.
    pub async fn delete_tenant(&self, name: &str) -> Result<()> {
        self.delete(&["operator", "tenants", name]).await
    }

    /// A zip archive.
    pub async fn export_tenant(&self, name: &str, query: &ExportQuery) -> Result<Download> {
        download(self.manage(Method::GET, &["operator", "tenants", name, "export"])?.query(query)).await
    }

    pub async fn gateways(&self) -> Result<Vec<Gateway>> {
        self.all(&["operator", "gateways"]).await
    }

    pub async fn rotate_keyring(&self, rotation: &NewKeyringRotation) -> Result<KeyringRotation> {
        self.write(Method::POST, &["operator", "keyring", "rotate"], rotation).await
    }

    pub async fn create_tenant_key(&self, tenant: &str, key: &NewKey) -> Result<CreatedKey> {
        self.write(Method::POST, &["operator", "tenants", tenant, "keys"], key).await
    }

    pub async fn operator_keys(&self) -> Result<Vec<OperatorKey>> {
        self.all(&["operator", "keys"]).await
    }

    pub async fn rotate_operator_key(&self, rotation: &KeyRotation) -> Result<CreatedOperatorKey> {
        self.write(Method::POST, &["operator", "keys"], rotation).await
    }

    pub async fn whole_audit_log(&self, page: &PageQuery) -> Result<List<AuditEvent>> {
        self.page(&["operator", "audit"], page).await
    }
}
