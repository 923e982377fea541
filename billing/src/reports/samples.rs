//! A tenant's requests by the minute.

use std::collections::BTreeMap;

use anser_base::{Month, Result, Scoped, TenantId};
use sea_orm::{
    ColumnTrait, ConnectionTrait, QueryFilter, QuerySelect,
    sea_query::{Expr, ExprTrait},
};

use crate::{
    Product,
    entity::{bucket, sample},
    pricing::MINUTE,
};

/// Minutes since 1970, and their requests.
pub type Samples = BTreeMap<i64, u64>;

/// Over all terms.
pub async fn of_month(from: &impl ConnectionTrait, tenant: TenantId, month: Month) -> Result<Samples> {
    let (first, last) = minutes(month);
    let rows = sample::Entity::of(tenant).filter(sample::Column::Minute.between(first, last)).select_only();
    Ok(added(rows.columns([sample::Column::Minute, sample::Column::Requests]).into_tuple().all(from).await?))
}

/// Of one term, as the invoices up to that of `billed_by` have them. It reads the buckets.
pub async fn as_billed(
    from: &impl ConnectionTrait,
    tenant: TenantId,
    month: Month,
    term: i32,
    billed_by: Month,
) -> Result<Samples> {
    use bucket::Column;

    let (first, last) = minutes(month);
    let rows = bucket::Entity::of(tenant).filter(Column::Minute.between(first, last)).filter(Column::Term.eq(term));
    let rows = rows.filter(Column::Product.eq(Product::REQUESTS)).filter(Column::BilledIn.lte(billed_by));
    let rows = rows.select_only().column(Column::Minute).expr(Expr::col(Column::Steps).sum().cast_as("bigint"));
    Ok(added(rows.group_by(Column::Minute).into_tuple().all(from).await?))
}

fn minutes(month: Month) -> (i64, i64) {
    (month.seconds().start / MINUTE, month.seconds().end / MINUTE - 1)
}

fn added(rows: Vec<(i64, i64)>) -> Samples {
    let mut samples = Samples::new();
    rows.into_iter().for_each(|(minute, requests)| *samples.entry(minute).or_default() += requests.cast_unsigned());
    samples
}
