//! A tenant together with its plan and its account.

use std::{fmt, str::FromStr};

use anser_base::{Code, Error, Money, Month, Name, Page, PageRequest, Result, TenantId, Transaction};
use anser_tenants::{Limits, Member, Operator, Secret, SignedIn, Tenant, TenantUpdate};
use sea_orm::{ActiveModelTrait, FromJsonQueryResult, IntoActiveModel};
use serde::{Deserialize, Serialize};

use crate::{
    AutoTopUp, Billing, Caps, Card, Payment, Promotion, Standing,
    book::{Access, Book},
    caps::check_cap,
    credits::check_line,
    entity::{account, plan, term},
    plans,
};

const MAX_LINE_CHARACTERS: usize = 200;
const MAX_ADDRESS_LINES: usize = 6;

#[derive(Debug)]
pub struct Customer {
    pub tenant: Tenant,
    pub account: Account,
}

#[derive(Debug)]
pub struct Account {
    pub plan: Name,
    pub payment: Payment,
    pub balance: Money,
    /// This month's charges, before tax.
    pub spent: Money,
    pub owed: Money,
    pub standing: Standing,
    pub promotions: Vec<Promotion>,
    pub caps: Caps,
    pub profile: Profile,
    pub card: Option<Card>,
    pub auto_top_up: Option<AutoTopUp>,
}

/// How invoices address and tax a tenant.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, FromJsonQueryResult)]
#[serde(default)]
pub struct Profile {
    /// Empty for the tenant's own.
    pub name: String,
    pub address: String,
    pub tax_id: String,
    pub tax_rate: TaxRate,
}

/// A percentage, kept as millionths of the whole.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaxRate(u32);

/// What the operator can change about an account. What is absent stays.
#[derive(Default)]
pub struct CustomerUpdate {
    pub plan: Option<Name>,
    pub cap: Option<Option<Money>>,
    pub name: Option<String>,
    pub address: Option<String>,
    pub tax_id: Option<String>,
    pub tax_rate: Option<TaxRate>,
}

/// What a tenant can change. What is absent stays.
#[derive(Default)]
pub struct OwnUpdate {
    pub cap: Option<Option<Money>>,
    pub name: Option<String>,
    pub address: Option<String>,
    pub tax_id: Option<String>,
    pub auto_top_up: Option<Option<AutoTopUp>>,
}

impl TaxRate {
    pub fn of(self, amount: Money) -> Money {
        amount.share(self.0.into(), 1_000_000)
    }
}

impl FromStr for TaxRate {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let millionths =
            text.trim_end_matches(['%', ' ']).parse().ok().filter(|it| (Money::ZERO..=Money::whole(100)).contains(it));
        let millionths = millionths.map(Money::trillionths).filter(|it| it % 100_000_000 == 0);
        let invalid = || {
            Code::InvalidRequest.because("a tax rate is a percentage from 0 to 100 with up to 4 decimals, such as 7.25")
        };
        millionths.map(|it| Self((it / 100_000_000) as u32)).ok_or_else(invalid)
    }
}

impl fmt::Display for TaxRate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.of(Money::whole(100)).with_decimals(0))
    }
}

impl Profile {
    /// Returns whether anything has changed.
    fn update(&mut self, update: &CustomerUpdate) -> Result<bool> {
        let kept = |new: &Option<String>, old: &String| new.as_deref().unwrap_or(old).trim().replace("\r\n", "\n");
        let new = Self {
            name: kept(&update.name, &self.name),
            address: kept(&update.address, &self.address),
            tax_id: kept(&update.tax_id, &self.tax_id),
            tax_rate: update.tax_rate.unwrap_or(self.tax_rate),
        };
        check_line("the name on invoices", &new.name, MAX_LINE_CHARACTERS)?;
        check_line("a tax id", &new.tax_id, MAX_LINE_CHARACTERS)?;
        if new.address.lines().count() > MAX_ADDRESS_LINES {
            return Err(Code::InvalidRequest.because(format!("an address has up to {MAX_ADDRESS_LINES} lines")));
        }
        new.address.lines().try_for_each(|line| check_line("each line of an address", line, MAX_LINE_CHARACTERS))?;
        Ok(std::mem::replace(self, new) != *self)
    }
}

impl From<&Book> for Account {
    fn from(book: &Book) -> Self {
        Self {
            plan: book.plan.clone(),
            payment: book.terms.current().tariff.payment,
            balance: book.balance(),
            spent: book.spent(),
            owed: book.debts.total(),
            standing: book.debts.standing,
            promotions: book.promotions.unspent().collect(),
            caps: book.caps,
            profile: book.profile.clone(),
            card: book.payer.card.clone(),
            auto_top_up: book.payer.auto_top_up,
        }
    }
}

impl Billing {
    /// Creates a tenant, its account and its first key, or none of them. `limits` is given the plan's.
    pub async fn create_customer(
        &self,
        by: &Operator,
        name: Name,
        update: CustomerUpdate,
        limits: impl FnOnce(Limits) -> Result<Limits>,
    ) -> Result<(Customer, Secret)> {
        let (_in_step, change) = (self.unsettled.lock().await, self.tenants.change().await?);
        let transaction = &change.transaction;
        let plan = chosen_plan(transaction, update.plan.as_ref().unwrap_or(&Name::fixed(plans::STANDARD_PLAN))).await?;
        let (tenant, secret) = change.create_tenant(by, name, limits(plan.limits)?).await?;
        let mut book = self.open_book(transaction, tenant.id, &plan).await?;
        self.update_account(by, transaction, &tenant, &mut book, &update).await?;
        // Before the key works, as that is the moment from which requests need it.
        self.update_wallet(&book, &[]);
        change.commit().await?;
        Ok((Customer { tenant, account: (&book).into() }, secret))
    }

    /// Creates a tenant for a user whom the operator has never met.
    pub async fn create_own_customer(&self, by: &SignedIn, name: Name, plan: &Name) -> Result<()> {
        let (_in_step, change) = (self.unsettled.lock().await, self.tenants.change().await?);
        let plan = plans::for_strangers(&change.transaction, plan).await?;
        let tenant = change.create_own_tenant(by, name, plan.limits).await?;
        let mut book = self.open_book(&change.transaction, tenant.id, &plan).await?;
        self.save_books(&change.transaction, std::slice::from_mut(&mut book)).await?;
        self.update_wallet(&book, &[]);
        change.commit().await
    }

    async fn open_book(&self, transaction: &Transaction, tenant: TenantId, plan: &plan::Model) -> Result<Book> {
        let now = self.clock.now();
        account::Model::new(tenant, plan.name.clone(), Month::of(now)).into_active_model().insert(transaction).await?;
        term::Model::new(tenant, 0, now.timestamp(), plan).into_active_model().insert(transaction).await?;
        self.load_book(transaction, tenant, Access::Change).await
    }

    /// A new plan prices the requests admitted from now on.
    pub async fn update_customer(
        &self,
        by: &Operator,
        name: &Name,
        update: CustomerUpdate,
        access: TenantUpdate<impl FnOnce(Limits) -> Result<Limits>>,
    ) -> Result<Customer> {
        let id = self.tenants.tenant(by, name).await?.id;
        let (_in_step, change) = (self.unsettled.lock().await, self.tenants.change().await?);
        let transaction = &change.transaction;
        let mut book = self.load_book(transaction, id, Access::Change).await?;
        if let Some(plan) = update.plan.as_ref().filter(|&plan| *plan != book.plan) {
            let (old, new) = (chosen_plan(transaction, &book.plan).await?, chosen_plan(transaction, plan).await?);
            book.begin_term(&new);
            change.change_limits(id, |own| own.moved(old.limits, new.limits)).await?;
            self.tenants
                .audit(transaction, by.actor(Some(id)), "tenant.set_plan", name.as_str(), plan.to_string())
                .await?;
        }
        let tenant = change.update_tenant(by, name, access).await?;
        self.update_account(by, transaction, &tenant, &mut book, &update).await?;
        change.commit().await?;
        self.follow(std::slice::from_ref(&book)).await;
        Ok(Customer { tenant, account: (&book).into() })
    }

    async fn update_account(
        &self,
        by: &Operator,
        transaction: &Transaction,
        tenant: &Tenant,
        book: &mut Book,
        update: &CustomerUpdate,
    ) -> Result<()> {
        let audit = |action, detail| {
            self.tenants.audit(transaction, by.actor(Some(tenant.id)), action, tenant.name.as_str(), detail)
        };
        if let Some(cap) = update.cap.filter(|&cap| cap != book.caps.operators) {
            audit("tenant.set_cap", check_cap(cap)?).await?;
            book.caps.operators = cap;
        }
        if book.profile.update(update)? {
            audit("profile.set", format!("tax at {}%", book.profile.tax_rate)).await?;
        }
        self.save_books(transaction, std::slice::from_mut(book)).await
    }

    pub async fn update_own_account(&self, by: &Member, update: OwnUpdate) -> Result<Account> {
        let OwnUpdate { cap, name, address, tax_id, auto_top_up } = update;
        self.with_book(by.tenant(), async |transaction, book| {
            let audit =
                |action, detail| self.tenants.audit(transaction, by.payer(), action, by.tenant_name().as_str(), detail);
            if let Some(cap) = cap {
                audit("cap.set", check_cap(cap)?).await?;
                book.caps.own = cap;
            }
            if book.profile.update(&CustomerUpdate { name, address, tax_id, ..CustomerUpdate::default() })? {
                audit("profile.set", String::new()).await?;
            }
            if let Some(rule) = auto_top_up {
                audit("auto_top_up.set", self.check_auto_top_up(book, rule)?).await?;
                book.payer.auto_top_up = rule;
            }
            Ok((&*book).into())
        })
        .await
    }

    pub async fn account(&self, tenant: TenantId) -> Result<Account> {
        Ok((&self.view_book(tenant).await?).into())
    }

    pub async fn customer(&self, by: &Operator, name: &Name) -> Result<Customer> {
        let tenant = self.tenants.tenant(by, name).await?;
        Ok(Customer { account: self.account(tenant.id).await?, tenant })
    }

    pub async fn list_customers(&self, by: &Operator, page: &PageRequest) -> Result<Page<Customer>> {
        let Page { items, next } = self.tenants.list_tenants(by, page).await?;
        let ids: Vec<_> = items.iter().map(|tenant| tenant.id).collect();
        let books = self.load_books(self.database.read(), &ids, Access::Read).await?;
        let join = |tenant: Tenant| {
            let index = books.binary_search_by_key(&tenant.id, |book| book.tenant_id).ok()?;
            Some(Customer { tenant, account: (&books[index]).into() })
        };
        Ok(Page { items: items.into_iter().filter_map(join).collect(), next })
    }
}

impl account::Model {
    fn new(tenant_id: TenantId, plan: Name, open_month: Month) -> Self {
        let (posted, accrued, posted_at, uninvoiced, stored_mib, stored_until) = Default::default();
        let (promotions, debts, profile, caps, alerts, payer) = Default::default();
        Self {
            tenant_id,
            plan,
            posted,
            accrued,
            posted_at,
            uninvoiced,
            open_month,
            stored_mib,
            stored_until,
            stored_bytes: Default::default(),
            promotions,
            debts,
            profile,
            caps,
            alerts,
            payer,
        }
    }
}

async fn chosen_plan(transaction: &Transaction, name: &Name) -> Result<plan::Model> {
    let plan = plans::find(transaction, name).await?;
    plan.ok_or_else(|| Code::InvalidRequest.because(format!("there is no plan named '{name}'")))
}
