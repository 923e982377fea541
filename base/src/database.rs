use std::{path::Path, time::Duration};

use sea_orm::{
    ConnectOptions, DatabaseConnection, DbBackend, DbErr, IsolationLevel, SqliteTransactionMode, TransactionOptions,
    TransactionTrait,
};
use sqlx::{
    postgres::PgConnectOptions,
    sqlite::{SqliteJournalMode, SqliteSynchronous},
};

pub type Transaction = sea_orm::DatabaseTransaction;

const READERS: u32 = 8;

/// SQLite or PostgreSQL. Each domain crate migrates its own tables when it opens.
///
/// Transactions have connections of their own, so that no slow report delays a change or a bill.
#[derive(Debug, Clone)]
pub struct Database {
    readers: DatabaseConnection,
    writers: DatabaseConnection,
}

impl Database {
    pub async fn sqlite(file: &Path) -> Result<Self, DbErr> {
        // The path is set apart from the URL, in which `?` and `%` would have a meaning.
        let (file, mut options) = (file.to_owned(), ConnectOptions::new("sqlite://unnamed?mode=rwc"));
        options.test_before_acquire(false).map_sqlx_sqlite_opts(move |sqlite| {
            // The usage journal is deleted once the database has it, so a commit must survive power loss.
            sqlite.filename(&file).journal_mode(SqliteJournalMode::Wal).synchronous(SqliteSynchronous::Full)
        });
        // SQLite takes one writer at a time, and the pool's queue is fairer than its polling.
        Self::connect(options, 1).await
    }

    pub async fn postgres(url: &str) -> Result<Self, DbErr> {
        // Checked here because sea-orm's own message quotes the URL, password and all.
        let known = ["postgres://", "postgresql://"].iter().any(|scheme| url.starts_with(scheme));
        if !known || url.parse::<PgConnectOptions>().is_err() {
            let advice = "write postgres://USER:PASSWORD@HOST/NAME, and percent-encode any of /?#@% in the password";
            return Err(DbErr::Custom(format!("database_url is not valid: {advice}")));
        }
        Self::connect(ConnectOptions::new(url), 8).await
    }

    async fn connect(mut options: ConnectOptions, writers: u32) -> Result<Self, DbErr> {
        options.sqlx_logging(false).acquire_timeout(Duration::from_secs(10));
        let writers = sea_orm::Database::connect(options.max_connections(writers).clone()).await?;
        Ok(Self { writers, readers: sea_orm::Database::connect(options.max_connections(READERS).clone()).await? })
    }

    pub fn read(&self) -> &DatabaseConnection {
        &self.readers
    }

    /// For several reads that must see one and the same moment.
    pub async fn snapshot(&self) -> Result<Transaction, DbErr> {
        // On SQLite every transaction does.
        let level =
            (self.readers.get_database_backend() == DbBackend::Postgres).then_some(IsolationLevel::RepeatableRead);
        self.readers.begin_with_config(level, None).await
    }

    /// For a change that is one statement, and for migrations. Not to be used while holding a [`Transaction`].
    pub fn write_directly(&self) -> &DatabaseConnection {
        &self.writers
    }

    /// Begins a change. SQLite is locked at once, as a later upgrade fails if another process wrote.
    pub async fn write(&self) -> Result<Transaction, DbErr> {
        let sqlite_transaction_mode = Some(SqliteTransactionMode::Immediate);
        self.writers.begin_with_options(TransactionOptions { sqlite_transaction_mode, ..Default::default() }).await
    }
}
