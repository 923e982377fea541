//! Prepaid credit and spending caps are leased from the database in slices and spent in memory, so
//! that they hold under any concurrency without a database call for each request.

mod charge;
mod handback;
mod lease;
mod purse;

use std::{sync::Arc, time::Duration};

use anser_base::{Code, Database, Error, KeyId, Money, Result, SourceId, TenantId, Unscoped};
use anser_tenants::Member;
pub use charge::{Charge, Generated};
pub(crate) use handback::MAX_SHORTAGES;
pub(crate) use lease::{Budget, Limit};
use parking_lot::Mutex;
use sea_orm::{ColumnTrait, QueryFilter};
use tokio::sync::Notify;

use self::{
    lease::{Grant, Obstacle, Want},
    purse::{Hold, Holder, METERS, Purse, Steps},
};
use crate::{
    Billing, Payment,
    book::{Access, Book},
    entity,
    metering::journal::Record,
};

/// How long a gateway admits requests on a lease without renewing it.
const USABLE_FOR: Duration = Duration::from_mins(4);
/// When others may take the credit of a silent gateway. The gap lets the slowest request finish and settle.
pub(crate) const EXPIRES_AFTER: Duration = Duration::from_mins(15);
/// How long a request waits for a lease before it is refused.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// What is held for a request whose engine time is not known.
const LEAST_ENGINE_TIME: Duration = Duration::from_micros(100);

pub(crate) struct Wallet {
    tenant: TenantId,
    pub purse: Mutex<Purse>,
    renewed: Notify,
    /// Taken before the lock that all tenants share, so that each has at most one call waiting for that.
    pub turn: Arc<tokio::sync::Mutex<()>>,
}

/// A quarter of what is free, so slices shrink as a budget runs low, but enough for a request if there is.
fn slice(free: Money, needed: Money) -> Money {
    free.divided_by(4).max(needed).min(free).max(Money::ZERO)
}

/// A lease is only a hold, so another gateway's stops no workload.
pub(crate) fn check_time(terms: &crate::pricing::Terms, budget: Option<Budget>) -> Result<()> {
    let spent = budget.filter(|it| it.left + it.held_elsewhere <= Money::ZERO && terms.current().tariff.prices_time());
    spent.map_or(Ok(()), |budget| Err(budget.limit.refusal()))
}

impl Billing {
    /// Sets aside the price of one request. It waits only if there is no lease to spend.
    ///
    /// Engine time is metered only if some is expected.
    pub async fn reserve(
        self: &Arc<Self>,
        member: &Member,
        source: SourceId,
        engine_time: Option<Duration>,
    ) -> Result<Charge> {
        let nanos = engine_time.map_or(0, |time| time.max(LEAST_ENGINE_TIME).as_nanos() as u64);
        let mut charge =
            Charge { wallet: self.wallet(member.tenant())?, key: member.key(), source, hold: Hold::default() };
        self.extend(&mut charge, [1, 0, nanos, 0, 0]).await.map(|()| charge)
    }

    /// For a call that counts as several requests.
    pub async fn reserve_requests(self: &Arc<Self>, charge: &mut Charge, more: u64) -> Result<()> {
        self.extend(charge, [more, 0, 0, 0, 0]).await
    }

    /// Adds the most tokens that the request can use. [`Charge::count`] gives back the rest.
    pub async fn reserve_tokens(self: &Arc<Self>, charge: &mut Charge, most: u64) -> Result<()> {
        self.extend(charge, [0, most, 0, 0, 0]).await
    }

    /// Raises what is set aside for generating text to `most`. [`Charge::count_generated`] gives back the rest.
    pub async fn reserve_generated(self: &Arc<Self>, charge: &mut Charge, most: Generated) -> Result<()> {
        let [.., input, output] = charge.hold.steps;
        self.extend(charge, [0, 0, 0, most.input.saturating_sub(input), most.output.saturating_sub(output)]).await
    }

    async fn extend(self: &Arc<Self>, Charge { wallet, key, hold, .. }: &mut Charge, more: Steps) -> Result<()> {
        let unreachable = || Code::Unavailable.because("credit cannot be checked just now");
        loop {
            let renewed = {
                let (mut purse, now) = (wallet.purse.lock(), self.clock.micros());
                let outcome = purse.extend(hold, *key, more, now);
                for holder in [None].into_iter().chain(hold.is_on_key.then_some(Some(*key))) {
                    if purse.lease_of(holder).claim_renewal(now) {
                        // A task of its own, so that a client that hangs up cannot leave a renewal half done.
                        tokio::spawn(Arc::clone(self).renew(Arc::clone(wallet), holder));
                    }
                }
                match outcome {
                    Ok(()) => return Ok(()),
                    Err(Obstacle::Refused(limit)) => return Err(limit.refusal()),
                    Err(Obstacle::Unreachable) => return Err(unreachable()),
                    Err(Obstacle::NeedsLease) => {
                        Box::pin(tokio::time::timeout(LONGEST_WAIT, wallet.renewed.notified()))
                    }
                }
            };
            renewed.await.map_err(|_| unreachable())?;
        }
    }

    /// Whether a tenant may run something that is paid for by time. It asks no database.
    pub fn check_funds(&self, tenant: TenantId) -> Result<()> {
        self.tenants.check_not_suspended(tenant)?;
        let wallet = self.wallet(tenant)?;
        let purse = wallet.purse.lock();
        if purse.lease.budget.is_some_and(|it| it.left <= Money::ZERO && it.held_elsewhere > Money::ZERO) {
            // Or the others would spend what the workload is about to.
            let _ = self.shortages.send(tenant);
        }
        check_time(&purse.terms, purse.lease.budget)
    }

    /// A tenant that another gateway has only just created has nobody to wait behind.
    pub(crate) async fn turn(&self, tenant: TenantId) -> Option<tokio::sync::OwnedMutexGuard<()>> {
        let turn = self.wallets.read().get(&tenant).map(|wallet| Arc::clone(&wallet.turn))?;
        Some(turn.lock_owned().await)
    }

    pub(crate) fn wallet(&self, tenant: TenantId) -> Result<Arc<Wallet>> {
        let wallet = self.wallets.read().get(&tenant).cloned();
        wallet.ok_or_else(|| Error::internal(format_args!("tenant {tenant} has no account")))
    }

    /// Follows a book that has been committed, and in the same instant lets go of the records that it has taken in.
    pub(crate) fn update_wallet(&self, book: &Book, settled: &[Record]) {
        let new = || Wallet {
            tenant: book.tenant_id,
            purse: Purse::new(Arc::clone(&book.terms)).into(),
            renewed: Notify::new(),
            turn: Arc::default(),
        };
        let known = self.wallets.read().get(&book.tenant_id).cloned();
        let wallet = known
            .unwrap_or_else(|| Arc::clone(self.wallets.write().entry(book.tenant_id).or_insert_with(|| new().into())));
        let period = book.rows.periods.get(&book.month());
        let used = METERS.map(|meter| period.map_or(0, |period| period.tally.total(|product| product.meter == meter)));
        let mut purse = wallet.purse.lock();
        for &Record { usage, steps, held, is_on_key } in settled {
            purse.settled(usage.product.meter, steps, held, is_on_key.then_some(usage.key));
        }
        purse.follow(Arc::clone(&book.terms), book.month(), used);
        purse.lease.follow(self.budget(book));
    }

    /// The tighter of the tenant's credit and its cap.
    pub(crate) fn budget(&self, book: &Book) -> Option<Budget> {
        let credit = (book.terms.current().tariff.payment == Payment::Prepaid).then(|| Budget {
            limit: Limit::Credit,
            left: book.balance() - self.held_elsewhere(book, None),
            held_elsewhere: self.held_elsewhere(book, None),
            exhausted_until: if book.balance() < Money::ZERO { i64::MAX } else { 0 },
        });
        let cap = book.caps.effective().map(|cap| self.budget_under_cap(book, None, cap, book.spent()));
        credit.into_iter().chain(cap).min_by_key(|budget| (-budget.exhausted_until, budget.left))
    }

    pub(crate) fn budget_under_cap(&self, book: &Book, holder: Holder, cap: Money, spent: Money) -> Budget {
        Budget {
            limit: if holder.is_some() { Limit::KeyCap } else { Limit::Cap },
            left: cap - spent - self.held_elsewhere(book, holder),
            held_elsewhere: self.held_elsewhere(book, holder),
            exhausted_until: if spent >= cap && spent > Money::ZERO {
                book.month().end().timestamp_micros()
            } else {
                0
            },
        }
    }

    fn held_elsewhere(&self, book: &Book, holder: Holder) -> Money {
        let leases =
            book.rows.leases.iter().filter(|row| row.key_id == column(holder) && row.gateway_id != self.gateway);
        leases.filter(|row| row.expires_at > book.now).map(|row| row.amount).sum()
    }

    /// Reduces this gateway's lease by what has been settled.
    pub(crate) fn use_up_lease(&self, book: &mut Book, holder: Holder, amount: Money) {
        let own =
            book.rows.leases.iter_mut().find(|row| (row.key_id, row.gateway_id) == (column(holder), self.gateway));
        own.into_iter().for_each(|row| row.amount = (row.amount - amount).max(Money::ZERO));
    }

    async fn renew(self: Arc<Self>, wallet: Arc<Wallet>, holder: Holder) {
        let in_step = self.unsettled.lock().await;
        let wanted = wallet.purse.lock().lease_of(holder).begin_renewal(self.clock.micros());
        if let Some(want @ Want { needed, .. }) = wanted {
            let grant = self.lease(&wallet, holder, want).await.ok();
            let must_ask = wallet.purse.lock().lease_of(holder).end_renewal(grant, needed, self.clock.micros());
            drop(in_step);
            if must_ask {
                self.ask_for_handback(wallet.tenant).await;
                wallet.purse.lock().lease_of(holder).end_asking();
            }
        }
        wallet.renewed.notify_waiters();
    }

    /// The row is set from what is `held` in memory, so a lost reply to an earlier attempt leaks nothing.
    async fn lease(&self, wallet: &Wallet, holder: Holder, want: Want) -> Result<Grant> {
        let (Want { needed, available, .. }, held) = (want, want.available + want.committed);
        let transaction = self.database.write().await?;
        let mut book = self.load_book(&transaction, wallet.tenant, Access::Change).await?;
        let (budget, cap) = match holder {
            None => (self.budget(&book), book.caps.effective()),
            Some(key) => {
                let capped = self.key_caps_in(&transaction, &book, Some(key)).await?.pop();
                capped.map(|it| (self.budget_under_cap(&book, holder, it.cap, it.spent), it.cap)).unzip()
            }
        };
        // With the rest of a cap too little for a request, the spending may never quite reach it.
        if let (Some(cap), Some(Budget { limit: Limit::Cap | Limit::KeyCap, left, .. })) = (cap, budget)
            && left + self.held_elsewhere(&book, holder) < needed
        {
            book.notify_of_cap(cap, holder.and_then(|key| self.tenants.live_key_name(key)));
        }
        let free = budget.map_or(Money::ZERO, |budget| budget.left - held);
        // Topped up, and not added to: a gateway with little traffic would come to hold nearly all.
        let amount = (slice(free + available, needed) - available).max(Money::ZERO);
        let (key_id, gateway_id) = (column(holder), self.gateway);
        let expires_at = book.now + EXPIRES_AFTER;
        book.rows.leases.retain(|row| (row.key_id, row.gateway_id) != (key_id, gateway_id));
        book.rows.leases.push(entity::lease::Model {
            tenant_id: wallet.tenant,
            key_id,
            gateway_id,
            amount: held + amount,
            expires_at,
        });
        self.save_books(&transaction, std::slice::from_mut(&mut book)).await?;
        transaction.commit().await?;

        self.update_wallet(&book, &[]);
        if holder.is_some() {
            wallet.purse.lock().lease_of(holder).follow(budget);
        }
        // A cap starts anew with the month.
        let usable_until = book.month().end().min(book.now + USABLE_FOR).timestamp_micros();
        let others_hold_some = self.held_elsewhere(&book, holder) > Money::ZERO;
        Ok(Grant { amount, more_left: amount < free, others_hold_some, usable_until })
    }

    /// Those of gateways that never came back.
    pub async fn forget_expired_leases(&self) -> Result<()> {
        let expired = entity::lease::Column::ExpiresAt.lt(self.clock.now());
        entity::lease::Entity::delete_everywhere().filter(expired).exec(self.database.write_directly()).await?;
        Ok(())
    }

    pub(crate) async fn release_leases(&self) -> Result<()> {
        let _in_step = self.unsettled.lock().await;
        for wallet in self.wallets.read().values() {
            let Purse { lease, key_leases, .. } = &mut *wallet.purse.lock();
            key_leases.values_mut().chain([lease]).for_each(lease::Lease::release);
        }
        let own = entity::lease::Entity::delete_everywhere().filter(entity::lease::Column::GatewayId.eq(self.gateway));
        own.exec(self.database.write_directly()).await?;
        Ok(())
    }
}

fn column(holder: Holder) -> KeyId {
    holder.unwrap_or(KeyId(uuid::Uuid::nil()))
}

/// For a restored database, whose leases belong to gateways that will never use it.
pub async fn release_all_leases(database: &Database) -> Result<()> {
    Ok(entity::lease::Entity::delete_everywhere().exec(database.write_directly()).await.map(drop)?)
}
