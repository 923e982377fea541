//! The tables. Nothing outside this crate sees them.

pub mod currency {
    use sea_orm::entity::prelude::*;

    /// One row: the currency that every amount is in.
    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "currency")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub code: String,
    }

    anser_base::entity!();
}

pub mod plan {
    use anser_base::Name;
    use sea_orm::entity::prelude::*;

    /// One version of a plan. Only `is_current` ever changes.
    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "plans")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub name: Name,
        #[sea_orm(primary_key, auto_increment = false)]
        pub version: i32,
        pub is_current: bool,
        pub is_private: bool,
        pub tariff: crate::Tariff,
        pub limits: anser_tenants::Limits,
        pub created_at: DateTimeUtc,
    }

    anser_base::entity!();
}

pub mod term {
    use anser_base::{Name, TenantId};
    use sea_orm::entity::prelude::*;

    /// It has its own copy of the prices, so that nothing can reprice it.
    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "terms")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub tenant_id: TenantId,
        #[sea_orm(primary_key, auto_increment = false)]
        pub number: i32,
        pub starts_at: i64,
        pub plan: Name,
        pub version: i32,
        pub tariff: crate::Tariff,
    }

    anser_base::entity!(TenantId);
}

pub mod account {
    use anser_base::{Money, Month, Name, TenantId};
    use sea_orm::entity::prelude::*;

    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "accounts")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub tenant_id: TenantId,
        /// That of the current term.
        pub plan: Name,
        /// The sum of the tenant's transfers.
        pub posted: Money,
        /// Charges that are not in the ledger yet, and when that last got them.
        pub accrued: Money,
        pub posted_at: i64,
        /// Charges that are on no invoice yet.
        pub uninvoiced: Money,
        /// The first month that has not been closed.
        pub open_month: Month,
        /// What the tenant stores, and up to when that has been metered.
        pub stored_mib: i64,
        pub stored_until: i64,
        pub stored_bytes: crate::metering::StoredBytes,
        pub promotions: crate::book::Promotions,
        pub debts: crate::book::Debts,
        pub profile: crate::Profile,
        pub caps: crate::Caps,
        pub alerts: crate::book::Alerts,
        pub payer: crate::payments::Payer,
    }

    anser_base::entity!(TenantId);
}

pub mod period {
    use anser_base::{Money, Month, TenantId};
    use sea_orm::entity::prelude::*;

    /// A tenant's month, summed up.
    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "periods")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub tenant_id: TenantId,
        #[sea_orm(primary_key, auto_increment = false)]
        pub month: Month,
        pub tally: crate::pricing::Tally,
        /// What the tally costs, with the fees up to `rated_at`.
        pub charged: Money,
        pub rated_at: i64,
        pub percentile_is_stale: bool,
        /// The tally as far as invoices have had it. Once the month is closed, any more is late.
        pub invoiced: Option<crate::pricing::Tally>,
        pub has_late_usage: bool,
    }

    anser_base::entity!(TenantId);
}

pub mod transfer {
    use anser_base::{Money, TenantId, TransferId};
    use sea_orm::entity::prelude::*;

    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "ledger")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: TransferId,
        pub tenant_id: TenantId,
        pub time: DateTimeUtc,
        pub kind: crate::TransferKind,
        pub debit: crate::LedgerAccount,
        pub credit: crate::LedgerAccount,
        pub amount: Money,
        pub note: String,
        /// Names the call that asked for the transfer, so that a repeat of it moves nothing.
        pub reference: Option<String>,
    }

    anser_base::entity!(TenantId);
}

pub mod bucket {
    use anser_base::{KeyId, Month, SourceId, TenantId};
    use sea_orm::entity::prelude::*;

    /// A minute's usage. Everything else about usage can be worked out again from these.
    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "usage_buckets")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub tenant_id: TenantId,
        /// Minutes since 1970, UTC.
        #[sea_orm(primary_key, auto_increment = false)]
        pub minute: i64,
        #[sea_orm(primary_key, auto_increment = false)]
        pub product: crate::Product,
        /// These two are nil where there is none.
        #[sea_orm(primary_key, auto_increment = false)]
        pub source_id: SourceId,
        #[sea_orm(primary_key, auto_increment = false)]
        pub key_id: KeyId,
        #[sea_orm(primary_key, auto_increment = false)]
        pub term: i32,
        /// The month whose invoice has it: its own, unless it came late.
        #[sea_orm(primary_key, auto_increment = false)]
        pub billed_in: Month,
        pub steps: i64,
    }

    anser_base::entity!(TenantId);
}

pub mod day {
    use anser_base::{KeyId, Month, SourceId, TenantId};
    use sea_orm::entity::prelude::*;

    /// The buckets of a day, summed, for reports.
    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "usage_days")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub tenant_id: TenantId,
        #[sea_orm(primary_key, auto_increment = false)]
        pub day: i64,
        #[sea_orm(primary_key, auto_increment = false)]
        pub product: crate::Product,
        #[sea_orm(primary_key, auto_increment = false)]
        pub source_id: SourceId,
        #[sea_orm(primary_key, auto_increment = false)]
        pub key_id: KeyId,
        #[sea_orm(primary_key, auto_increment = false)]
        pub term: i32,
        #[sea_orm(primary_key, auto_increment = false)]
        pub billed_in: Month,
        pub steps: i64,
    }

    anser_base::entity!(TenantId);
}

pub mod sample {
    use anser_base::TenantId;
    use sea_orm::entity::prelude::*;

    /// All of a tenant's requests in a minute, for pricing by QPS.
    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "usage_samples")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub tenant_id: TenantId,
        #[sea_orm(primary_key, auto_increment = false)]
        pub minute: i64,
        #[sea_orm(primary_key, auto_increment = false)]
        pub term: i32,
        pub requests: i64,
    }

    anser_base::entity!(TenantId);
}

pub mod source {
    use anser_base::{Name, SourceId, TenantId};
    use sea_orm::entity::prelude::*;

    /// The name and labels of an endpoint or a workload. The row outlives it.
    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "usage_sources")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub tenant_id: TenantId,
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: SourceId,
        pub name: Name,
        pub labels: crate::Labels,
    }

    anser_base::entity!(TenantId);
}

pub mod journal {
    use anser_base::JournalId;
    use sea_orm::entity::prelude::*;

    /// How much of a journal file is in the buckets. The row outlives the file, in case a copy turns up.
    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "journals")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: JournalId,
        pub settled_records: i64,
    }

    anser_base::entity!();
}

pub mod lease {
    use anser_base::{GatewayId, KeyId, Money, TenantId};
    use sea_orm::entity::prelude::*;

    /// The part of a budget that one gateway holds, including what it has spent but not yet settled.
    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "credit_leases")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub tenant_id: TenantId,
        /// Nil for the tenant's own budget.
        #[sea_orm(primary_key, auto_increment = false)]
        pub key_id: KeyId,
        #[sea_orm(primary_key, auto_increment = false)]
        pub gateway_id: GatewayId,
        pub amount: Money,
        pub expires_at: DateTimeUtc,
    }

    anser_base::entity!(TenantId);
}

pub mod key_cap {
    use anser_base::{KeyId, Money, TenantId};
    use sea_orm::entity::prelude::*;

    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "key_caps")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub tenant_id: TenantId,
        #[sea_orm(primary_key, auto_increment = false)]
        pub key_id: KeyId,
        pub amount: Money,
    }

    anser_base::entity!(TenantId);
}

pub mod counter {
    use sea_orm::entity::prelude::*;

    /// The last number that a series of documents has used. Unlike a sequence, it rolls back with its transaction.
    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "document_counters")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub series: String,
        pub last_number: i64,
    }

    anser_base::entity!();
}

pub mod invoice {
    use anser_base::{InvoiceId, Month, TenantId};
    use sea_orm::entity::prelude::*;

    /// An invoice or a credit note. It never changes.
    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "invoices")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: InvoiceId,
        pub tenant_id: TenantId,
        pub number: String,
        /// An invoice has the first of these, and a credit note the second.
        pub closes: Option<Month>,
        pub corrects: Option<String>,
        pub document: crate::Invoice,
        pub reference: Option<String>,
    }

    anser_base::entity!(TenantId);
}

pub mod payment {
    use anser_base::{Money, PaymentId, TenantId};
    use sea_orm::entity::prelude::*;

    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "payments")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: PaymentId,
        pub tenant_id: TenantId,
        pub purpose: crate::Purpose,
        pub state: crate::PaymentState,
        pub amount: Money,
        /// What the ledger has had taken back.
        pub refunded: Money,
        pub disputed: Money,
        /// Refunds that are still in the outbox.
        pub refunding: Money,
        /// The processor's names for it.
        pub checkout_id: Option<String>,
        pub intent_id: Option<String>,
        /// The operator's words, or why it failed.
        pub note: String,
        pub reference: Option<String>,
        pub created_at: DateTimeUtc,
    }

    anser_base::entity!(TenantId);
}

pub mod outbox {
    use anser_base::{OutboxId, TenantId};
    use sea_orm::entity::prelude::*;

    /// A call to the outside, stored with the change that asks for it. Its id is its idempotency key.
    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "outbox")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: OutboxId,
        pub tenant_id: TenantId,
        pub lane: crate::outbox::Lane,
        pub job: crate::outbox::Job,
        pub attempts: i32,
        /// Null once it is done or given up.
        pub next_at: Option<DateTimeUtc>,
        pub last_error: Option<String>,
        pub created_at: DateTimeUtc,
    }

    anser_base::entity!(TenantId);
}
