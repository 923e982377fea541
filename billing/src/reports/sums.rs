//! Usage, summed by the database.

use std::{collections::HashMap, ops::Range};

use anser_base::{Code, KeyId, Money, Month, Result, Scoped, SourceId, TenantId, Time};
use chrono::NaiveDate;
use sea_orm::{
    ConnectionTrait, QueryFilter, QuerySelect,
    sea_query::{Expr, ExprTrait},
};
use uuid::Uuid;

use crate::{
    Line, Product,
    entity::{bucket, day, source},
    pricing::{DAY, MINUTE, Tally},
};

pub const MAX_ROWS: usize = 200_000;

/// What to tell apart, besides terms and products.
#[derive(Debug, Clone, Copy, Default)]
pub struct By {
    pub day: bool,
    pub source: bool,
    pub key: bool,
    pub billed_in: bool,
}

/// What is not told apart is zero or nil.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sum {
    pub day: i64,
    pub source: SourceId,
    pub key: KeyId,
    pub billed_in: Month,
    pub term: i32,
    pub product: Product,
    pub steps: u64,
}

impl Sum {
    /// What a month's `lines` charge for this product is shared out in proportion to its use.
    pub fn share_of(&self, lines: &[Line], tally: &Tally) -> Money {
        let own = lines.iter().filter(|line| line.term == self.term && line.item.product() == Some(self.product));
        own.map(|line| line.amount).sum::<Money>().share(self.steps, tally.steps(self.term, self.product))
    }
}

/// The minutes that start within `seconds`. Whole days come from their sums, and only the rest from buckets.
pub async fn sums(from: &impl ConnectionTrait, tenant: TenantId, seconds: Range<i64>, by: By) -> Result<Vec<Sum>> {
    let days = (seconds.start + DAY - 1).div_euclid(DAY)..seconds.end.div_euclid(DAY);
    if days.is_empty() {
        return minute_sums(from, tenant, seconds, by).await;
    }
    let mut sums = minute_sums(from, tenant, seconds.start..days.start * DAY, by).await?;
    sums.extend(minute_sums(from, tenant, days.end * DAY..seconds.end, by).await?);
    sums.extend(query::<day::Entity>(from, tenant, ("day", "day"), days, by).await?);
    Ok(sums)
}

/// The same from the buckets alone.
pub async fn minute_sums(
    from: &impl ConnectionTrait,
    tenant: TenantId,
    seconds: Range<i64>,
    by: By,
) -> Result<Vec<Sum>> {
    let minute = |second: i64| (second + MINUTE - 1).div_euclid(MINUTE);
    query::<bucket::Entity>(from, tenant, ("minute", "minute / 1440"), minute(seconds.start)..minute(seconds.end), by)
        .await
}

async fn query<E: Scoped>(
    from: &impl ConnectionTrait,
    tenant: TenantId,
    (time, day): (&'static str, &'static str),
    range: Range<i64>,
    by: By,
) -> Result<Vec<Sum>> {
    if range.is_empty() {
        return Ok(Vec::new());
    }
    let mut rows = E::of(tenant).filter(Expr::col(time).between(range.start, range.end - 1)).select_only();
    for (is_wanted, column, otherwise) in [
        (by.day, Expr::cust(day), Expr::val(0_i64)),
        (by.source, Expr::col("source_id"), Expr::val(Uuid::nil())),
        (by.key, Expr::col("key_id"), Expr::val(Uuid::nil())),
        (by.billed_in, Expr::col("billed_in"), Expr::val(0_i32)),
    ] {
        rows = if is_wanted { rows.expr(column.clone()).group_by(column) } else { rows.expr(otherwise) };
    }
    for column in ["term", "product"] {
        rows = rows.expr(Expr::col(column)).group_by(Expr::col(column));
    }
    let rows =
        rows.expr(Expr::col("steps").sum().cast_as("bigint")).limit(MAX_ROWS as u64 + 1).into_tuple().all(from).await?;
    check_size(rows.len())?;
    let sum = |(day, source, key, billed_in, term, product, steps): (_, _, _, _, _, _, i64)| Sum {
        day,
        source,
        key,
        billed_in,
        term,
        product,
        steps: steps.cast_unsigned(),
    };
    Ok(rows.into_iter().map(sum).collect())
}

pub fn check_size(rows: usize) -> Result<()> {
    let too_many = || {
        Code::TooLarge.because(format!("the report has over {MAX_ROWS} rows; ask for a shorter time or fewer groups"))
    };
    (rows <= MAX_ROWS).then_some(()).ok_or_else(too_many)
}

pub async fn sources(from: &impl ConnectionTrait, tenant: TenantId) -> Result<HashMap<SourceId, source::Model>> {
    Ok(source::Entity::of(tenant).all(from).await?.into_iter().map(|row| (row.id, row)).collect())
}

/// From the days since 1970.
pub fn date(day: i64) -> NaiveDate {
    Time::from_timestamp(day * DAY, 0).unwrap_or_default().date_naive()
}
