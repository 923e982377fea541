//! Bringing a database up to this version, and refusing one that is beyond it.

use futures_util::future::BoxFuture;
use sea_orm::{ConnectionTrait, DatabaseConnection, DbErr, Statement, TransactionTrait};

use crate::{Code, Database, Result, Transaction};

/// Any number will do that nothing else in this database locks.
const START_LOCK: i64 = 0x61_6e_73_65_72;
pub(crate) const PROGRESS_SUFFIX: &str = "_migrations";

/// One crate's tables. [`crate::migrator`] declares it.
#[derive(Clone, Copy)]
pub struct Schema {
    pub progress_table: &'static str,
    pub steps: &'static [&'static str],
    pub upgrade: fn(&DatabaseConnection) -> BoxFuture<'_, Result<(), DbErr>>,
}

impl Database {
    pub async fn upgrade(&self, schemas: &[Schema]) -> Result<()> {
        for schema in schemas {
            (schema.upgrade)(self.write_directly()).await?;
        }
        Ok(())
    }

    /// How many steps of all the `schemas` it lacks. It only reads, and fails if the database has a step that they lack.
    pub async fn steps_behind(&self, schemas: &[Schema]) -> Result<usize> {
        let mut behind = schemas.iter().map(|schema| schema.steps.len()).sum();
        for table in self.tables().await?.into_iter().filter(|table| table.ends_with(PROGRESS_SUFFIX)) {
            let known = schemas.iter().find(|it| it.progress_table == table).map_or(&[][..], |it| it.steps);
            let quoted = table.replace('"', "\"\"");
            let steps = self.texts(&format!(r#"SELECT CAST(version AS text) FROM "{quoted}""#)).await?;
            if let Some(step) = steps.iter().find(|step| !known.contains(&step.as_str())) {
                let version = env!("CARGO_PKG_VERSION");
                return Err(Code::InvalidRequest.because(format!(
                    "the database is from a newer version than {version} ({table} has {step}), and is left as it is; \
                     run that version, or restore a backup from before the upgrade"
                )));
            }
            behind -= steps.len();
        }
        Ok(behind)
    }

    /// Keeps other gateways from setting the database up for as long as it is held.
    pub async fn turn_to_start(&self) -> Result<Option<Transaction>> {
        if !self.is_postgres() {
            return Ok(None);
        }
        let transaction = self.read().begin().await?;
        transaction.execute_unprepared(&format!("SELECT pg_advisory_xact_lock({START_LOCK})")).await?;
        Ok(Some(transaction))
    }

    /// In the order of their creation, so each comes after those that it refers to.
    pub(crate) async fn tables(&self) -> Result<Vec<String>> {
        self.texts(if self.is_postgres() {
            "SELECT relname::text FROM pg_class
             WHERE relkind = 'r' AND relnamespace = current_schema()::regnamespace ORDER BY oid"
        } else {
            "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%' ORDER BY rowid"
        })
        .await
    }

    async fn texts(&self, query: &str) -> Result<Vec<String>> {
        let rows = self.read().query_all_raw(Statement::from_string(self.read().get_database_backend(), query)).await?;
        Ok(rows.iter().map(|row| row.try_get_by_index(0)).collect::<Result<_, _>>()?)
    }
}
