//! Copying a whole database, within one kind or from one to the other.

use std::path::Path;

use sea_orm::{
    ConnectionTrait, DbBackend, DbErr, QueryResult, Statement, Value,
    sea_query::{Alias, Query},
};
use uuid::Uuid;

use crate::{Code, Database, Error, Result, Schema, Time, Transaction, upgrade::PROGRESS_SUFFIX};

/// With a table's columns, it stays below both databases' limits on parameters.
const ROWS_PER_STATEMENT: usize = 500;
/// They describe the gateways that use one database, and mean nothing in another.
const NOT_COPIED: [&str; 2] = ["gateways", "leader"];

impl Database {
    /// Writes the state at one moment to a new SQLite file, while others go on using this database.
    pub async fn save_as(&self, file: &Path, schemas: &[Schema]) -> Result<()> {
        if self.is_postgres() {
            let copy = Self::sqlite(file).await?;
            self.copy_to(&copy, schemas).await?;
            return copy.close().await;
        }
        let file = file.to_str().ok_or_else(|| Code::InvalidRequest.because("the path is not UTF-8"))?;
        let statement = Statement::from_sql_and_values(DbBackend::Sqlite, "VACUUM INTO ?", [file.into()]);
        Ok(self.read().execute_raw(statement).await.map(drop)?)
    }

    /// Whether a server has ever started on it.
    pub async fn is_in_use(&self) -> Result<bool> {
        let any_key = Query::select().expr(1).from("keyring").take();
        Ok(self.tables().await?.iter().any(|it| it == "keyring") && self.read().query_one(&any_key).await?.is_some())
    }

    pub async fn check_unused(&self) -> Result<()> {
        let in_use = Code::InUse.because("the database is in use already; name an empty one");
        if self.is_in_use().await? { Err(in_use) } else { Ok(()) }
    }

    /// Fills an unused database of the other kind, all at once or not at all. Returns the number of rows.
    pub async fn copy_to(&self, target: &Self, schemas: &[Schema]) -> Result<u64> {
        if self.steps_behind(schemas).await? > 0 {
            return Err(Code::InvalidRequest.because("the database is of an earlier version; use that version's anser"));
        }
        target.check_unused().await?;
        target.upgrade(schemas).await?;
        // SQLite does not keep its columns' types apart.
        let typed = if self.is_postgres() { self } else { target };
        let (from, to, mut rows) = (self.snapshot().await?, target.write().await?, 0);
        let sqlite_tables = if self.is_postgres() { target } else { self }.tables().await?;
        for table in sqlite_tables.iter().filter(|it| !it.ends_with(PROGRESS_SUFFIX) && !NOT_COPIED.contains(&&***it)) {
            rows += copy_table(&from, &to, table, &columns_of(typed, table).await?).await?;
        }
        to.commit().await?;
        Ok(rows)
    }
}

/// Names and types.
async fn columns_of(postgres: &Database, table: &str) -> Result<Vec<(String, String)>> {
    let query = "SELECT column_name::text, udt_name::text FROM information_schema.columns
                 WHERE table_schema = current_schema() AND table_name = $1 ORDER BY ordinal_position";
    let statement = Statement::from_sql_and_values(DbBackend::Postgres, query, [table.into()]);
    let column = |row: QueryResult| Ok((row.try_get_by_index(0)?, row.try_get_by_index(1)?));
    postgres.read().query_all_raw(statement).await?.into_iter().map(column).collect()
}

async fn copy_table(from: &Transaction, to: &Transaction, table: &str, columns: &[(String, String)]) -> Result<u64> {
    // A migration may have put rows there. The append-only tables refuse even a deletion of none.
    if to.query_one(Query::select().expr(1).from(Alias::new(table))).await?.is_some() {
        to.execute(Query::delete().from_table(Alias::new(table))).await?;
    }
    // An integer primary key is the rowid, which can thus be 0 or less.
    let (backend, mut last_rowid, mut count) = (from.get_database_backend(), i64::MIN, 0);
    if backend == DbBackend::Postgres {
        from.execute_unprepared(&format!(r#"DECLARE "{table}" CURSOR FOR SELECT * FROM "{table}""#)).await?;
    }
    loop {
        let next = match backend {
            DbBackend::Postgres => format!(r#"FETCH {ROWS_PER_STATEMENT} FROM "{table}""#),
            _ => format!(
                r#"SELECT rowid AS place, * FROM "{table}" WHERE rowid > {last_rowid} ORDER BY rowid LIMIT {ROWS_PER_STATEMENT}"#
            ),
        };
        let rows = from.query_all_raw(Statement::from_string(backend, next)).await?;
        let Some(last) = rows.last() else { return Ok(count) };
        if backend == DbBackend::Sqlite {
            last_rowid = last.try_get("", "place")?;
        }
        let mut insert = Query::insert();
        insert.into_table(Alias::new(table)).columns(columns.iter().map(|(name, _)| Alias::new(name)));
        for row in &rows {
            let values = columns.iter().map(|(name, kind)| value(row, name, kind).map(Into::into));
            insert.values(values.collect::<Result<Vec<_>, _>>()?).map_err(Error::internal)?;
        }
        to.execute(&insert).await?;
        count += rows.len() as u64;
    }
}

fn value(row: &QueryResult, column: &str, kind: &str) -> Result<Value, DbErr> {
    Ok(match kind {
        "bool" => row.try_get::<Option<bool>>("", column)?.into(),
        "bytea" => row.try_get::<Option<Vec<u8>>>("", column)?.into(),
        "int4" => row.try_get::<Option<i32>>("", column)?.into(),
        "int8" => row.try_get::<Option<i64>>("", column)?.into(),
        "json" => row.try_get::<Option<serde_json::Value>>("", column)?.into(),
        "text" => row.try_get::<Option<String>>("", column)?.into(),
        "timestamptz" => row.try_get::<Option<Time>>("", column)?.into(),
        "uuid" => row.try_get::<Option<Uuid>>("", column)?.into(),
        _ => return Err(DbErr::Type(format!("the column {column} is of the type {kind}, which cannot be copied"))),
    })
}
