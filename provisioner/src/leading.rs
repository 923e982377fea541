//! Taking the workloads over from the last leader, and letting go of them. A server alone takes over from itself.

use std::sync::atomic::Ordering::Relaxed;

use anser_base::{GatewayId, Result};
use object_store::ObjectStoreExt;

use crate::{Isolation, Provisioner, archives, logs, workloads};

impl Provisioner {
    /// Call it before [`Self::reconcile`], and before any worker asks for a place.
    pub async fn lead(&self, is_one_of_many: bool) -> Result<()> {
        for isolation in [Isolation::Container, Isolation::Vm] {
            self.drivers.of(isolation).lead().await?;
        }
        self.restore_holders().await?;
        self.processes.is_leading.store(true, Relaxed);
        self.discard_half_made_snapshots().await?;
        if is_one_of_many {
            // Other leaders may have added to these logs since. What the bucket lacks is copied from the drivers again.
            self.drop_copies().await?;
        }
        for row in self.active_rows().await? {
            // A failure is in the log, and costs no more than old output.
            let _ = self.blobs.fetch(&logs::path(row.tenant_id, row.id)).await;
        }
        Ok(())
    }

    /// Puts the logs of running workloads in the bucket, as a driver may keep only their ends.
    pub async fn publish_logs(&self) -> Result<()> {
        let Some(bucket) = self.blobs.bucket() else { return Ok(()) };
        for row in self.active_rows().await? {
            let (path, length) = (logs::path(row.tenant_id, row.id), self.log_length(row.tenant_id, row.id));
            if length > 0 && !bucket.head(&path).await.is_ok_and(|it| it.size >= length) {
                self.blobs.publish(&path).await?;
            }
        }
        Ok(())
    }

    /// For a gateway that does not lead, and so would not hear that one of these files has been deleted.
    pub async fn drop_copies(&self) -> Result<()> {
        self.blobs.evict(&workloads::ROOT.into()).await?;
        for file in self.blobs.local_files(&archives::ROOT.into())? {
            self.blobs.evict(&file).await?;
        }
        Ok(())
    }

    /// Call it once [`Self::reconcile`] has been dropped.
    pub fn step_down(&self) {
        self.processes.is_leading.store(false, Relaxed);
        self.followers.lock().clear();
        self.active_at.lock().clear();
        [Isolation::Container, Isolation::Vm].into_iter().for_each(|it| self.drivers.of(it).step_down());
    }

    /// Removes what is left of the model workers of gateways other than these.
    pub async fn remove_stray_workers(&self, gateways: &[GatewayId]) -> Result<()> {
        self.drivers.containers.remove_stray_workers(gateways).await
    }
}
