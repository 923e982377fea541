//! Calls to the outside. Each is stored with the change that asks for it, and tried until it is done.

use std::{collections::BTreeMap, time::Duration};

use anser_base::{Money, OutboxId, PaymentId, Result, Scoped, TenantId, Time, Transaction, Unscoped};
use futures_util::{StreamExt, TryStreamExt, stream};
use sea_orm::{
    ColumnTrait, ConnectionTrait, DeriveValueType, FromJsonQueryResult, QueryFilter, QueryOrder, QuerySelect,
    sea_query::Expr,
};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use crate::{
    Billing,
    entity::outbox::{self, Column},
    notices::Notice,
};

/// How often to call [`Billing::work_off`], for each lane.
pub const OUTBOX_INTERVAL: Duration = Duration::from_millis(500);
const JOBS_PER_ROUND: u64 = 500;
/// So that a tenant whose server is slow to answer holds up a round for only so long.
const JOBS_PER_TENANT: usize = 3;
/// Longer than any attempt. If its gateway dies, a job is taken up again after this.
const CLAIMED_FOR: Duration = Duration::from_mins(5);
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_hours(1);
const NOTICES_TRIED_FOR: Duration = Duration::from_hours(72);
/// Longer than a payment processor may repeat a webhook, which its row here stops.
const KEPT_FOR: Duration = Duration::from_hours(35 * 24);
const MAX_ERROR_BYTES: usize = 300;

/// Lanes are worked apart, so that a tenant's slow webhook delays no payment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Display, EnumString, DeriveValueType)]
#[strum(serialize_all = "lowercase")]
#[sea_orm(value_type = "String")]
pub enum Lane {
    Notices,
    Payments,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromJsonQueryResult)]
#[serde(rename_all = "snake_case")]
pub enum Job {
    Webhook(Notice),
    Mail {
        to: String,
        notice: Notice,
    },
    Charge {
        payment: PaymentId,
        customer: String,
        card: String,
    },
    /// Reads a payment's state from the processor.
    Refresh {
        payment: PaymentId,
    },
    Refund {
        payment: PaymentId,
        amount: Money,
    },
    ForgetCard {
        card: String,
    },
}

/// How an attempt went.
pub(crate) enum Progress {
    Done,
    Retry(String),
    GiveUp(String),
}

impl Job {
    pub(crate) fn into_row(self, id: OutboxId, tenant_id: TenantId, now: Time) -> outbox::Model {
        let lane = if matches!(self, Self::Webhook(_) | Self::Mail { .. }) { Lane::Notices } else { Lane::Payments };
        outbox::Model {
            id,
            tenant_id,
            lane,
            job: self,
            attempts: 0,
            next_at: Some(now),
            last_error: None,
            created_at: now,
        }
    }
}

impl Billing {
    /// Makes one attempt at the jobs that are due, and returns how many there were. A tenant's go one after another.
    ///
    /// Rounds may overlap. Each leaves out the tenants that an earlier one is still busy with.
    pub async fn work_off(&self, lane: Lane) -> Result<usize> {
        let due =
            outbox::Entity::everywhere().filter(Column::Lane.eq(lane)).filter(Column::NextAt.lte(self.clock.now()));
        let busy: Vec<_> = self.being_served.lock().iter().filter(|it| it.0 == lane).map(|it| it.1).collect();
        let due = due
            .filter(Column::TenantId.is_not_in(busy))
            .order_by_asc(Column::NextAt)
            .order_by_asc(Column::Id)
            .limit(JOBS_PER_ROUND)
            .all(self.database.read())
            .await?;
        let (count, mut by_tenant) = (due.len(), BTreeMap::<_, Vec<_>>::new());
        due.into_iter().for_each(|row| by_tenant.entry(row.tenant_id).or_default().push(row));
        let work = async |(tenant, rows): (TenantId, Vec<_>)| {
            self.being_served.lock().insert((lane, tenant));
            // Also if this is dropped, as it is when the gateway loses the lead.
            let _served = scopeguard::guard((), |()| _ = self.being_served.lock().remove(&(lane, tenant)));
            stream::iter(rows).take(JOBS_PER_TENANT).map(Ok).try_for_each(|row| self.attempt(row)).await
        };
        // Few enough for the processor's limit on the rate of calls.
        let at_once = if lane == Lane::Payments { 4 } else { 32 };
        let outcomes: Vec<_> = stream::iter(by_tenant).map(work).buffer_unordered(at_once).collect().await;
        outcomes.into_iter().collect::<Result<()>>().map(|()| count)
    }

    async fn attempt(&self, mut row: outbox::Model) -> Result<()> {
        let claim = still_at(&row).col_expr(Column::Attempts, Expr::val(row.attempts + 1));
        let claim = claim.col_expr(Column::NextAt, Expr::val(self.clock.now() + CLAIMED_FOR));
        if claim.exec(self.database.write_directly()).await?.rows_affected == 0 {
            return Ok(());
        }
        row.attempts += 1;
        let progress = match &row.job {
            Job::Webhook(notice) => self.send_webhook(&row, notice).await,
            Job::Mail { to, notice } => self.send_mail(&row, to, notice).await,
            Job::Charge { payment, customer, card } => self.charge(&row, *payment, customer, card).await,
            Job::Refresh { payment } => self.refresh(row.tenant_id, *payment).await,
            Job::Refund { payment, amount } => self.send_refund(&row, *payment, *amount).await,
            Job::ForgetCard { card } => self.forget_card(card).await,
        };
        let (now, pause) =
            (self.clock.now(), FIRST_PAUSE.saturating_mul(1 << (row.attempts - 1).min(20)).min(LONGEST_PAUSE));
        // The id's last bits are random, so jobs that failed together do not return together.
        let next_at = now + pause + pause / 512 * u32::from(row.id.0.as_bytes()[15]);
        let (next_at, error) = match progress.unwrap_or_else(|error| Progress::Retry(error.message)) {
            Progress::Done => (None, None),
            Progress::Retry(why) if row.lane == Lane::Payments || next_at < row.created_at + NOTICES_TRIED_FOR => {
                (Some(next_at), Some(why))
            }
            Progress::Retry(why) | Progress::GiveUp(why) => (None, Some(why)),
        };
        note(self.database.write_directly(), &row, next_at, error).await.map(drop)
    }

    pub async fn forget_old_jobs(&self) -> Result<()> {
        let old = outbox::Entity::delete_everywhere().filter(Column::NextAt.is_null());
        old.filter(Column::CreatedAt.lt(self.clock.now() - KEPT_FOR)).exec(self.database.write_directly()).await?;
        Ok(())
    }
}

/// Ends a job in the transaction of its effect. Returns false if it had ended already, or another attempt has it.
pub(crate) async fn finish(transaction: &Transaction, row: &outbox::Model) -> Result<bool> {
    note(transaction, row, None, None).await
}

async fn note(
    to: &impl ConnectionTrait,
    row: &outbox::Model,
    next_at: Option<Time>,
    error: Option<String>,
) -> Result<bool> {
    let error = error.map(|why| why[..why.floor_char_boundary(MAX_ERROR_BYTES)].replace(char::is_control, " "));
    let update =
        still_at(row).col_expr(Column::NextAt, Expr::val(next_at)).col_expr(Column::LastError, Expr::val(error));
    Ok(update.exec(to).await?.rows_affected == 1)
}

fn still_at(row: &outbox::Model) -> sea_orm::UpdateMany<outbox::Entity> {
    let same = outbox::Entity::update_of(row.tenant_id).filter(Column::Id.eq(row.id));
    same.filter(Column::Attempts.eq(row.attempts)).filter(Column::NextAt.is_not_null())
}
