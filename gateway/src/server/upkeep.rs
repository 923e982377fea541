//! What a server does unasked: on every gateway, and on the leader alone.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anser_base::{Clock, Error, Result};
use anser_billing::{Lane, OUTBOX_INTERVAL, REVIEW_INTERVAL, SETTLE_INTERVAL};
use anser_provisioner::State;
use anser_serving::SAMPLE_INTERVAL;
use anser_tenants::REFRESH_INTERVAL;
use parking_lot::Mutex;
use tokio::{
    task::{JoinSet, spawn_local},
    time::MissedTickBehavior,
};

use super::App;
use crate::{cluster, inference::batches, settings::Retention};

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_hours(1);
const CLOSE_INTERVAL: Duration = Duration::from_mins(5);
/// PostgreSQL is taken to be down if a poll takes longer.
const SLOWEST_POLL: Duration = Duration::from_secs(3);

/// What the upkeep last found.
pub struct Health {
    pub database: AtomicBool,
    pub bucket: AtomicBool,
    pub workloads: Mutex<Vec<(State, u64)>>,
}

impl Default for Health {
    fn default() -> Self {
        Self { database: true.into(), bucket: true.into(), workloads: State::ACTIVE.map(|it| (it, 0)).to_vec().into() }
    }
}

/// Each chore is a task of its own, and ends with the set.
struct Chores<'a>(&'a Arc<App>, JoinSet<()>);

impl Chores<'_> {
    fn every(&mut self, period: Duration, chore: impl AsyncFn(&Arc<App>) -> Result<()> + 'static) {
        let app = Arc::clone(self.0);
        self.1.spawn_local(async move { every(period, &app, chore).await });
    }
}

pub fn start(app: &Arc<App>) -> JoinSet<()> {
    let mut chores = Chores(app, JoinSet::new());
    chores.1.spawn_local(cluster::election::take_part(Arc::clone(app)));
    chores.1.spawn_local(cluster::exchange(Arc::clone(app)));
    chores.every(REFRESH_INTERVAL, async |app| poll(app).await);
    chores.every(SETTLE_INTERVAL, async |app| app.billing.settle().await);
    chores.every(SAMPLE_INTERVAL, async |app| {
        app.serving.bill_time();
        app.serving.sample();
        app.serving.autoscale();
        app.certificates.iter().for_each(|certificates| certificates.reload());
        Ok(())
    });
    if app.cluster.peers().is_some() {
        // For what no revision tells of: the leader's review, other gateways' usage, and a change whose maker died.
        chores.every(REVIEW_INTERVAL, async |app| {
            if !app.cluster.is_leading() {
                app.serving.compare(None).await?;
                if app.cluster.is_following() {
                    app.provisioner.drop_copies().await?;
                }
                app.billing.follow_accounts(&app.billing.all_tenants().await?).await?;
            }
            Ok(())
        });
    }
    if app.blobs.bucket().is_some() {
        chores.every(HOUR, async |app| app.serving.trim_cache().await);
        chores.every(10 * SECOND, async |app| {
            let answer = app.blobs.check().await.map_err(Error::from);
            app.health.bucket.store(answer.is_ok(), Relaxed);
            answer
        });
    }
    chores.1
}

/// Never returns. Dropping it leaves the workloads running.
pub async fn lead(app: &Arc<App>) {
    let mut chores = Chores(app, JoinSet::new());
    chores.1.spawn_local(Arc::clone(&app.provisioner).reconcile());
    chores.1.spawn_local(Arc::clone(&app.provisioner).conduct_sweeps());
    chores.1.spawn_local(batches::attend(Arc::clone(app)));
    chores.every(REVIEW_INTERVAL, async |app| app.billing.review().await);
    chores.every(CLOSE_INTERVAL, async |app| app.billing.close_months().await.map(drop));
    chores.every(OUTBOX_INTERVAL, async |app| app.billing.work_off(Lane::Payments).await.map(drop));
    chores.every(OUTBOX_INTERVAL, async |app| {
        // Not awaited, so that one tenant's slow webhook does not hold up the next round.
        let billing = Arc::clone(&app.billing);
        spawn_local(async move { billing.work_off(Lane::Notices).await });
        Ok(())
    });
    chores.every(2 * SECOND, async |app| {
        let census = app.provisioner.census().await?;
        *app.health.workloads.lock() = census;
        empty_deleted_tenants(app).await
    });
    chores.every(SAMPLE_INTERVAL, async |app| {
        app.serving.scale_indexes();
        Ok(())
    });
    chores.every(30 * SECOND, async |app| app.serving.open_standing_indexes().await);
    chores.every(5 * SECOND, async |app| app.serving.sweep_indexes().await);
    chores.every(Duration::from_mins(2), async |app| app.provisioner.publish_logs().await);
    chores.every(Duration::from_mins(10), async |app| {
        app.provisioner.forget_old_archives().await.and(cluster::election::remove_stray_workers(app).await)
    });
    chores.every(HOUR, async |app| {
        let expired = app.tenants.forget_what_has_expired().await.and(app.billing.forget_old_jobs().await);
        expired.and(app.billing.forget_expired_leases().await).and(apply_retention(app).await)
    });
    chores.every(24 * HOUR, async |app| app.serving.meter_all_storage().await.and(app.serving.sweep_bucket().await));
    std::future::pending().await
}

/// Follows the database, and notes whether it answers.
async fn poll(app: &Arc<App>) -> Result<()> {
    let mut follow = std::pin::pin!(async { app.tenants.publish_changes().await.and(cluster::catch_up(app).await) });
    let outcome = match tokio::time::timeout(SLOWEST_POLL, &mut follow).await {
        Ok(outcome) => outcome,
        Err(_) => {
            // It may only have been a large change.
            let answers = tokio::time::timeout(SECOND, app.database.read().ping()).await.is_ok_and(|it| it.is_ok());
            app.health.database.store(answers || !app.database.is_postgres(), Relaxed);
            follow.await
        }
    };
    app.health.database.store(outcome.is_ok() || app.database.read().ping().await.is_ok(), Relaxed);
    if outcome.is_ok() {
        // Not awaited, so that no revocation waits for a model to be fetched.
        let serving = Arc::clone(&app.serving);
        spawn_local(async move { serving.catch_up().await });
    }
    outcome
}

async fn empty_deleted_tenants(app: &App) -> Result<()> {
    for tenant in app.tenants.to_be_emptied().await? {
        app.serving.empty(tenant).await?;
        if app.provisioner.empty(tenant).await? {
            app.tenants.note_emptied(tenant).await?;
        }
    }
    Ok(())
}

async fn apply_retention(app: &App) -> Result<()> {
    let (Retention { log_retention, usage_retention, audit_retention }, now) = (app.retention, Clock::System.now());
    if let Some(age) = audit_retention.0 {
        app.tenants.forget_events_before(now - age).await?;
    }
    if let Some(age) = usage_retention.0 {
        app.billing.merge_buckets_before(now - age).await?;
    }
    if let Some(age) = log_retention.0 {
        app.provisioner.forget_logs_before(now - age).await?;
    }
    Ok(())
}

/// A failure has been logged where it arose, and the next round tries again.
pub async fn every(period: Duration, app: &Arc<App>, chore: impl AsyncFn(&Arc<App>) -> Result<()>) {
    let mut ticks = tokio::time::interval(period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        let _ = chore(app).await;
    }
}

pub async fn until_done(step: impl AsyncFn() -> Result<()>) {
    while step().await.is_err() {
        tokio::time::sleep(SECOND).await;
    }
}
