use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use sea_orm::{DbErr, RuntimeErr};

/// An outage fails every request, and must not also fill the disk with its log.
const OUTAGE_LOG_INTERVAL: Duration = Duration::from_secs(1);

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Every way that a call can fail. Clients match on the snake-case names, so they never change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr, serde::Serialize, serde::Deserialize)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Code {
    InvalidRequest,
    Unauthenticated,
    NoCredit,
    SpendCapReached,
    Forbidden,
    TenantSuspended,
    QuotaExceeded,
    NotFound,
    MethodNotAllowed,
    RequestTimeout,
    AlreadyExists,
    InUse,
    RequestInProgress,
    TooLarge,
    UnsupportedEncoding,
    DeployFailed,
    IdempotencyKeyReused,
    RateLimited,
    QueueFull,
    Internal,
    WorkerFailed,
    Unavailable,
    DeadlineExceeded,
}

impl Code {
    /// The HTTP status, from which other protocols derive theirs.
    pub fn status(self) -> u16 {
        match self {
            Self::InvalidRequest => 400,
            Self::Unauthenticated => 401,
            Self::NoCredit | Self::SpendCapReached => 402,
            Self::Forbidden | Self::TenantSuspended | Self::QuotaExceeded => 403,
            Self::NotFound => 404,
            Self::MethodNotAllowed => 405,
            Self::RequestTimeout => 408,
            Self::AlreadyExists | Self::InUse | Self::RequestInProgress => 409,
            Self::TooLarge => 413,
            Self::UnsupportedEncoding => 415,
            Self::DeployFailed | Self::IdempotencyKeyReused => 422,
            Self::RateLimited | Self::QueueFull => 429,
            Self::Internal | Self::WorkerFailed => 500,
            Self::Unavailable => 503,
            Self::DeadlineExceeded => 504,
        }
    }

    pub fn because(self, message: impl Into<String>) -> Error {
        Error { code: self, message: message.into(), retry_after: None, field: None }
    }
}

/// A failure whose message is fit for the caller to read. Causes that are not go to the log.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[error("{message}")]
pub struct Error {
    pub code: Code,
    pub message: String,
    pub retry_after: Option<Duration>,
    /// The part of the request that is at fault, where a form can show it.
    pub field: Option<Box<str>>,
}

impl Error {
    pub fn not_found(kind: &str, name: impl std::fmt::Display) -> Self {
        Code::NotFound.because(format!("there is no {kind} named '{:.140}'", name.to_string()))
    }

    pub fn already_exists(kind: &str, name: impl std::fmt::Display) -> Self {
        Code::AlreadyExists.because(format!("the {kind} '{name}' exists already"))
    }

    pub fn internal(cause: impl std::fmt::Display) -> Self {
        tracing::error!("{cause}");
        Code::Internal.because("internal error; the server's log has the cause")
    }

    pub fn unavailable(what: &'static str, cause: impl std::fmt::Display) -> Self {
        static LOGGED_AT: Mutex<BTreeMap<&str, Instant>> = Mutex::new(BTreeMap::new());
        let mut logged_at = LOGGED_AT.lock();
        if logged_at.get(what).is_none_or(|time| time.elapsed() >= OUTAGE_LOG_INTERVAL) {
            logged_at.insert(what, Instant::now());
            tracing::error!("{what} is unavailable: {cause}");
        }
        Code::Unavailable.because(format!("{what} is unavailable; the server's log has the cause"))
    }

    pub fn retry_after(self, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..self }
    }

    pub fn at(self, field: &str) -> Self {
        Self { field: Some(field.into()), ..self }
    }
}

impl From<DbErr> for Error {
    fn from(error: DbErr) -> Self {
        let is_passing = match &error {
            DbErr::ConnectionAcquire(_) | DbErr::Conn(_) => true,
            DbErr::Exec(RuntimeErr::SqlxError(cause)) | DbErr::Query(RuntimeErr::SqlxError(cause)) => may_pass(cause),
            _ => false,
        };
        if is_passing { Self::unavailable("the database", error) } else { Self::internal(error) }
    }
}

/// Whether the fault lies with the database's connection, disk or state, and not with the statement.
fn may_pass(error: &sqlx::Error) -> bool {
    /// Connections, a read-only standby or a timed-out transaction, deadlocks, resources, shutdowns and I/O.
    const POSTGRES_CLASSES: [&str; 6] = ["08", "25", "40", "53", "57", "58"];
    /// `BUSY`, `IOERR`, `FULL` and `CANTOPEN`.
    const SQLITE_CODES: [u32; 4] = [5, 10, 13, 14];

    let sqlx::Error::Database(error) = error else {
        return matches!(error, sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::PoolTimedOut);
    };
    let code = error.code().unwrap_or_default();
    match error.try_downcast_ref::<sqlx::postgres::PgDatabaseError>() {
        Some(_) => POSTGRES_CLASSES.iter().any(|class| code.starts_with(class)),
        None => code.parse::<u32>().is_ok_and(|extended| SQLITE_CODES.contains(&(extended & 0xff))),
    }
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        Self::unavailable("storage", error)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::unavailable("storage", error)
    }
}
