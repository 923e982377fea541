//! What gateways tell each other through Redis. None of it is on a request's path, and none is needed for the books.

use std::{sync::Arc, time::Duration};

use anser_base::{GatewayId, Keyring, Result, TenantId};
use anser_bus::Bus;
use anser_serving::Activity;
use serde::{Deserialize, Serialize};
use tokio::{sync::broadcast::error::RecvError, task::spawn_local, time::Instant};

use super::{Others, election::HEARTBEAT};
use crate::server::{App, upkeep::every};

const RATE_INTERVAL: Duration = Duration::from_millis(100);
/// How long a change waits for the other gateways, unless they have a model to fetch and load.
const RECEIPT_TIME: Duration = Duration::from_secs(3);

/// Gateways of two versions run side by side during an upgrade, so kinds and fields are only ever added.
#[derive(Serialize, Deserialize)]
pub(super) enum News {
    /// The database has a change. `endpoints_of` is to be served as it now is before the receipt is sent.
    Changed {
        number: u64,
        endpoints_of: Option<TenantId>,
    },
    Receipt(u64),
    Election,
    Admitted(Vec<(TenantId, u32)>),
    Shortage(TenantId),
    Activity(Vec<Activity>),
}

/// Installations can share a Redis, as each has its own channel.
pub fn bus(url: &str, keyring: &Keyring) -> Result<Bus, anser_bus::Error> {
    Bus::new(url, format!("anser:{}", hex::encode(&keyring.identity("the channel between gateways")[..16])))
}

impl Others {
    /// Returns how many other gateways listen.
    pub(super) async fn tell(&self, news: &News) -> usize {
        let Ok(message) = serde_json::to_vec(&(self.id, news)) else { return 0 };
        self.bus.publish(message).await.unwrap_or(0).saturating_sub(1)
    }
}

/// Sends and takes the news. Never returns.
pub async fn exchange(app: Arc<App>) {
    let activity = every(anser_serving::SAMPLE_INTERVAL, &app, async |app| {
        let activity = app.serving.take_activity();
        if let Some(others) = app.cluster.others.as_ref().filter(|_| !activity.is_empty()) {
            others.tell(&News::Activity(activity)).await;
        }
        Ok(())
    });
    let Some(others) = &app.cluster.others else { return activity.await };
    let rates = every(RATE_INTERVAL, &app, async |app| {
        let admitted = app.tenants.take_admitted();
        if !admitted.is_empty() {
            others.tell(&News::Admitted(admitted)).await;
        }
        Ok(())
    });
    let mut shortages = app.billing.shortages();
    let shortages = async {
        while let told @ (Ok(_) | Err(RecvError::Lagged(_))) = shortages.recv().await {
            if let Ok(tenant) = told {
                others.tell(&News::Shortage(tenant)).await;
            }
        }
    };
    let listen = others.bus.listen(|message| match serde_json::from_slice::<(GatewayId, News)>(message) {
        Ok((from, news)) if from != others.id => drop(spawn_local(hear(Arc::clone(&app), news))),
        _ => {}
    });
    tokio::join!(activity, rates, shortages, listen);
}

async fn hear(app: Arc<App>, news: News) -> Result<()> {
    let Some(others) = &app.cluster.others else { return Ok(()) };
    match news {
        News::Changed { number, endpoints_of } => {
            let follow = async {
                catch_up(&app).await?;
                let Some(tenant) = endpoints_of else { return Ok(()) };
                app.serving.catch_up_with(tenant).await
            };
            // After a failure there is nothing more to wait for. It is tried again with the next poll.
            let _: Result<()> = follow.await;
            others.tell(&News::Receipt(number)).await;
        }
        News::Receipt(number) => drop(others.receipts.send(number)),
        News::Election => others.poll.notify_one(),
        News::Admitted(admitted) => app.tenants.count_admitted_elsewhere(&admitted),
        News::Shortage(tenant) => app.billing.hand_back(tenant).await?,
        News::Activity(activity) => app.serving.count_activity_elsewhere(&activity),
    }
    Ok(())
}

/// Makes keys, limits and accounts follow the database, and sets the endpoints about doing the same.
pub async fn catch_up(app: &App) -> Result<()> {
    let Some(others) = &app.cluster.others else { return app.tenants.refresh().await };
    let mut pending = others.pending.lock().await;
    app.tenants.refresh().await?;
    pending.extend(app.tenants.take_changed());
    if !pending.is_empty() {
        app.billing.follow_accounts(&Vec::from_iter(pending.iter().copied())).await?;
        if !app.cluster.is_leading() {
            app.serving.compare(Some(&pending)).await?;
        }
        pending.clear();
    }
    Ok(())
}

/// Returns once the other gateways have what has been changed here, so that a caller can use it through any of them.
pub async fn spread_changes(app: &App, endpoints_of: Option<TenantId>) {
    let Some(others) = &app.cluster.others else { return };
    // After a failure they are published with the next poll.
    let _ = app.tenants.publish_changes().await;
    let (number, mut receipts) = (fastrand::u64(..), others.receipts.subscribe());
    let (listeners, mut heard) = (others.tell(&News::Changed { number, endpoints_of }).await, 0);
    let deadline = Instant::now() + if endpoints_of.is_some() { app.load_timeout } else { RECEIPT_TIME };
    while heard < listeners.min(others.live.lock().len().saturating_sub(1))
        && others.bus.is_up()
        && Instant::now() < deadline
    {
        heard += usize::from(tokio::time::timeout(HEARTBEAT, receipts.recv()).await == Ok(Ok(number)));
    }
}
