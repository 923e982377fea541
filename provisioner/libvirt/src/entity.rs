//! The tables. Nothing outside this crate sees them.

pub mod host {
    use anser_base::{HostId, Name};
    use sea_orm::entity::prelude::*;

    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "hosts")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: HostId,
        pub name: Name,
        pub intent: crate::Intent,
        /// These two are set when it joins.
        pub address: Option<String>,
        pub certificate: Option<String>,
        /// What it last reported, so that work can queue for it while it is silent.
        pub inventory: Json,
        pub created_at: DateTimeUtc,
    }

    anser_base::entity!();
}

pub mod image {
    use anser_base::Name;
    use sea_orm::entity::prelude::*;

    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "vm_images")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub name: Name,
        pub sha256: String,
        pub file_bytes: i64,
        pub disk_bytes: i64,
        pub needs_bios: bool,
        pub login: String,
        pub created_at: DateTimeUtc,
    }

    anser_base::entity!();
}
