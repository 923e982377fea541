//! The tables. Nothing outside this crate sees them.

pub mod revision {
    use sea_orm::entity::prelude::*;

    /// One row, whose number rises with each change to who may do what.
    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "access_revision")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: i32,
        pub revision: i64,
    }

    anser_base::entity!();
}

pub mod tenant {
    use anser_base::{Name, TenantId};
    use sea_orm::entity::prelude::*;

    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "tenants")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: TenantId,
        pub name: Name,
        pub suspended: bool,
        /// Suspended by billing, until it has paid.
        pub in_arrears: bool,
        pub limits: crate::Limits,
        pub created_at: DateTimeUtc,
        pub revision: i64,
    }

    anser_base::entity!(Id);
}

pub mod api_key {
    use anser_base::{KeyId, Name, TenantId};
    use sea_orm::entity::prelude::*;

    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "api_keys")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: KeyId,
        pub tenant_id: TenantId,
        pub name: Name,
        pub hash: Vec<u8>,
        pub hint: String,
        pub role: crate::Role,
        /// Absent if the key may do all that its role may, now and in later versions.
        pub scopes: Option<crate::access::Grant>,
        pub created_at: DateTimeUtc,
        pub expires_at: Option<DateTimeUtc>,
        /// The row stays, because usage refers to it.
        pub revoked_at: Option<DateTimeUtc>,
        pub revision: i64,
    }

    anser_base::entity!(TenantId);
}

pub mod operator_key {
    use anser_base::KeyId;
    use sea_orm::entity::prelude::*;

    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "operator_keys")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: KeyId,
        pub hash: Vec<u8>,
        pub hint: String,
        pub created_at: DateTimeUtc,
        pub expires_at: Option<DateTimeUtc>,
        pub revision: i64,
    }

    anser_base::entity!();
}

pub mod audit_event {
    use anser_base::{AuditEventId, TenantId};
    use sea_orm::entity::prelude::*;

    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "audit_events")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: AuditEventId,
        pub tenant_id: Option<TenantId>,
        pub time: DateTimeUtc,
        pub actor: String,
        pub action: String,
        pub subject: String,
        pub detail: String,
    }

    anser_base::entity!(TenantId);
}

pub mod replay {
    use sea_orm::entity::prelude::*;

    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "idempotent_replies")]
    pub struct Model {
        /// A hash of the caller and its idempotency key.
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: String,
        pub fingerprint: Vec<u8>,
        pub status: i32,
        pub sealed_body: Vec<u8>,
        pub created_at: DateTimeUtc,
    }

    anser_base::entity!();
}
