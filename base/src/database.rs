use std::{
    path::Path,
    sync::{Arc, atomic::AtomicI64},
    time::Duration,
};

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
const POSTGRES_WRITERS: u32 = 8;
/// So that PostgreSQL lets go of the locks of a gateway whose machine has vanished.
const KEEP_ALIVE: [(&str, &str); 3] =
    [("tcp_keepalives_idle", "10"), ("tcp_keepalives_interval", "5"), ("tcp_keepalives_count", "3")];
/// And of those of a gateway that is frozen in the middle of a change.
const IDLE_LIMIT: (&str, &str) = ("idle_in_transaction_session_timeout", "15s");

/// SQLite or PostgreSQL. Each domain crate migrates its own tables when it opens.
///
/// Transactions have connections of their own, so that no slow report delays a change or a bill.
#[derive(Debug, Clone)]
pub struct Database {
    readers: DatabaseConnection,
    writers: DatabaseConnection,
    /// See [`crate::roster`].
    pub(crate) term: Arc<AtomicI64>,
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
        Self::connect(options.clone(), options, 1).await
    }

    pub async fn postgres(url: &str) -> Result<Self, DbErr> {
        // Checked here because sea-orm's own message quotes the URL, password and all.
        let known = ["postgres://", "postgresql://"].iter().any(|scheme| url.starts_with(scheme));
        if !known || url.parse::<PgConnectOptions>().is_err() {
            let advice = "write postgres://USER:PASSWORD@HOST/NAME, and percent-encode any of /?#@% in the password";
            return Err(DbErr::Custom(format!("database_url is not valid: {advice}")));
        }
        let (mut readers, mut writers) = (ConnectOptions::new(url), ConnectOptions::new(url));
        readers.map_sqlx_postgres_opts(|postgres| postgres.options(KEEP_ALIVE));
        writers.map_sqlx_postgres_opts(|postgres| postgres.options(KEEP_ALIVE).options([IDLE_LIMIT]));
        Self::connect(readers, writers, POSTGRES_WRITERS).await
    }

    async fn connect(readers: ConnectOptions, writers: ConnectOptions, most_writers: u32) -> Result<Self, DbErr> {
        let pool = async |mut options: ConnectOptions, size| {
            options.sqlx_logging(false).acquire_timeout(Duration::from_secs(10)).max_connections(size);
            sea_orm::Database::connect(options).await
        };
        let (writers, term) = (pool(writers, most_writers).await?, Arc::new(crate::roster::ALONE.into()));
        Ok(Self { writers, readers: pool(readers, READERS).await?, term })
    }

    /// SQLite is then one file, without a write-ahead log beside it.
    pub async fn close(self) -> crate::Result<()> {
        self.readers.close().await?;
        Ok(self.writers.close().await?)
    }

    pub fn is_postgres(&self) -> bool {
        self.readers.get_database_backend() == DbBackend::Postgres
    }

    pub fn read(&self) -> &DatabaseConnection {
        &self.readers
    }

    /// For several reads that must see one and the same moment.
    pub async fn snapshot(&self) -> Result<Transaction, DbErr> {
        // On SQLite every transaction does.
        self.readers.begin_with_config(self.is_postgres().then_some(IsolationLevel::RepeatableRead), None).await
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
