//! Plans, and their versions.

use anser_base::{
    Code, Currency, Error, Money, Name, Page, PageRequest, Result, TenantId, Time, Transaction, Unscoped,
};
use anser_tenants::{Limits, Operator};
use sea_orm::{
    ActiveModelTrait, ColumnTrait, ConnectionTrait, IntoActiveModel, Order, QueryFilter, QuerySelect, Select,
};

use crate::{
    Billing, Meter, Payment, Price, Tariff,
    book::{Access, upsert},
    entity::{
        account, currency,
        plan::{self, Column},
    },
};

/// The built-in plan: postpaid, with example prices.
pub const STANDARD_PLAN: &str = "standard";
/// The same, paid for in advance. It is made when sign-up is first opened with it.
pub const PREPAID_PLAN: &str = "prepaid";
/// In trillionths.
const STANDARD_PRICES: [(Meter, i128); 7] = [
    (Meter::Requests, 10_000_000),
    (Meter::Tokens, 20_000),
    (Meter::InputTokens, 100_000),
    (Meter::OutputTokens, 400_000),
    (Meter::GpuHours, 2_000_000_000_000),
    (Meter::CpuHours, 40_000_000_000),
    (Meter::MemoryGibHours, 5_000_000_000),
];
const BOOKS_PER_STATEMENT: usize = 1000;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct NewPlan {
    pub tariff: Tariff,
    /// For each tenant that has not been given its own.
    pub limits: Limits,
    /// Whether only its own tenants see it.
    pub is_private: bool,
}

#[derive(Debug, Clone)]
pub struct Plan {
    pub name: Name,
    pub version: u32,
    pub terms: NewPlan,
    /// Of this version.
    pub created_at: Time,
}

impl From<plan::Model> for Plan {
    fn from(plan::Model { name, version, is_private, tariff, limits, created_at, .. }: plan::Model) -> Self {
        Self { name, version: version.cast_unsigned(), terms: NewPlan { tariff, limits, is_private }, created_at }
    }
}

/// Fails if the books are kept in another. Returns whether they have been begun.
pub async fn check_currency(database: &impl ConnectionTrait, wanted: Currency) -> Result<bool> {
    match currency::Entity::everywhere().one(database).await? {
        Some(kept) if kept.code != wanted.code() => {
            Err(Code::InvalidRequest
                .because(format!("the books are kept in {}, and cannot change to {wanted}", kept.code)))
        }
        kept => Ok(kept.is_some()),
    }
}

impl Billing {
    /// On the first start, records the currency and the standard plan. Later, checks the currency.
    pub(crate) async fn install(&self) -> Result<()> {
        let transaction = self.database.write().await?;
        if check_currency(&transaction, self.currency()).await? {
            return Ok(());
        }
        currency::Model { code: self.currency().code().into() }.into_active_model().insert(&transaction).await?;
        self.insert_plan(&transaction, Name::fixed(STANDARD_PLAN), 1, example(Payment::Postpaid)).await?;
        Ok(transaction.commit().await?)
    }

    /// Checks that anyone who signs up can be put on this plan.
    pub async fn prepare_for_strangers(&self, name: &Name) -> Result<()> {
        let change = self.tenants.change().await?;
        if name.as_str() == PREPAID_PLAN && find(&change.transaction, name).await?.is_none() {
            self.insert_plan(&change.transaction, name.clone(), 1, example(Payment::Prepaid)).await?;
        }
        for_strangers(&change.transaction, name).await?;
        change.commit().await
    }

    pub async fn fee_for_strangers(&self, name: &Name) -> Result<Money> {
        Ok(for_strangers(self.database.read(), name).await?.tariff.monthly_fee)
    }

    pub async fn create_plan(&self, by: &Operator, name: Name, plan: NewPlan) -> Result<Plan> {
        let change = self.tenants.change().await?;
        if find(&change.transaction, &name).await?.is_some() {
            return Err(Error::already_exists("plan", name));
        }
        let row = self.insert_plan(&change.transaction, name, 1, plan).await?;
        self.tenants.audit(&change.transaction, by.actor(None), "plan.create", row.name.as_str(), detail(&row)).await?;
        change.commit().await.map(|()| row.into())
    }

    /// Makes a new version, which holds for the plan's tenants from now on. The same again changes nothing.
    pub async fn revise_plan(&self, by: &Operator, name: &Name, plan: NewPlan) -> Result<Plan> {
        let (_in_step, change) = (self.unsettled.lock().await, self.tenants.change().await?);
        let transaction = &change.transaction;
        let old = find(transaction, name).await?.ok_or_else(|| Error::not_found("plan", name))?;
        if Plan::from(old.clone()).terms == plan {
            return Ok(old.into());
        }
        upsert(transaction, vec![plan::Model { is_current: false, ..old.clone() }]).await?;
        let new = self.insert_plan(transaction, name.clone(), old.version + 1, plan).await?;

        let on_plan = account::Entity::everywhere().filter(account::Column::Plan.eq(name.clone()));
        let tenants: Vec<TenantId> =
            on_plan.select_only().column(account::Column::TenantId).into_tuple().all(transaction).await?;
        let mut books = Vec::new();
        for tenants in tenants.chunks(BOOKS_PER_STATEMENT) {
            books.extend(self.load_books(transaction, tenants, Access::Change).await?);
        }
        for book in books.iter_mut().filter(|book| !self.tenants.is_deleted(book.tenant_id)) {
            if new.tariff != old.tariff {
                book.begin_term(&new);
            }
            if new.limits != old.limits {
                change.change_limits(book.tenant_id, |own| own.moved(old.limits, new.limits)).await?;
            }
        }
        self.save_books(transaction, &mut books).await?;
        self.tenants.audit(transaction, by.actor(None), "plan.revise", name.as_str(), detail(&new)).await?;
        change.commit().await?;
        self.follow(&books).await;
        Ok(new.into())
    }

    async fn insert_plan(&self, into: &Transaction, name: Name, version: i32, plan: NewPlan) -> Result<plan::Model> {
        let NewPlan { tariff, limits, is_private } = plan;
        tariff.check()?;
        self.currency().check_payable(tariff.monthly_fee)?;
        let row =
            plan::Model { name, version, is_current: true, is_private, tariff, limits, created_at: self.clock.now() };
        Ok(row.into_active_model().insert(into).await?)
    }

    pub async fn plan(&self, _: &Operator, name: &Name) -> Result<Plan> {
        find(self.database.read(), name).await?.map(Into::into).ok_or_else(|| Error::not_found("plan", name))
    }

    pub async fn plan_of(&self, tenant: TenantId) -> Result<Plan> {
        let name = self.view_book(tenant).await?.plan.clone();
        find(self.database.read(), &name).await?.map(Into::into).ok_or_else(|| Error::not_found("plan", name))
    }

    /// Newest first.
    pub async fn plan_versions(&self, by: &Operator, name: &Name, page: &PageRequest) -> Result<Page<Plan>> {
        let rows = plan::Entity::everywhere().filter(Column::Name.eq(self.plan(by, name).await?.name));
        Ok(page.fetch::<i32, _>(self.database.read(), rows, Column::Version, Order::Desc).await?.map(Into::into))
    }

    /// Those that a tenant may see, or with none all.
    pub async fn list_plans(&self, viewer: Option<TenantId>, page: &PageRequest) -> Result<Page<Plan>> {
        let mut rows = current();
        if let Some(tenant) = viewer {
            let own = Column::Name.eq(self.view_book(tenant).await?.plan.clone());
            rows = rows.filter(sea_orm::Condition::any().add(own).add(Column::IsPrivate.eq(false)));
        }
        Ok(page.fetch::<Name, _>(self.database.read(), rows, Column::Name, Order::Asc).await?.map(Into::into))
    }
}

fn example(payment: Payment) -> NewPlan {
    let prices = STANDARD_PRICES.map(|(meter, price)| Price::flat(meter, Money::from_trillionths(price))).into();
    NewPlan {
        tariff: Tariff { payment, prices, preemptible_discount_percent: 60, ..Tariff::default() },
        ..NewPlan::default()
    }
}

/// Nobody could collect a stranger's debt.
pub(crate) async fn for_strangers(database: &impl ConnectionTrait, name: &Name) -> Result<plan::Model> {
    let plan = find(database, name).await?.filter(|plan| plan.tariff.payment == Payment::Prepaid);
    plan.ok_or_else(|| Code::Unavailable.because(format!("open sign-up needs a prepaid plan, and '{name}' is none")))
}

fn current() -> Select<plan::Entity> {
    plan::Entity::everywhere().filter(Column::IsCurrent.eq(true))
}

pub(crate) async fn find(database: &impl ConnectionTrait, name: &Name) -> Result<Option<plan::Model>> {
    Ok(current().filter(Column::Name.eq(name.clone())).one(database).await?)
}

fn detail(plan: &plan::Model) -> String {
    format!("version {}, {}", plan.version, plan.tariff.payment)
}
