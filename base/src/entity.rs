//! The tables that concern the installation as a whole.

pub mod key {
    use sea_orm::entity::prelude::*;

    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "keyring")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub generation: i32,
        /// With the master key.
        pub sealed: Vec<u8>,
        pub created_at: DateTimeUtc,
        pub retires_at: Option<DateTimeUtc>,
    }

    crate::entity!();
}

pub mod gateway {
    use sea_orm::entity::prelude::*;

    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "gateways")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: crate::GatewayId,
        pub name: String,
        /// Where the others reach it. Absent for one that tolerates no others.
        pub address: Option<String>,
        pub version: String,
        pub started_at: DateTimeUtc,
        /// By its own clock, so others look only at whether it changes.
        pub seen_at: DateTimeUtc,
    }

    crate::entity!();
}

pub mod leader {
    use sea_orm::entity::prelude::*;

    /// One row. Its key is what changes, as that is what a `KEY SHARE` lock holds off.
    #[derive(Debug, Clone, Copy, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "leader")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub term: i64,
        pub gateway_id: Option<crate::GatewayId>,
    }

    crate::entity!();
}
