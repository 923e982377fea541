//! The only ways to start a query. `clippy.toml` forbids sea-orm's own, so code that forgets the
//! tenant does not pass the build.
#![expect(clippy::disallowed_methods)]

use sea_orm::{ColumnTrait, DeleteMany, EntityTrait, QueryFilter, Select, UpdateMany};

use crate::TenantId;

/// A table whose rows each belong to one tenant.
pub trait Scoped: EntityTrait {
    const TENANT: Self::Column;

    fn of(tenant: TenantId) -> Select<Self> {
        Self::find().filter(Self::TENANT.eq(tenant))
    }

    fn update_of(tenant: TenantId) -> UpdateMany<Self> {
        Self::update_many().filter(Self::TENANT.eq(tenant))
    }

    fn delete_of(tenant: TenantId) -> DeleteMany<Self> {
        Self::delete_many().filter(Self::TENANT.eq(tenant))
    }
}

/// For the operator's calls, start-up and upkeep.
pub trait Unscoped: EntityTrait {
    fn everywhere() -> Select<Self> {
        Self::find()
    }

    fn update_everywhere() -> UpdateMany<Self> {
        Self::update_many()
    }

    fn delete_everywhere() -> DeleteMany<Self> {
        Self::delete_many()
    }
}

impl<E: EntityTrait> Unscoped for E {}

/// Completes the entity in this module. Give it the column that holds the tenant, if there is one.
#[macro_export]
macro_rules! entity {
    ($($tenant:ident)?) => {
        #[derive(Debug, Clone, Copy, EnumIter, DeriveRelation)]
        pub enum Relation {}

        impl ActiveModelBehavior for ActiveModel {}

        $(impl $crate::Scoped for Entity {
            const TENANT: Column = Column::$tenant;
        })?
    };
}
