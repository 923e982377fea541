//! Streaming a new version's files into storage.
//!
//! They go straight to their place, `models/TENANT_ID/VERSION_ID/`. The version exists once its row
//! is committed, and a folder without a row is removed.

use std::{path::PathBuf, sync::Arc};

use anser_base::{Blobs, Code, Error, ModelId, Name, Result, Scoped, Sha256, TenantId, VersionId};
use anser_provisioner::{Lineage, Piece};
use anser_tenants::{Limits, Member};
use bytes::Bytes;
use foldhash::HashMap;
use object_store::{buffered::BufWriter, path::Path};
use parking_lot::Mutex;
use sea_orm::{
    ActiveModelTrait, ColumnTrait, ConnectionTrait, IntoActiveModel, PaginatorTrait, QueryFilter, QuerySelect,
    sea_query::{Expr, ExprTrait},
};
use tokio::io::AsyncWriteExt;

use crate::{
    ModelFile, NewProgram, Serving, Version, engines,
    entity::{model, version},
    models::Files,
    revision::Source,
};

pub(crate) const ROOT: &str = "models";
const MAX_FILES: usize = 4096;
const MAX_PATH_BYTES: usize = 200;
/// Even an empty file or folder takes a block. Beyond a few names, each counts for one against the quota.
const FREE_NAMES: usize = 16;
const BLOCK_BYTES: u64 = 4096;
const REQUIREMENTS: &str = "requirements.txt";
const MAX_REQUIREMENTS_BYTES: u64 = 120 << 10;
const MAX_UPLOADS_AT_ONCE: usize = 16;
/// Above S3's least size of a part. With two parts being written, an upload holds about three.
const PART_BYTES: usize = 6 << 20;

/// What each tenant's unfinished uploads hold, so that together they cannot pass its quota.
#[derive(Default)]
pub(crate) struct InProgress(Mutex<HashMap<TenantId, Pending>>);

impl InProgress {
    pub fn has_any(&self, tenant: TenantId) -> bool {
        self.0.lock().get(&tenant).is_some_and(|pending| pending.uploads > 0)
    }
}

#[derive(Default)]
struct Pending {
    uploads: usize,
    bytes: u64,
}

/// A version being received. Dropped before [`Self::finish`], it leaves nothing behind.
pub struct Upload {
    serving: Arc<Serving>,
    by: Member,
    id: VersionId,
    files: Vec<ModelFile>,
    open: Option<(BufWriter, Sha256)>,
    size_bytes: u64,
    quota_bytes: u64,
    /// The files and folders in all the paths so far.
    names: usize,
    /// What the tenant's finished versions and its indexes took up when this began.
    stored_bytes: u64,
    lineage: Option<Lineage>,
    kept: bool,
}

impl Serving {
    /// `least_bytes` lets an upload that cannot fit be refused before it is sent.
    pub async fn begin_upload(self: &Arc<Self>, by: &Member, least_bytes: u64) -> Result<Upload> {
        self.check_model_size(least_bytes)?;
        let stored_bytes = check_quotas(self.database.read(), by.tenant(), by.limits(), least_bytes).await?;
        let mut pending = self.uploads.0.lock();
        let pending = pending.entry(by.tenant()).or_default();
        if pending.uploads >= MAX_UPLOADS_AT_ONCE {
            let error = Code::RateLimited.because(format!("a tenant can send {MAX_UPLOADS_AT_ONCE} uploads at once"));
            return Err(error.retry_after(std::time::Duration::from_secs(1)));
        }
        pending.uploads += 1;
        let (serving, by, id) = (Arc::clone(self), by.clone(), VersionId::generate());
        Ok(Upload {
            serving,
            by,
            id,
            files: Vec::new(),
            open: None,
            size_bytes: 0,
            quota_bytes: 0,
            names: 0,
            stored_bytes,
            lineage: None,
            kept: false,
        })
    }

    /// Makes what a job has written the next version of the model `name`.
    pub async fn keep_trained(
        self: &Arc<Self>,
        by: &Member,
        name: &Name,
        program: NewProgram,
        (lineage, mut pieces): (Lineage, tokio::sync::mpsc::Receiver<Result<Piece>>),
    ) -> Result<Version> {
        let mut upload = self.begin_upload(by, 0).await?;
        upload.lineage = Some(lineage);
        while let Some(piece) = pieces.recv().await.transpose()? {
            match piece {
                Piece::File(path) => upload.begin_file(&path).await?,
                Piece::Bytes(bytes) => upload.write(bytes).await?,
            }
        }
        upload.finish(name, program).await
    }

    fn check_model_size(&self, bytes: u64) -> Result<()> {
        match self.settings.model_bytes {
            limit if bytes > limit => {
                Err(Code::TooLarge.because(format!("the model is over the limit of {limit} bytes")))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn source(&self, version: &version::Model) -> Source {
        let folder = self.blobs.local_folder(&version_prefix(version.tenant_id, version.id));
        Source {
            folder,
            main_file: version.main_file.clone().into(),
            size_bytes: version.size_bytes.cast_unsigned(),
            execution: Default::default(),
            program: version.program.clone().map(Arc::new),
        }
    }

    /// Brings a version's files from the bucket to this machine, and returns their places.
    pub(crate) async fn fetch_files(&self, version: &version::Model) -> Result<Vec<PathBuf>> {
        let mut places = Vec::new();
        for file in &version.files.0 {
            places.push(self.blobs.fetch(&file_path(version.tenant_id, version.id, &file.path)?).await?);
        }
        Ok(places)
    }
}

impl Upload {
    /// Ends the file before, and begins one at `path` within the model's folder.
    pub async fn begin_file(&mut self, path: &str) -> Result<()> {
        self.end_file().await?;
        check_path(path, &self.files)?;
        let counted = self.names.max(FREE_NAMES);
        self.names += path.split('/').count();
        self.use_quota(self.names.saturating_sub(counted) as u64 * BLOCK_BYTES)?;
        let location = file_path(self.by.tenant(), self.id, path)?;
        let writer = BufWriter::with_capacity(self.serving.blobs.store(), location, PART_BYTES).with_max_concurrency(2);
        self.files.push(ModelFile { path: path.to_owned(), size_bytes: 0, sha256: String::new() });
        self.open = Some((writer, Sha256::default()));
        Ok(())
    }

    pub async fn write(&mut self, chunk: Bytes) -> Result<()> {
        let length = chunk.len() as u64;
        self.size_bytes += length;
        self.serving.check_model_size(self.size_bytes)?;
        self.use_quota(length)?;
        let (Some((writer, hash)), Some(file)) = (&mut self.open, self.files.last_mut()) else {
            return Err(Error::internal("an upload was written to before its first file"));
        };
        file.size_bytes += length;
        hash.update(&chunk);
        // Copied rather than kept, as a small chunk can pin a large buffer.
        Ok(writer.write_all(&chunk).await?)
    }

    fn use_quota(&mut self, bytes: u64) -> Result<()> {
        let mut pending = self.serving.uploads.0.lock();
        let pending = pending.entry(self.by.tenant()).or_default();
        (self.quota_bytes, pending.bytes) = (self.quota_bytes + bytes, pending.bytes + bytes);
        check_storage(self.by.limits(), self.stored_bytes + pending.bytes)
    }

    async fn end_file(&mut self) -> Result<()> {
        if let (Some((mut writer, hash)), Some(file)) = (self.open.take(), self.files.last_mut()) {
            writer.shutdown().await?;
            file.sha256 = hex::encode(hash.finish());
        }
        Ok(())
    }

    async fn requirements(&self) -> Result<Option<String>> {
        let Some(file) = self.files.iter().find(|it| it.path.eq_ignore_ascii_case(REQUIREMENTS)) else {
            return Ok(None);
        };
        let refusal = || {
            Code::InvalidRequest.because(format!("{REQUIREMENTS} must be text of up to {MAX_REQUIREMENTS_BYTES} bytes"))
        };
        if file.size_bytes > MAX_REQUIREMENTS_BYTES {
            return Err(refusal());
        }
        let bytes =
            tokio::fs::read(self.serving.blobs.local_folder(&file_path(self.by.tenant(), self.id, &file.path)?))
                .await?;
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        // So that the same list from another system finds the same environment.
        let lines = text.lines().map(str::trim_end).filter(|line| !line.is_empty()).flat_map(|line| [line, "\n"]);
        (!is_malformed && !text.contains('\0')).then(|| Some(lines.collect())).ok_or_else(refusal)
    }

    /// Makes the files the next version of the model `name`, which is created if it is new.
    pub async fn finish(mut self, name: &Name, program: NewProgram) -> Result<Version> {
        self.end_file().await?;
        if self.size_bytes == 0 && !program.is_server() {
            return Err(Code::InvalidRequest.because("the upload is empty"));
        }
        program.check_allowed(&self.by)?;
        let (engine, main_file) = engines::identify(&self.files, &program)?;
        let requirements = if engine.runs_code() { self.requirements().await? } else { None };
        let program = program.settle(engine, requirements)?;
        let (serving, tenant_id) = (Arc::clone(&self.serving), self.by.tenant());
        serving.blobs.publish(&version_prefix(tenant_id, self.id)).await?;
        let (transaction, created_at) = (serving.database.write_as_leader().await?, serving.clock.now());
        let limits = serving.tenants.lock_limits(&transaction, tenant_id).await?;
        check_quotas(&transaction, tenant_id, limits, self.quota_bytes).await?;

        let model =
            match model::Entity::of(tenant_id).filter(model::Column::Name.eq(name.clone())).one(&transaction).await? {
                Some(old) => model::Model { last_version: old.last_version + 1, ..old }
                    .into_active_model()
                    .reset_all()
                    .update(&transaction),
                None => {
                    let new = model::Model {
                        id: ModelId::generate(),
                        tenant_id,
                        name: name.clone(),
                        last_version: 1,
                        created_at,
                    };
                    new.into_active_model().insert(&transaction)
                }
            }
            .await?;
        let row = version::Model {
            id: self.id,
            tenant_id,
            model_id: model.id,
            number: model.last_version,
            main_file,
            program,
            files: Files(std::mem::take(&mut self.files)),
            size_bytes: self.size_bytes.cast_signed(),
            quota_bytes: self.quota_bytes.cast_signed(),
            signature: None,
            findings: None,
            lineage: self.lineage.take(),
            created_at,
        };
        let row = row.into_active_model().insert(&transaction).await?;
        let detail = format!("version {}, {} bytes", row.number, row.size_bytes);
        serving.tenants.audit(&transaction, self.by.actor(), "model.upload", name.as_str(), detail).await?;
        // A commit may hold even if its reply is lost. If it does not, the next start removes the files.
        self.kept = true;
        transaction.commit().await?;
        self.serving.meter_storage(tenant_id).await;
        Ok(Version::new(name, row))
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(pending) = self.serving.uploads.0.lock().get_mut(&self.by.tenant()) {
            (pending.uploads, pending.bytes) = (pending.uploads - 1, pending.bytes - self.quota_bytes);
        }
        if !self.kept {
            remove_files(&self.serving.blobs, self.by.tenant(), self.id);
        }
    }
}

pub(crate) fn tenant_prefix(tenant: TenantId) -> Path {
    format!("{ROOT}/{tenant}").into()
}

fn version_prefix(tenant: TenantId, version: VersionId) -> Path {
    format!("{}/{version}", tenant_prefix(tenant)).into()
}

fn file_path(tenant: TenantId, version: VersionId, path: &str) -> Result<Path> {
    Path::parse(format!("{}/{path}", version_prefix(tenant, version))).map_err(Error::internal)
}

/// In the background. If it fails, a later sweep tries again.
pub(crate) fn remove_files(blobs: &Blobs, tenant: TenantId, version: VersionId) {
    let (blobs, prefix) = (blobs.clone(), version_prefix(tenant, version));
    tokio::spawn(async move {
        blobs.remove_all(&prefix).await.inspect_err(|error| tracing::warn!("cannot remove {prefix}: {error}"))
    });
}

/// Checks that a version of `bytes` fits, and returns what the tenant stores already.
async fn check_quotas(database: &impl ConnectionTrait, tenant: TenantId, limits: Limits, bytes: u64) -> Result<u64> {
    if version::Entity::of(tenant).count(database).await? >= limits.model_versions.into() {
        return Err(Code::QuotaExceeded
            .because(format!("this tenant has its quota of {} model versions", limits.model_versions)));
    }
    let stored = stored_bytes(database, tenant).await?;
    check_storage(limits, stored.saturating_add(bytes)).map(|()| stored)
}

/// Models and indexes share one quota.
pub(crate) async fn stored_bytes(database: &impl ConnectionTrait, tenant: TenantId) -> Result<u64> {
    let sum = Expr::col(version::Column::QuotaBytes).sum().cast_as("bigint");
    let models: Option<Option<i64>> =
        version::Entity::of(tenant).select_only().expr(sum).into_tuple().one(database).await?;
    Ok(models.flatten().unwrap_or(0).cast_unsigned() + crate::indexes::stored_bytes(database, tenant).await?)
}

pub(crate) fn check_storage(limits: Limits, bytes: u64) -> Result<()> {
    match limits.storage_bytes {
        quota if bytes > quota => {
            Err(Code::QuotaExceeded.because(format!("this would pass the tenant's quota of {quota} stored bytes")))
        }
        _ => Ok(()),
    }
}

fn check_path(path: &str, earlier: &[ModelFile]) -> Result<()> {
    let refuse = |why: String| Err(Code::InvalidRequest.because(format!("the file path {path:.200?} {why}")));
    // The store keeps `#` for its own unfinished files.
    let odd = |c: char| c.is_control() || "\\#".contains(c);
    if path.split('/').any(|name| matches!(name, "" | "." | "..") || name.contains(odd)) {
        return refuse("must be relative, and free of '..', '\\', '#' and control characters".into());
    }
    if path.len() > MAX_PATH_BYTES {
        return refuse(format!("is over {MAX_PATH_BYTES} bytes"));
    }
    let within = |inner: &str, outer: &str| {
        inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    if let Some(other) = earlier.iter().find(|file| within(path, &file.path) || within(&file.path, path)) {
        return refuse(format!("clashes with {:?}", other.path));
    }
    if earlier.len() >= MAX_FILES {
        return refuse(format!("is one more than the {MAX_FILES} files that a model may have"));
    }
    Ok(())
}
