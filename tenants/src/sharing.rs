//! What one of many gateways has to tell the others about tenants, and what it has heard.
//!
//! A tenant's revision also rises when its account or its endpoints change. So the one number that every gateway
//! polls says whose copies in memory are out of date.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use anser_base::{Result, TenantId, Unscoped};
use parking_lot::Mutex;
use sea_orm::{ColumnTrait, QueryFilter, sea_query::Expr};

use crate::{Tenants, directory::LiveTenant, entity::tenant};

const IDS_PER_STATEMENT: usize = 10_000;

#[derive(Default)]
pub(crate) struct Sharing {
    is_on: AtomicBool,
    unpublished: Mutex<BTreeSet<TenantId>>,
    /// So that a call which finds nothing to publish still waits for its own change to be.
    publishing: tokio::sync::Mutex<()>,
    changed: Mutex<BTreeSet<TenantId>>,
    /// Those with a rate limit that have had requests since the last report.
    busy: Mutex<Vec<Arc<LiveTenant>>>,
}

impl Sharing {
    pub fn note_changed(&self, tenants: impl Iterator<Item = TenantId>) {
        if self.is_on.load(Relaxed) {
            self.changed.lock().extend(tenants);
        }
    }

    pub fn note_admitted(&self, tenant: &Arc<LiveTenant>, count: u32) {
        if self.is_on.load(Relaxed) && tenant.unreported.fetch_add(count, Relaxed) == 0 {
            self.busy.lock().push(Arc::clone(tenant));
        }
    }
}

impl Tenants {
    /// Until this is called, nothing below has any effect.
    pub fn share_with_other_gateways(&self) {
        self.sharing.is_on.store(true, Relaxed);
    }

    /// Call it after the commit of a change to a tenant's account or endpoints.
    pub fn mark_changed(&self, tenant: TenantId) {
        if self.sharing.is_on.load(Relaxed) {
            self.sharing.unpublished.lock().insert(tenant);
        }
    }

    /// Raises the revisions of the tenants that have been marked.
    pub async fn publish_changes(&self) -> Result<()> {
        let _turn = self.sharing.publishing.lock().await;
        let ids = Vec::from_iter(std::mem::take(&mut *self.sharing.unpublished.lock()));
        let publish = async {
            let change = self.change().await?;
            for ids in ids.chunks(IDS_PER_STATEMENT) {
                let update = tenant::Entity::update_everywhere().filter(tenant::Column::Id.is_in(ids.iter().copied()));
                update.col_expr(tenant::Column::Revision, Expr::val(change.revision)).exec(&change.transaction).await?;
            }
            change.commit().await
        };
        if ids.is_empty() {
            return Ok(());
        }
        publish.await.inspect_err(|_| self.sharing.unpublished.lock().extend(&ids))
    }

    /// The tenants whose revisions have risen since the last call.
    pub fn take_changed(&self) -> BTreeSet<TenantId> {
        std::mem::take(&mut self.sharing.changed.lock())
    }

    /// How many requests of each tenant with a rate limit this gateway has admitted since the last call.
    pub fn take_admitted(&self) -> Vec<(TenantId, u32)> {
        let busy = std::mem::take(&mut *self.sharing.busy.lock());
        busy.iter().map(|tenant| (tenant.id, tenant.unreported.swap(0, Relaxed))).collect()
    }

    /// Counts another gateway's requests against the limits here.
    pub fn count_admitted_elsewhere(&self, admitted: &[(TenantId, u32)]) {
        let (entries, now) = (self.directory.entries.read(), self.clock.micros());
        for (tenant, count) in admitted.iter().filter_map(|&(id, count)| Some((entries.tenants.get(&id)?, count))) {
            if let Some(limit) = tenant.standing.read().limits.rate {
                tenant.inference.add(limit, count, now);
            }
        }
    }
}
