use anser_host_protocol::{BUSY, NEEDS_IMAGE};
use tonic::{Code, Status};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the image is not on this host")]
    NeedsImage,
    #[error("{0} is in use")]
    Busy(&'static str),
    /// A tenant may read its words.
    #[error("{0}")]
    Refused(String),
    #[error("there is no such guest")]
    NoGuest,
    #[error("libvirt does not answer: {0}")]
    NoLibvirt(String),
    #[error("libvirt: {}", .0.message())]
    Libvirt(#[from] virt::error::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::NeedsImage => NEEDS_IMAGE,
            Error::Busy(_) => BUSY,
            Error::Refused(_) => Code::InvalidArgument,
            Error::NoGuest => Code::NotFound,
            Error::NoLibvirt(_) => Code::Unavailable,
            Error::Libvirt(_) | Error::Io(_) => {
                tracing::error!("{error}");
                Code::Internal
            }
        };
        Self::new(code, error.to_string())
    }
}
