use std::time::Duration;

use sea_orm::DbErr;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Every way that a call can fail. Clients match on the snake-case names, so they never change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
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
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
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

    pub fn unavailable(what: &str, cause: impl std::fmt::Display) -> Self {
        tracing::error!("{what} is unavailable: {cause}");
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
        match error {
            DbErr::ConnectionAcquire(_) | DbErr::Conn(_) => Self::unavailable("the database", error),
            _ => Self::internal(error),
        }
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
