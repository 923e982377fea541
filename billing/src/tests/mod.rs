//! On both databases, with a clock that the tests move.

mod admission;
mod fake_processor;
mod invoices;
mod journal;
mod naive;
mod payments;
mod simulation;

use std::{path::PathBuf, sync::Arc, time::Duration};

use anser_base::{Code, Money, Month, PageRequest, Time, testing::Store};
use anser_tenants::{Member, Operator};
use sea_orm::ConnectionTrait;

use crate::{testing::*, *};

impl Books<'_> {
    fn journal_file(&self, gateway: &str) -> PathBuf {
        metering::journal::left_over(&self.store.folder().join(gateway)).unwrap().remove(0).path
    }

    async fn sql(&self, statement: &str) -> bool {
        self.store.database.read().execute_unprepared(statement).await.is_ok()
    }

    /// The types of the webhooks since the last call.
    fn events(&self) -> Vec<String> {
        self.inbox.received.lock().drain(..).map(|body| body["type"].as_str().unwrap().to_owned()).collect()
    }
}

async fn funded(billing: &Billing, payment: Payment, price: &str, credit: &str) -> Member {
    let member = billing.test_tenant("acme", per_request(payment, price)).await;
    billing.test_credit(&member, credit).await;
    member
}

async fn subscribe(billing: &Billing, member: &Member, settings: AlertSettings) {
    billing
        .set_alerts(member, |_| AlertSettings { webhook_url: Some("hook".into()), ..settings }, false)
        .await
        .unwrap();
}

/// The quantity and amount of this month's requests, and the balance.
async fn bill(billing: &Billing, member: &Member) -> [String; 3] {
    let balance = billing.test_account(member).await.balance;
    let line = billing.usage(member.tenant(), None, None, &[]).await.unwrap().lines.remove(0);
    [line.quantity.to_string(), line.amount.to_string(), balance.to_string()]
}
