use sea_orm::DeriveValueType;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, DeriveValueType)]
        pub struct $name(pub Uuid);

        impl $name {
            /// A new id, which sorts after those made before it.
            pub fn generate() -> Self {
                Self(Uuid::now_v7())
            }

            /// It sorts before those made from `time` on, and after the others.
            pub fn first_at(time: crate::Time) -> Self {
                Self(Uuid::from_u128((time.timestamp_millis().max(0) as u128) << 80))
            }
        }

        crate::usable_as_key!($name);

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(f)
            }
        }

        impl std::str::FromStr for $name {
            type Err = uuid::Error;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.parse().map(Self)
            }
        }
    )*};
}

ids! {
    /// An uploaded folder.
    ArchiveId,
    AuditEventId,
    /// A hold on a GPU, which several workloads can share.
    ClaimId,
    EndpointId,
    /// One gateway's data folder, across its restarts.
    GatewayId,
    /// A hypervisor.
    HostId,
    /// A vector index.
    IndexId,
    /// One file of the usage journal.
    JournalId,
    InvitationId,
    InvoiceId,
    /// An API key, or a user's membership of a tenant, which is metered as a key is.
    KeyId,
    ModelId,
    /// One piece of work in the outbox.
    OutboxId,
    PaymentId,
    /// One attempt at a workload, or one model worker: what a driver starts.
    RunId,
    SweepId,
    SignInId,
    /// What usage is for: an endpoint, an index or a workload.
    SourceId,
    TenantId,
    TransferId,
    UserId,
    VersionId,
    VolumeId,
    /// A job, a workspace, a VM, or an environment along with its build.
    WorkloadId,
}
