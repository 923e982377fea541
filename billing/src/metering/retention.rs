//! Merging old buckets into one for each day. Every sum stays, so the books can be verified as before.

use anser_base::{Result, Scoped, TenantId, Time};
use sea_orm::{
    ColumnTrait, QueryFilter, QuerySelect,
    sea_query::{Expr, ExprTrait},
};

use crate::{
    Billing, Product,
    book::{Access, upsert},
    entity::{bucket, day, sample},
    pricing::{DAY, MINUTE},
};

const MINUTES_PER_DAY: i64 = DAY / MINUTE;

impl Billing {
    /// Requests under a plan that prices QPS keep their minutes, as their price rests on those.
    pub async fn merge_buckets_before(&self, time: Time) -> Result<()> {
        for tenant in self.all_tenants().await? {
            let mut minutes = 0..time.timestamp().div_euclid(DAY) * MINUTES_PER_DAY;
            let terms = self.view_book(tenant).await?.terms;
            let by_qps: Vec<_> = terms.all().iter().filter(|it| it.tariff.qps.is_some()).map(|it| it.number).collect();
            loop {
                let rows = bucket::Entity::of(tenant).filter(mergeable(&by_qps)).select_only();
                let rows = rows.filter(bucket::Column::Minute.between(minutes.start, minutes.end - 1));
                let rows = rows.filter(Expr::col(bucket::Column::Minute).modulo(MINUTES_PER_DAY).ne(0));
                let first = rows.expr(Expr::col(bucket::Column::Minute).min()).into_tuple::<Option<i64>>();
                let Some(first) = first.one(self.database.read()).await?.flatten() else { break };
                self.merge_day(tenant, first / MINUTES_PER_DAY, &by_qps).await?;
                minutes.start = first;
            }
        }
        Ok(())
    }

    async fn merge_day(&self, tenant_id: TenantId, day: i64, by_qps: &[i32]) -> Result<()> {
        let (transaction, minute) = (self.database.write().await?, day * MINUTES_PER_DAY);
        // Its lock keeps late usage out meanwhile.
        self.load_book(&transaction, tenant_id, Access::Change).await?;
        let of_the_day = || Expr::col("minute").between(minute, minute + MINUTES_PER_DAY - 1);
        bucket::Entity::delete_of(tenant_id).filter(of_the_day()).filter(mergeable(by_qps)).exec(&transaction).await?;
        let samples = sample::Entity::delete_of(tenant_id).filter(of_the_day());
        samples.filter(sample::Column::Term.is_not_in(by_qps.iter().copied())).exec(&transaction).await?;

        let sums = day::Entity::of(tenant_id).filter(day::Column::Day.eq(day)).filter(mergeable(by_qps));
        let merged = |day::Model { product, source_id, key_id, term, billed_in, steps, .. }| bucket::Model {
            tenant_id,
            minute,
            product,
            source_id,
            key_id,
            term,
            billed_in,
            steps,
        };
        upsert(&transaction, sums.all(&transaction).await?.into_iter().map(merged).collect()).await?;
        Ok(transaction.commit().await?)
    }
}

fn mergeable(by_qps: &[i32]) -> Expr {
    Expr::col("product").ne(Product::REQUESTS).or(Expr::col("term").is_not_in(by_qps.iter().copied()))
}
