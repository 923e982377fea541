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
        /// The row stays, because the books refer to it.
        pub deleted_at: Option<DateTimeUtc>,
        /// Whether all that a deleted tenant had has been removed.
        pub is_emptied: bool,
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

pub mod user {
    use anser_base::UserId;
    use sea_orm::entity::prelude::*;

    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "users")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: UserId,
        pub email: crate::users::Email,
        pub name: String,
        pub password_hash: Option<String>,
        /// How the provider of single sign-on knows the user.
        pub subject: Option<String>,
        pub is_operator: bool,
        pub tenants_made: i32,
        pub link_hash: Option<Vec<u8>>,
        pub link_expires_at: Option<DateTimeUtc>,
        pub created_at: DateTimeUtc,
        /// The row stays, because usage refers to it.
        pub deleted_at: Option<DateTimeUtc>,
        pub revision: i64,
    }

    anser_base::entity!();
}

pub mod membership {
    use anser_base::{KeyId, TenantId, UserId};
    use sea_orm::entity::prelude::*;

    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "memberships")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: KeyId,
        pub tenant_id: TenantId,
        pub user_id: UserId,
        pub role: crate::Role,
        pub joined_at: DateTimeUtc,
        pub has_left: bool,
        pub revision: i64,
    }

    anser_base::entity!(TenantId);
}

pub mod sign_in {
    use anser_base::{SignInId, UserId};
    use sea_orm::entity::prelude::*;

    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "sign_ins")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: SignInId,
        pub user_id: UserId,
        pub hash: Vec<u8>,
        pub kind: crate::users::SignInKind,
        pub device: String,
        pub address: String,
        pub created_at: DateTimeUtc,
        pub expires_at: DateTimeUtc,
        pub is_revoked: bool,
        pub revision: i64,
    }

    anser_base::entity!();
}

pub mod invitation {
    use anser_base::{InvitationId, KeyId, TenantId};
    use sea_orm::entity::prelude::*;

    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "invitations")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: InvitationId,
        /// These two are absent in an invitation to be an operator.
        pub tenant_id: Option<TenantId>,
        pub role: Option<crate::Role>,
        pub email: crate::users::Email,
        pub hash: Vec<u8>,
        pub invited_by: String,
        /// Absent if an operator made it.
        pub inviter: Option<KeyId>,
        pub created_at: DateTimeUtc,
        pub expires_at: DateTimeUtc,
    }

    anser_base::entity!(TenantId);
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
