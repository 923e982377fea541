//! The tables. Nothing outside this crate sees them.

pub mod model {
    use anser_base::{ModelId, Name, TenantId};
    use sea_orm::entity::prelude::*;

    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "models")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: ModelId,
        pub tenant_id: TenantId,
        pub name: Name,
        /// Only ever rises, so that a number never names two different versions.
        pub last_version: i32,
        pub created_at: DateTimeUtc,
    }

    anser_base::entity!(TenantId);
}

pub mod version {
    use anser_base::{ModelId, TenantId, VersionId};
    use sea_orm::entity::prelude::*;

    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "model_versions")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: VersionId,
        pub tenant_id: TenantId,
        pub model_id: ModelId,
        pub number: i32,
        /// The model or its handler, among the files. Empty for a server that has none.
        pub main_file: String,
        /// Present if it runs code.
        pub program: Option<crate::Program>,
        pub files: crate::models::Files,
        pub size_bytes: i64,
        /// What counts against the quota: the size, and the disk blocks of a great many files.
        pub quota_bytes: i64,
        /// These two are known once the version has had its trial.
        pub signature: Option<crate::models::StoredSignature>,
        pub findings: Option<crate::scratch::Findings>,
        pub lineage: Option<anser_provisioner::Lineage>,
        pub created_at: DateTimeUtc,
    }

    anser_base::entity!(TenantId);
}

pub mod endpoint {
    use anser_base::{EndpointId, Name, TenantId, VersionId};
    use sea_orm::entity::prelude::*;

    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "endpoints")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: EndpointId,
        pub tenant_id: TenantId,
        pub name: Name,
        pub version_id: VersionId,
        pub candidate_version_id: Option<VersionId>,
        pub traffic: Option<crate::Traffic>,
        /// Unlike the others, this version can be deleted.
        pub previous_version_id: Option<VersionId>,
        pub options: crate::Options,
        pub created_at: DateTimeUtc,
        pub deployed_at: DateTimeUtc,
    }

    anser_base::entity!(TenantId);
}

pub mod tuning {
    use anser_base::{EndpointId, TenantId, VersionId};
    use sea_orm::entity::prelude::*;

    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "tunings")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub endpoint_id: EndpointId,
        #[sea_orm(primary_key, auto_increment = false)]
        pub version_id: VersionId,
        #[sea_orm(primary_key, auto_increment = false)]
        pub hardware: String,
        pub tenant_id: TenantId,
        pub tuning: crate::Tuning,
    }

    anser_base::entity!(TenantId);
}

pub mod index {
    use anser_base::{IndexId, Name, TenantId};
    use sea_orm::entity::prelude::*;

    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "indexes")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: IndexId,
        pub tenant_id: TenantId,
        /// Absent once it is deleted, while its vectors are being removed.
        pub name: Option<Name>,
        pub definition: crate::Definition,
        /// Only those about replicas and labels apply.
        pub options: crate::Options,
        /// These three are sums over its vectors.
        pub count: i64,
        pub size_bytes: i64,
        pub memory_bytes: i64,
        pub created_at: DateTimeUtc,
    }

    anser_base::entity!(TenantId);
}

pub mod vector {
    use anser_base::{IndexId, TenantId};
    use sea_orm::entity::prelude::*;

    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "vectors")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub index_id: IndexId,
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: String,
        pub tenant_id: TenantId,
        pub size_bytes: i32,
        pub memory_bytes: i32,
        pub metadata: Option<String>,
        pub text: Option<String>,
        pub vector: Vec<u8>,
    }

    anser_base::entity!(TenantId);
}
