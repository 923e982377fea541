//! The tables. Nothing outside this crate sees them.

pub mod workload {
    use anser_base::{Name, TenantId, WorkloadId};
    use sea_orm::entity::prelude::*;

    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "workloads")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: WorkloadId,
        pub tenant_id: TenantId,
        pub kind: crate::Kind,
        pub name: Name,
        pub spec: crate::spec::Spec,
        pub demand: crate::spec::Demand,
        /// The API writes this, and the reconciler the five after it.
        pub stop: Option<crate::reconciler::life::Stop>,
        pub state: crate::State,
        pub progress: crate::reconciler::life::Progress,
        /// In seconds since 1970.
        pub billed_until: i64,
        pub output_bytes: i64,
        /// That and its log, when an attempt last ended.
        pub kept_bytes: i64,
        pub created_at: DateTimeUtc,
    }

    anser_base::entity!(TenantId);
}

pub mod status {
    use anser_base::{Name, TenantId, WorkloadId};
    use sea_orm::entity::prelude::*;

    /// A workload without its spec, which is too large to read each second.
    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "workloads")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: WorkloadId,
        pub tenant_id: TenantId,
        pub kind: crate::Kind,
        pub name: Name,
        pub demand: crate::spec::Demand,
        pub stop: Option<crate::reconciler::life::Stop>,
        pub state: crate::State,
        pub progress: crate::reconciler::life::Progress,
        pub billed_until: i64,
        pub output_bytes: i64,
        pub kept_bytes: i64,
        pub created_at: DateTimeUtc,
    }

    anser_base::entity!(TenantId);
}

pub mod volume {
    use anser_base::{Name, TenantId, VolumeId};
    use sea_orm::entity::prelude::*;

    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "volumes")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: VolumeId,
        pub tenant_id: TenantId,
        pub purpose: crate::volumes::Purpose,
        /// Unless the tenant has named it, the id of what it belongs to.
        pub name: Name,
        pub size_bytes: i64,
        pub isolation: crate::Isolation,
        /// For VMs, the host on which it was first used.
        pub machine: Option<String>,
        pub created_at: DateTimeUtc,
    }

    anser_base::entity!(TenantId);
}

pub mod environment {
    use anser_base::{Name, TenantId, VolumeId, WorkloadId};
    use sea_orm::entity::prelude::*;

    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "environments")]
    pub struct Model {
        /// Also that of its build.
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: WorkloadId,
        pub tenant_id: TenantId,
        pub name: Name,
        pub image: Option<String>,
        pub image_secret: Option<Name>,
        /// Absent if it has nothing to build.
        pub volume_id: Option<VolumeId>,
        pub is_shared: bool,
        pub created_at: DateTimeUtc,
    }

    anser_base::entity!(TenantId);
}

pub mod archive {
    use anser_base::{ArchiveId, TenantId};
    use sea_orm::entity::prelude::*;

    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "archives")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: ArchiveId,
        pub tenant_id: TenantId,
        pub sha256: String,
        pub size_bytes: i64,
        pub used_at: DateTimeUtc,
    }

    anser_base::entity!(TenantId);
}

pub mod secret {
    use anser_base::{Name, TenantId};
    use sea_orm::entity::prelude::*;

    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "secrets")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub tenant_id: TenantId,
        #[sea_orm(primary_key, auto_increment = false)]
        pub name: Name,
        pub sealed: Vec<u8>,
        pub updated_at: DateTimeUtc,
    }

    anser_base::entity!(TenantId);
}

pub mod sweep {
    use anser_base::{ArchiveId, Name, SweepId, TenantId};
    use sea_orm::entity::prelude::*;

    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "sweeps")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: SweepId,
        pub tenant_id: TenantId,
        pub name: Name,
        pub plan: crate::sweeps::Plan,
        pub state: crate::sweeps::SweepState,
        pub summary: crate::sweeps::Summary,
        pub archive_id: Option<ArchiveId>,
        pub created_at: DateTimeUtc,
    }

    anser_base::entity!(TenantId);
}

pub mod trial {
    use anser_base::{SweepId, TenantId, WorkloadId};
    use sea_orm::entity::prelude::*;

    #[derive(Debug, Clone, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "trials")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub sweep_id: SweepId,
        #[sea_orm(primary_key, auto_increment = false)]
        pub number: i32,
        pub tenant_id: TenantId,
        /// The job may have been deleted since.
        pub job_id: WorkloadId,
        pub record: crate::sweeps::Record,
    }

    anser_base::entity!(TenantId);
}
