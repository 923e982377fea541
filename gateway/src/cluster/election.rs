//! Taking the lead, keeping it and giving it up. [`anser_base::roster`] has the fence.
//!
//! A leader that cannot reach the database stays in office, with its workers: nobody can replace it without the
//! database, and it can change nothing there either. Their time is billed once it finds that it still leads.

use std::{sync::Arc, time::Duration};

use anser_base::{Clock, GatewayId, Result, roster::Gateway};
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{Leader, Others, news::News, pulse::Pulses};
use crate::server::{App, upkeep};

pub const HEARTBEAT: Duration = Duration::from_millis(500);
const DEAD_AFTER: Duration = Duration::from_secs(5);
/// Then its workers' pods are removed too, so it has time to find the database again.
const STRUCK_OFF_AFTER: Duration = Duration::from_secs(30);
/// How long a leader that is stopping waits for the management calls that it has begun.
const HANDOVER_TIME: Duration = Duration::from_secs(10);
/// A new leader answers after this, even if it is still fetching models.
const CATCH_UP_TIME: Duration = Duration::from_secs(2);

struct Candidate<'a> {
    app: &'a Arc<App>,
    others: &'a Others,
    pulses: Pulses,
    looked_at: Instant,
    office: Option<AbortOnDropHandle<()>>,
}

/// Never returns.
pub async fn take_part(app: Arc<App>) {
    app.cluster.first_beats.lock().take();
    let Some(others) = &app.cluster.others else {
        app.cluster.leader.send_replace(Leader::Here);
        let beat = upkeep::every(HEARTBEAT, &app, async |app| app.cluster.report().await);
        return tokio::join!(beat, upkeep::lead(&app)).0;
    };
    let mut candidate =
        Candidate { app: &app, others, pulses: Pulses::default(), looked_at: Instant::now(), office: None };
    loop {
        // A failure has been logged where it arose.
        let _ = candidate.round().await;
        let _ = timeout(HEARTBEAT, others.poll.notified()).await;
    }
}

/// Returns once a leader is known, or has had time to be replaced.
pub async fn await_leader(app: &App) {
    let _ = timeout(2 * DEAD_AFTER, app.cluster.leader.subscribe().wait_for(|it| *it != Leader::Awaited)).await;
}

/// After [`super::Cluster::begin_leaving`]: returns once another gateway has the lead, unless none can take it.
pub async fn await_successor(app: &App) {
    if app.cluster.others.as_ref().is_some_and(|others| others.live.lock().len() > 1) {
        let mut leader = app.cluster.leader.subscribe();
        let is_last = async {
            while app.cluster.others.iter().any(|others| others.live.lock().len() > 1) {
                tokio::time::sleep(HEARTBEAT).await;
            }
        };
        tokio::select! {
            _ = timeout(HANDOVER_TIME + DEAD_AFTER, leader.wait_for(|it| matches!(it, Leader::At(_)))) => {}
            () = is_last => {}
        }
    }
}

/// What a server does before it acts as the leader.
pub async fn take_over(app: &App) -> Result<()> {
    app.provisioner.lead(app.cluster.peers().is_some()).await?;
    app.serving.set_relay(None);
    app.serving.compare(None).await
}

impl Candidate<'_> {
    async fn round(&mut self) -> Result<()> {
        let (cluster, database) = (&self.app.cluster, &self.app.cluster.database);
        cluster.report().await?;
        let asked_at = Clock::System.now();
        let (lead, gateways) = (database.lead().await?, database.gateways().await?);
        let passed = std::mem::replace(&mut self.looked_at, Instant::now()).elapsed();
        self.pulses.observe(gateways.iter().map(|it| (it.id, it.seen_at)), passed);
        let live = self.pulses.those(|silence| silence < DEAD_AFTER);
        self.others.live.lock().clone_from(&live);

        if database.holds(lead) {
            self.app.serving.confirm_lead(asked_at);
            if cluster.is_leaving() && live.len() > 1 {
                return self.hand_over().await;
            }
            return self.strike_off(&self.pulses.those(|silence| silence >= STRUCK_OFF_AFTER)).await;
        }
        if self.office.is_some() {
            tracing::warn!("another gateway has taken the lead");
            database.follow();
            self.step_down();
        }
        let holder = lead.gateway_id.filter(|&id| id != cluster.me.id);
        let alive = gateways.iter().find(|it| Some(it.id) == holder && live.contains(&it.id));
        let leader = alive.and_then(|it| it.address.as_ref()?.parse().ok()).map_or(Leader::Awaited, Leader::At);
        cluster.leader.send_if_modified(|known| std::mem::replace(known, leader) != leader);
        if alive.is_none() && !cluster.is_leaving() && database.seize_lead(lead, cluster.me.id).await? {
            tracing::info!("this gateway leads");
            self.app.serving.confirm_lead(asked_at);
            self.office = Some(AbortOnDropHandle::new(tokio::task::spawn_local(hold_office(Arc::clone(self.app)))));
            self.others.tell(&News::Election).await;
            // Its workers may hold GPUs that are needed now.
            self.strike_off(holder.as_slice()).await?;
        }
        Ok(())
    }

    async fn strike_off(&self, gone: &[GatewayId]) -> Result<()> {
        for &id in gone {
            tracing::warn!("the gateway {id} is silent, and is taken for dead");
            self.app.cluster.database.strike_off(id).await?;
        }
        if !gone.is_empty() {
            let app = Arc::clone(self.app);
            tokio::task::spawn_local(async move { remove_stray_workers(&app).await });
        }
        Ok(())
    }

    async fn hand_over(&mut self) -> Result<()> {
        let cluster = &self.app.cluster;
        cluster.leader.send_replace(Leader::Awaited);
        cluster.calls.close();
        let deadline = Instant::now() + HANDOVER_TIME;
        while timeout(HEARTBEAT, cluster.calls.wait()).await.is_err() && Instant::now() < deadline {
            cluster.report().await?;
        }
        // A failure is in the log. The next leader reads what it can from the drivers.
        let _ = timeout(DEAD_AFTER / 2, self.app.provisioner.publish_logs()).await;
        self.step_down();
        cluster.database.resign().await?;
        self.others.tell(&News::Election).await;
        Ok(())
    }

    fn step_down(&mut self) {
        self.office = None;
        let app = Arc::clone(self.app);
        app.cluster.leader.send_replace(Leader::Awaited);
        app.provisioner.step_down();
        app.serving.set_relay(Some(Arc::clone(&self.others.peers) as _));
        tokio::task::spawn_local(async move {
            upkeep::until_done(async || app.serving.compare(None).await).await;
            app.serving.catch_up().await;
        });
    }
}

async fn hold_office(app: Arc<App>) {
    upkeep::until_done(async || super::catch_up(&app).await.and(take_over(&app).await)).await;
    let serving = Arc::clone(&app.serving);
    let _ = timeout(CATCH_UP_TIME, tokio::task::spawn_local(async move { serving.catch_up().await })).await;
    app.cluster.leader.send_replace(Leader::Here);
    upkeep::lead(&app).await;
}

pub async fn remove_stray_workers(app: &App) -> Result<()> {
    let ids: Vec<_> = app.cluster.gateways().await?.into_iter().map(|Gateway { id, .. }| id).collect();
    app.provisioner.remove_stray_workers(&ids).await
}
