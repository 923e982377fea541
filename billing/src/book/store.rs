//! Loading and saving books.

use std::{collections::BTreeMap, fmt::Write, sync::Arc};

use anser_base::{Error, Month, Result, TenantId, Transaction, Unscoped};
use sea_orm::{
    ColumnTrait, Condition, ConnectionTrait, DbBackend, EntityName, EntityTrait, IdenStatic, IntoActiveModel, Iterable,
    ModelTrait, PrimaryKeyToColumn, QueryFilter, QueryOrder, QuerySelect, Statement, sea_query::OnConflict,
};

use super::{Additions, Book, Rows};
use crate::{
    Billing, Product,
    entity::{account, bucket, day, lease, period, sample, term},
    pricing::{DAY, MINUTE, Term, Terms},
};

/// Keeps a statement below both databases' limits on parameters.
const ROWS_PER_STATEMENT: usize = 500;

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    /// Locks the accounts until the transaction ends.
    Change,
    /// The same, for adding usage from this month on.
    ChangeSince(Month),
}

impl Billing {
    pub(crate) async fn load_book(
        &self,
        from: &impl ConnectionTrait,
        tenant: TenantId,
        access: Access,
    ) -> Result<Book> {
        let book = self.load_books(from, &[tenant], access).await?.pop();
        book.ok_or_else(|| Error::internal(format_args!("tenant {tenant} has no account")))
    }

    /// In the order of their ids, which is also the order in which any two gateways lock them.
    pub(crate) async fn load_books(
        &self,
        from: &impl ConnectionTrait,
        tenants: &[TenantId],
        access: Access,
    ) -> Result<Vec<Book>> {
        let ids = || tenants.iter().copied();
        let accounts = account::Entity::everywhere().filter(account::Column::TenantId.is_in(ids()));
        let accounts = accounts.order_by_asc(account::Column::TenantId);
        let accounts = if access == Access::Read { accounts } else { accounts.lock_exclusive() }.all(from).await?;

        let now = self.clock.now();
        let since = if let Access::ChangeSince(month) = access { month } else { Month::of(now) };
        let since = accounts.iter().map(|account| account.open_month).fold(since.min(Month::of(now)), Ord::min);
        let periods = period::Entity::everywhere().filter(period::Column::TenantId.is_in(ids()));
        let periods = periods
            .filter(Condition::any().add(period::Column::Month.gte(since)).add(period::Column::HasLateUsage.eq(true)));
        let mut periods = by_tenant(periods.all(from).await?, |row| row.tenant_id);
        let terms = term::Entity::everywhere().filter(term::Column::TenantId.is_in(ids()));
        let mut terms = by_tenant(terms.order_by_asc(term::Column::Number).all(from).await?, |row| row.tenant_id);
        let leases = lease::Entity::everywhere().filter(lease::Column::TenantId.is_in(ids()));
        let mut leases = by_tenant(leases.all(from).await?, |row| row.tenant_id);

        let open = |account: account::Model| {
            let tenant = account.tenant_id;
            let terms = Terms::new(terms.remove(&tenant).unwrap_or_default().into_iter().map(Term::from).collect());
            let terms = terms.ok_or_else(|| Error::internal(format_args!("tenant {tenant} has no plan")))?;
            let periods = periods.remove(&tenant).unwrap_or_default().into_iter().map(|row| (row.month, row)).collect();
            let rows = Rows { account, periods, leases: leases.remove(&tenant).unwrap_or_default() };
            let (rules, added) = (Arc::clone(&self.rules), Additions::default());
            let mut book = Book { stored: rows.clone(), rows, terms: Arc::new(terms), now, rules, added };
            book.accrue();
            Ok(book)
        };
        accounts.into_iter().map(open).collect()
    }

    /// Writes what has changed.
    pub(crate) async fn save_books(&self, to: &Transaction, books: &mut [Book]) -> Result<()> {
        let (mut accounts, mut periods, mut leases, mut all) =
            (Vec::new(), Vec::new(), Vec::new(), Additions::default());
        for book in books {
            book.conclude();
            let (Rows { account, .. }, old) = (&book.rows, std::mem::replace(&mut book.stored, book.rows.clone()));
            accounts.extend((*account != old.account).then(|| account.clone()));
            periods.extend(book.rows.periods.values().filter(|row| old.periods.get(&row.month) != Some(row)).cloned());
            leases.extend(book.rows.leases.iter().filter(|row| !old.leases.contains(row)).cloned());
            let added = std::mem::take(&mut book.added);
            all.terms.extend(added.terms);
            all.usage.extend(added.usage);
            all.transfers.extend(added.transfers);
            all.payments.extend(added.payments);
            all.jobs.extend(added.jobs);
        }
        save_usage(to, &all).await?;
        upsert(to, accounts).await?;
        upsert(to, periods).await?;
        upsert(to, leases).await?;
        upsert(to, all.payments).await?;
        insert(to, all.terms, None).await?;
        insert(to, all.transfers, None).await?;
        insert(to, all.jobs, None).await
    }
}

impl From<term::Model> for Term {
    fn from(term::Model { number, starts_at, plan, version, tariff, .. }: term::Model) -> Self {
        Self { number, starts_at, plan, version: version.cast_unsigned(), tariff }
    }
}

fn by_tenant<T>(rows: Vec<T>, tenant: impl Fn(&T) -> TenantId) -> BTreeMap<TenantId, Vec<T>> {
    let mut grouped = BTreeMap::<_, Vec<_>>::new();
    rows.into_iter().for_each(|row| grouped.entry(tenant(&row)).or_default().push(row));
    grouped
}

async fn save_usage(to: &Transaction, added: &Additions) -> Result<()> {
    let (mut buckets, mut days, mut samples) = (Vec::new(), BTreeMap::<_, i64>::new(), BTreeMap::<_, i64>::new());
    for (&(usage, billed_in), &steps) in &added.usage {
        let crate::metering::UsageKey { tenant: tenant_id, minute, product, source: source_id, key: key_id, term } =
            usage;
        let steps = steps.cast_signed();
        buckets.push(bucket::Model { tenant_id, minute, product, source_id, key_id, term, billed_in, steps });
        *days
            .entry((tenant_id, (minute * MINUTE).div_euclid(DAY), product, source_id, key_id, term, billed_in))
            .or_default() += steps;
        if product == Product::REQUESTS {
            *samples.entry((tenant_id, minute, term)).or_default() += steps;
        }
    }
    let days = days.into_iter().map(|((tenant_id, day, product, source_id, key_id, term, billed_in), steps)| {
        day::Model { tenant_id, day, product, source_id, key_id, term, billed_in, steps }
    });
    let samples = samples.into_iter().map(|((tenant_id, minute, term), requests)| sample::Model {
        tenant_id,
        minute,
        term,
        requests,
    });
    add(to, &buckets).await?;
    add(to, &days.collect::<Vec<_>>()).await?;
    add(to, &samples.collect::<Vec<_>>()).await
}

/// Adds each row's last column to that of the row whose key is its other columns.
///
/// Each busy key has rows here every second, and the ORM's builder would cost more than the database does.
async fn add<M: ModelTrait>(to: &Transaction, rows: &[M]) -> Result<()> {
    let columns = <M::Entity as EntityTrait>::Column::iter;
    let names: Vec<_> = columns().map(|column| column.as_str()).collect();
    let Some((count, key)) = names.split_last() else { return Ok(()) };
    let (table, key, backend) = (M::Entity::default().table_name(), key.join(", "), to.get_database_backend());
    for rows in rows.chunks(ROWS_PER_STATEMENT) {
        let mut sql = format!("INSERT INTO {table} ({key}, {count}) VALUES (");
        for index in 0..rows.len() * names.len() {
            if index > 0 {
                sql += if index % names.len() == 0 { "),(" } else { "," };
            }
            // SQLite looks a numbered parameter up among all before it.
            _ = if backend == DbBackend::Sqlite { sql.write_char('?') } else { write!(sql, "${}", index + 1) };
        }
        _ = write!(sql, ") ON CONFLICT ({key}) DO UPDATE SET {count} = {table}.{count} + excluded.{count}");
        let values = rows.iter().flat_map(|row| columns().map(|column| row.get(column)));
        to.execute_raw(Statement::from_sql_and_values(backend, sql, values)).await?;
    }
    Ok(())
}

type Active<M> = <<M as ModelTrait>::Entity as EntityTrait>::ActiveModel;

/// Writes rows, each in place of any that has its key.
pub async fn upsert<M: ModelTrait + IntoActiveModel<Active<M>>>(to: &Transaction, rows: Vec<M>) -> Result<()> {
    let mut replace = on_key::<M::Entity>();
    replace.update_columns(
        <M::Entity as EntityTrait>::Column::iter()
            .filter(|&column| <M::Entity as EntityTrait>::PrimaryKey::from_column(column).is_none()),
    );
    insert(to, rows, Some(replace)).await
}

async fn insert<M: ModelTrait + IntoActiveModel<Active<M>>>(
    to: &Transaction,
    rows: Vec<M>,
    clash: Option<OnConflict>,
) -> Result<()> {
    for rows in rows.chunks(ROWS_PER_STATEMENT) {
        let mut statement = M::Entity::insert_many(rows.iter().cloned().map(IntoActiveModel::into_active_model));
        if let Some(clash) = &clash {
            statement = statement.on_conflict(clash.clone());
        }
        statement.exec_without_returning(to).await?;
    }
    Ok(())
}

fn on_key<E: EntityTrait>() -> OnConflict {
    OnConflict::columns(E::PrimaryKey::iter().map(PrimaryKeyToColumn::into_column))
}
