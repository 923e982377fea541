//! A workload's output: copied from its driver into a file, from which any number of readers follow it.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
};

use anser_base::{Name, Result, RunId, TenantId, WorkloadId};
use bytes::Bytes;
use futures_util::{Stream, stream};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt, AsyncSeekExt},
    sync::watch,
};

use crate::{Kind, Provisioner, entity::status, workloads};

pub(crate) const CHUNK_BYTES: usize = 64 << 10;
pub(crate) const CUT_SHORT: &str = "\nanser: the log is full, and the rest is not kept\n";

/// A sender tells that its log has grown, and is dropped when the workload ends.
pub(crate) type Followers = Mutex<HashMap<WorkloadId, watch::Sender<()>>>;

pub(crate) fn path(tenant: TenantId, id: WorkloadId) -> object_store::path::Path {
    workloads::prefix(tenant, id).join("log")
}

impl Provisioner {
    pub(crate) fn log_file(&self, tenant: TenantId, id: WorkloadId) -> PathBuf {
        self.blobs.local_folder(&path(tenant, id))
    }

    pub(crate) fn log_length(&self, tenant: TenantId, id: WorkloadId) -> u64 {
        self.log_file(tenant, id).metadata().map_or(0, |file| file.len())
    }

    /// It does not wait for anything, so a task that is cancelled leaves no write under way.
    pub(crate) fn append_to_log(&self, tenant: TenantId, id: WorkloadId, bytes: &[u8]) -> io::Result<()> {
        let open = || File::options().append(true).create(true).open(self.log_file(tenant, id));
        open().or_else(|_| fs::create_dir_all(self.folder_of(tenant, id)).and_then(|()| open()))?.write_all(bytes)?;
        self.followers.lock().get(&id).map(|followers| followers.send(()));
        Ok(())
    }

    /// Goes on from where the file ends.
    pub(crate) async fn copy_log(&self, row: &status::Model, run: RunId) -> Result<()> {
        if row.demand.node_count() > 1 {
            return self.follow_node_logs(row, run).await;
        }
        let (tenant, id, others) = (row.tenant_id, row.id, row.progress.other_log_bytes);
        let length = self.log_length(tenant, id);
        let Some(room @ 1..) = self.settings.log_bytes.checked_sub(length) else { return Ok(()) };
        let (mut log, mut chunk) = (
            self.drivers.of(row.isolation()).log(run, length.saturating_sub(others)).await?.take(room),
            vec![0; CHUNK_BYTES],
        );
        while let length @ 1.. = log.read(&mut chunk).await.map_err(crate::keeper_error)? {
            self.append_to_log(tenant, id, &chunk[..length])?;
        }
        if log.limit() == 0 {
            self.append_to_log(tenant, id, CUT_SHORT.as_bytes())?;
        }
        Ok(())
    }

    pub async fn log(
        &self,
        tenant: TenantId,
        kind: Kind,
        name: &Name,
        offset: u64,
        follow: bool,
    ) -> Result<impl Stream<Item = io::Result<Bytes>> + use<>> {
        let (id, permit) =
            (workloads::find(self.database.read(), tenant, kind, name).await?.id, self.stream_permit(tenant)?);
        let mut growth = None;
        if follow {
            // Before its state is read, so that its end cannot fall between.
            growth = Some(self.followers.lock().entry(id).or_default().subscribe());
            if !workloads::find(self.database.read(), tenant, kind, name).await?.state.is_active() {
                self.followers.lock().remove(&id);
            }
        }
        let path = self.blobs.fetch(&path(tenant, id)).await?;
        Ok(stream::try_unfold((path, offset, growth, permit), async |(path, offset, mut growth, permit)| {
            loop {
                let mut chunk = Vec::new();
                if let Ok(mut file) = tokio::fs::File::open(&path).await
                    && offset < file.metadata().await?.len()
                {
                    file.seek(io::SeekFrom::Start(offset)).await?;
                    chunk.reserve(CHUNK_BYTES);
                    let length = file.read_buf(&mut chunk).await? as u64;
                    return Ok(Some((chunk.into(), (path, offset + length, growth, permit))));
                }
                let Some(receiver) = &mut growth else { return Ok(None) };
                if receiver.changed().await.is_err() {
                    growth = None;
                }
            }
        }))
    }
}
