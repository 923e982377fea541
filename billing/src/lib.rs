//! From an answered request to a paid invoice.
//!
//! ```text
//! reserve -> Charge -> record -> journal -> settle -> buckets, tally -> ledger -> invoice -> payment
//! (memory)             (a write per batch)  (each second)               (hourly)  (monthly)  (outbox)
//! ```
//!
//! [`pricing`] turns a month's tally into lines. A [`book::Book`] is one tenant's account in memory, for the length
//! of one transaction, and every change to money is made through one.

mod accounts;
mod admission;
mod book;
mod caps;
mod closure;
mod credits;
mod entity;
mod invoices;
mod metering;
mod migration;
mod notices;
mod outbox;
mod payments;
mod plans;
mod pricing;
mod reports;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
#[cfg(test)]
mod tests;
mod upkeep;

use std::{
    path::Path,
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use anser_base::{Clock, Currency, Database, GatewayId, Result, TenantId, secret::Sealer};
use anser_tenants::Tenants;
use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};

pub use accounts::{Account, Customer, CustomerUpdate, OwnUpdate, Profile, TaxRate};
pub use admission::{Charge, Generated, release_all_leases};
pub use book::{AlertSettings, LedgerAccount, Promotion, Standing, TransferKind};
pub use caps::{Caps, KeyCap};
pub use credits::{Credit, Transfer};
pub use invoices::{Invoice, InvoiceLine, Issued, TraceRow};
pub use metering::{
    Holding, Labels, SETTLE_INTERVAL, Stint, Stored,
    journal::{gateway_id, journals_in},
};
pub use migration::SCHEMA;
pub use notices::{Courier, Delivery};
pub use outbox::{Lane, OUTBOX_INTERVAL};
pub use payments::{AutoTopUp, Card, Checkout, PaymentRecord, PaymentState, Purpose, processor};
pub use plans::{NewPlan, PREPAID_PLAN, Plan, STANDARD_PLAN, check_currency};
pub use pricing::{Item, Line, Meter, Payment, Price, Product, Qps, Quantity, Tariff, Tier, Tiering};
pub use reports::{Estimate, Group, Load, Revenue, Spell, Usage, UsageLine, Verdict};
pub use upkeep::REVIEW_INTERVAL;

use crate::metering::journal;

#[derive(Debug, Clone)]
pub struct Settings {
    pub currency: Currency,
    /// Who the invoices are from, in as many lines as it takes.
    pub issuer: String,
    /// How long a month stays open for usage that is still on its way.
    pub close_after: Duration,
    /// From an invoice's issue until it is due.
    pub due_after: Duration,
    /// From then until the tenant is suspended. Absent for never.
    pub suspend_after: Option<Duration>,
}

/// What billing stands on.
pub struct Services {
    pub database: Database,
    pub clock: Clock,
    pub tenants: Arc<Tenants>,
    pub courier: Arc<dyn Courier>,
    /// Without one, the operator records payments.
    pub processor: Option<Arc<dyn processor::Processor>>,
}

pub struct Billing {
    database: Database,
    clock: Clock,
    tenants: Arc<Tenants>,
    courier: Arc<dyn Courier>,
    processor: Option<Arc<dyn processor::Processor>>,
    rules: Arc<book::Rules>,
    sealer: Sealer,
    gateway: GatewayId,
    wallets: RwLock<HashMap<TenantId, Arc<admission::Wallet>>>,
    being_served: Mutex<foldhash::HashSet<(Lane, TenantId)>>,
    /// Tenants for which this gateway lacks credit that others hold.
    shortages: tokio::sync::broadcast::Sender<TenantId>,
    /// Of this run of the gateway.
    unsettled_records: AtomicU64,
    journal: Mutex<journal::Writer>,
    /// Journal files that are not yet wholly in the database, oldest first.
    ///
    /// Whoever changes both the database and a wallet holds this lock, so the two never disagree.
    unsettled: tokio::sync::Mutex<Vec<journal::Reader>>,
}

impl Billing {
    /// Opens the books, and bills whatever the last run of this gateway left in `journal_folder`.
    pub async fn open(
        Services { database, clock, tenants, courier, processor }: Services,
        settings: Settings,
        journal_folder: &Path,
    ) -> Result<Arc<Self>> {
        database.upgrade(&[SCHEMA]).await?;
        let gateway = journal::gateway_id(journal_folder)?;
        let mut unsettled = journal::left_over(journal_folder)?;
        let (writer, reader) = journal::create(journal_folder)?;
        unsettled.push(reader);
        let rules = book::Rules {
            settings,
            chargeable: processor.as_ref().map(|it| it.limits()),
            can_mail: courier.can_mail(),
        };
        let billing = Self {
            sealer: Sealer::new(&tenants.keyring, "webhook secrets"),
            database,
            clock,
            tenants,
            courier,
            processor,
            rules: Arc::new(rules),
            gateway,
            wallets: RwLock::default(),
            being_served: Mutex::default(),
            shortages: tokio::sync::broadcast::Sender::new(admission::MAX_SHORTAGES),
            unsettled_records: 0.into(),
            journal: Mutex::new(writer),
            unsettled: unsettled.into(),
        };
        billing.install().await?;
        billing.settle().await?;
        billing.release_leases().await?;
        billing.follow_accounts(&billing.all_tenants().await?).await?;
        Ok(Arc::new(billing))
    }

    /// Brings the ledger up to date and gives back this gateway's credit.
    /// What is recorded after this waits in the journal for the next start.
    pub async fn close(&self) -> Result<()> {
        self.settle().await?;
        self.post().await?;
        self.release_leases().await
    }

    pub fn currency(&self) -> Currency {
        self.rules.settings.currency
    }
}
