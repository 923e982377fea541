//! Shorthand for migrations, in forms that SQLite and PostgreSQL both take.

use sea_orm_migration::prelude::*;

pub use sea_orm_migration::schema::{
    big_integer, blob, blob_null, boolean, integer, integer_null, json, json_null, text, text_null,
    timestamp_with_time_zone as time, timestamp_with_time_zone_null as time_null, uuid, uuid_null,
};

/// A table being described. [`Self::create`] makes it along with its indexes.
pub struct NewTable {
    name: &'static str,
    table: TableCreateStatement,
    indexes: Vec<IndexCreateStatement>,
}

pub fn table(name: &'static str, key: &[&'static str], columns: impl IntoIterator<Item = ColumnDef>) -> NewTable {
    let mut table = Table::create();
    table.table(name).primary_key(&mut index_on(key));
    for column in columns {
        table.col(column);
    }
    NewTable { name, table, indexes: Vec::new() }
}

impl NewTable {
    /// Requires `column` to hold the `id` of a row in `parent`.
    pub fn references(mut self, column: &'static str, parent: &'static str) -> Self {
        self.table.foreign_key(ForeignKey::create().from(self.name, column).to(parent, "id"));
        self
    }

    /// The same, but the row is deleted with its parent.
    pub fn belongs_to(mut self, column: &'static str, parent: &'static str) -> Self {
        let cascade = sea_orm::sea_query::ForeignKeyAction::Cascade;
        self.table.foreign_key(ForeignKey::create().from(self.name, column).to(parent, "id").on_delete(cascade));
        self
    }

    pub fn index(mut self, columns: &[&'static str]) -> Self {
        let name = format!("{}_by_{}", self.name, columns.join("_"));
        self.indexes.push(index_on(columns).name(name).table(self.name).to_owned());
        self
    }

    pub fn unique(self, columns: &[&'static str]) -> Self {
        let mut indexed = self.index(columns);
        indexed.indexes.last_mut().map(IndexCreateStatement::unique);
        indexed
    }

    pub async fn create(self, manager: &SchemaManager<'_>) -> Result<(), DbErr> {
        manager.create_table(self.table).await?;
        for index in self.indexes {
            manager.create_index(index).await?;
        }
        Ok(())
    }
}

fn index_on(columns: &[&'static str]) -> IndexCreateStatement {
    let mut index = Index::create();
    for &column in columns {
        index.col(column);
    }
    index
}

/// Lets a type be part of a primary key. sea-orm asks for this in case a table numbers its own rows.
#[macro_export]
macro_rules! usable_as_key {
    ($name:ident) => {
        impl sea_orm::TryFromU64 for $name {
            fn try_from_u64(_: u64) -> std::result::Result<Self, sea_orm::DbErr> {
                Err(sea_orm::DbErr::ConvertFromU64(stringify!($name)))
            }
        }
    };
}

/// Declares a crate's `SCHEMA`: the table that records its progress, and its steps in order.
/// A step is an `async fn(&SchemaManager)`, runs in a transaction, and never changes once released.
#[macro_export]
macro_rules! migrator {
    ($progress:literal: $($step:ident),+ $(,)?) => {
        pub const SCHEMA: $crate::Schema = $crate::Schema {
            progress_table: $progress,
            steps: &[$(stringify!($step)),+],
            upgrade: |database| Box::pin(<Migrator as sea_orm_migration::MigratorTrait>::up(database, None)),
        };

        struct Migrator;

        impl sea_orm_migration::MigratorTrait for Migrator {
            fn migration_table_name() -> sea_orm::DynIden {
                sea_orm::sea_query::IntoIden::into_iden($progress)
            }

            fn migrations() -> Vec<Box<dyn sea_orm_migration::MigrationTrait>> {
                vec![$({
                    struct Step;

                    impl sea_orm_migration::MigrationName for Step {
                        fn name(&self) -> &str {
                            stringify!($step)
                        }
                    }

                    #[sea_orm_migration::async_trait::async_trait]
                    impl sea_orm_migration::MigrationTrait for Step {
                        async fn up(&self, manager: &sea_orm_migration::SchemaManager) -> Result<(), sea_orm::DbErr> {
                            $step(manager).await
                        }

                        fn use_transaction(&self) -> Option<bool> {
                            Some(true)
                        }
                    }

                    Box::new(Step)
                }),+]
            }
        }
    };
}
