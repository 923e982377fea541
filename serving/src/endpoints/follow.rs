//! Making the endpoints in memory those in the database: at the start, after the leader has changed one, and when
//! the lead passes.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use anser_base::{Name, Result, Scoped, TenantId, Time, Unscoped, VersionId};
use futures_util::{StreamExt, stream};
use sea_orm::{ColumnTrait, QueryFilter, QuerySelect};
use tokio::sync::oneshot;

use super::{named_version, rollout::Rollout};
use crate::{
    Relay, Serving, State,
    entity::endpoint::{self, Column},
    pool::{Pool, Route},
    routing::Routing,
};

const TENANTS_AT_ONCE: usize = 4;
/// With more, it reads every tenant's rows.
const MAX_TENANTS_PER_QUERY: usize = 1000;

impl Serving {
    /// With a relay, endpoints that have resources or run code are left to the leader. It holds from the next [`Self::catch_up`].
    pub fn set_relay(&self, relay: Option<Arc<dyn Relay>>) {
        *self.relay.write() = relay;
        self.forget_indexes();
    }

    /// Notes which of these tenants, or of all, have endpoints that are not as the database has them.
    pub async fn compare(&self, tenants: Option<&BTreeSet<TenantId>>) -> Result<()> {
        let tenants = tenants.filter(|tenants| tenants.len() <= MAX_TENANTS_PER_QUERY);
        let mut rows = endpoint::Entity::everywhere().select_only();
        if let Some(tenants) = tenants {
            rows = rows.filter(Column::TenantId.is_in(tenants.iter().copied()));
        }
        let rows = rows.columns([Column::TenantId, Column::Name, Column::DeployedAt]).into_tuple();
        let stored: HashSet<(TenantId, Name, Time)> = rows.all(self.database.read()).await?.into_iter().collect();

        let (pools, mut served, mut behind) = (self.pools.read(), HashSet::new(), BTreeSet::new());
        for (&tenant, pool) in pools.iter().filter(|(id, _)| tenants.is_none_or(|tenants| tenants.contains(id))) {
            for (name, routing) in pool.routes.read().iter() {
                served.insert((tenant, name.clone(), routing.deployed_at));
                behind.extend((!routing.routes().all(|route| self.is_in_its_place(route))).then_some(tenant));
            }
        }
        behind.extend(stored.symmetric_difference(&served).map(|(tenant, ..)| *tenant));
        self.behind.lock().extend(behind);
        Ok(())
    }

    /// Brings those tenants up to date. One that fails stays noted, and one that is busy is left to whoever has it.
    pub async fn catch_up(&self) {
        let behind = self.behind.lock().clone();
        let follow = async |tenant| {
            let pool = self.pool(tenant);
            if let Ok(_changing) = pool.changing.try_lock() {
                // A failure is in the log.
                let _ = self.follow_tenant(&pool, tenant).await;
            }
        };
        stream::iter(behind).for_each_concurrent(TENANTS_AT_ONCE, follow).await;
    }

    /// Returns once this gateway serves what the database has for one tenant.
    pub async fn catch_up_with(&self, tenant: TenantId) -> Result<()> {
        let pool = self.pool(tenant);
        let _changing = pool.changing.lock().await;
        self.follow_tenant(&pool, tenant).await
    }

    /// The caller holds [`Pool::changing`].
    pub(super) async fn follow_tenant(&self, pool: &Arc<Pool>, tenant: TenantId) -> Result<()> {
        self.behind.lock().remove(&tenant);
        let follow = async {
            let (rows, mut outcome) = (endpoint::Entity::of(tenant).all(self.database.read()).await?, Ok(()));
            let names: HashSet<_> = rows.iter().map(|row| &row.name).collect();
            pool.routes.write().retain(|name, _| names.contains(name));
            for row in &rows {
                outcome = self.follow_row(pool, row).await.and(outcome);
            }
            if self.relay.read().is_some() {
                self.evict_unserved(tenant, self.clock.now()).await?;
            }
            outcome
        };
        follow.await.inspect_err(|_| _ = self.behind.lock().insert(tenant))
    }

    async fn follow_row(&self, pool: &Arc<Pool>, row: &endpoint::Model) -> Result<()> {
        let is_current =
            |old: &Routing| old.deployed_at == row.deployed_at && old.routes().all(|it| self.is_in_its_place(it));
        let old: Vec<_> = match pool.routes.read().get(&row.name) {
            Some(routing) if is_current(routing) => return Ok(()),
            routing => routing.into_iter().flat_map(Routing::routes).cloned().collect(),
        };
        let Rollout { stable, candidate, .. } = Rollout::of(row);
        let candidate = match candidate {
            Some((id, traffic)) => Some((self.route_to(pool, row, id, &old).await?, traffic)),
            None => None,
        };
        let routing = Routing::new(self.route_to(pool, row, stable, &old).await?, candidate, row.deployed_at);
        pool.switch(row.name.clone(), routing, self.clock.now());
        Ok(())
    }

    /// One of the `old` routes if it will do. While those can serve, a new one is returned only once it has loaded.
    async fn route_to(
        &self,
        pool: &Arc<Pool>,
        row: &endpoint::Model,
        id: VersionId,
        old: &[Arc<Route>],
    ) -> Result<Arc<Route>> {
        let (model, version) = named_version(self.database.read(), row.tenant_id, id).await?;
        let launcher = self.launcher_for(pool, row, &version);
        let tuning = self.stored_tuning(row, id, &launcher.hardware()).await?;
        let will_do = |route: &&Arc<Route>| {
            let it = &route.revision;
            (it.endpoint, it.version_id, &it.options, &it.tuning) == (row.id, id, &row.options, &tuning)
                && self.is_in_its_place(route)
        };
        if let Some(route) = old.iter().find(will_do) {
            return Ok(Arc::clone(route));
        }
        let revision = self.new_revision(row, &launcher, model, &version, tuning)?;
        if let Some(relay) = self.relay.read().clone().filter(|_| revision.has_own_workers()) {
            return Ok(pool.add_relayed(revision, launcher, relay));
        }
        self.fetch_files(&version).await?;
        // If this fails, it is in the log, and the endpoint shows that it cannot load.
        let _ = self.fetch_engines_for(&revision.source).await;
        let home = self.home(pool, &launcher);
        if !old.iter().any(|route| route.relay.is_none() && route.revision.state() == State::Ready) {
            return Ok(pool.add(revision, home, None));
        }
        let (on_loaded, loaded) = oneshot::channel();
        let route = pool.add(revision, home, Some(on_loaded));
        // If it fails, it shows why, and is tried again as after a restart.
        let _ = loaded.await;
        Ok(route)
    }

    /// Whether it is relayed if it should be, and not otherwise.
    fn is_in_its_place(&self, route: &Route) -> bool {
        route.relay.is_some() == (self.relay.read().is_some() && route.revision.has_own_workers())
    }
}
