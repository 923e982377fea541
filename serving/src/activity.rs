//! What this gateway tells other gateways, and the operator's monitoring, of its endpoints' work.

use std::{
    sync::atomic::Ordering::{Relaxed, SeqCst},
    time::Instant,
};

use anser_base::{Name, TenantId, VersionId};
use serde::{Deserialize, Serialize};

use crate::{Metrics, Serving, State, host::WORKER_FAILURES};

/// What one version of one endpoint has done on one gateway since its last report.
#[derive(Debug, Serialize, Deserialize)]
pub struct Activity {
    tenant: TenantId,
    endpoint: Name,
    version: VersionId,
    metrics: Metrics,
}

/// This gateway's part, over all tenants.
#[derive(Debug, Default)]
pub struct Census {
    pub ready: u64,
    pub loading: u64,
    pub asleep: u64,
    pub failed: u64,
    pub replicas: u64,
    pub in_flight: u64,
    /// These two count from its start.
    pub totals: Metrics,
    pub worker_failures: u64,
}

impl Serving {
    /// Call it once a second, as the census's totals grow only here.
    pub fn take_activity(&self) -> Vec<Activity> {
        let (mut activity, mut totals) = (Vec::new(), self.totals.lock());
        for (&tenant, pool) in self.pools.read().iter() {
            for revision in pool.routes.read().values().flat_map(|it| it.routes()).map(|route| &route.revision) {
                let Some(metrics) = revision.take_unreported() else { continue };
                *totals = totals.plus(&metrics);
                activity.push(Activity {
                    tenant,
                    endpoint: revision.name.clone(),
                    version: revision.version_id,
                    metrics,
                });
            }
        }
        activity
    }

    pub fn count_activity_elsewhere(&self, activity: &[Activity]) {
        for Activity { tenant, endpoint, version, metrics } in activity {
            let more = Metrics { last_answer: (metrics.requests > 0).then(Instant::now), ..*metrics };
            // It may have been deleted or replaced since.
            let _ = self.with_routing(*tenant, endpoint.as_str(), |routing| {
                for route in routing.routes().filter(|route| route.revision.version_id == *version) {
                    let mut elsewhere = route.revision.elsewhere.lock();
                    *elsewhere = elsewhere.plus(&more);
                }
                Ok(())
            });
        }
    }

    pub fn census(&self) -> Census {
        let (totals, worker_failures) = (*self.totals.lock(), WORKER_FAILURES.load(Relaxed));
        let mut census = Census { totals, worker_failures, ..Census::default() };
        for pool in self.pools.read().values() {
            census.in_flight += pool.requests.load(SeqCst) as u64;
            for routing in pool.routes.read().values().filter(|routing| routing.stable.relay.is_none()) {
                *match routing.stable.revision.state() {
                    State::Ready => &mut census.ready,
                    State::Loading => &mut census.loading,
                    State::Asleep => &mut census.asleep,
                    State::Failed(_) => &mut census.failed,
                } += 1;
                let replicas = routing.routes().map(|route| route.revision.status.lock().ready_replicas);
                census.replicas += u64::from(replicas.sum::<u32>());
            }
        }
        census
    }
}
