//! Getting a model's files on a machine other than the gateway's. The keeper fetches them, as the worker cannot.

use std::{
    io::{self, Read, Write},
    os::{fd::AsFd, unix::net::UnixStream},
    path::{Path, PathBuf},
};

use parking_lot::Mutex;

pub struct Supplier {
    keeper: Mutex<UnixStream>,
    models: PathBuf,
}

impl Supplier {
    pub fn new(models: &Path) -> io::Result<Self> {
        Ok(Self { keeper: UnixStream::from(io::stdout().as_fd().try_clone_to_owned()?).into(), models: models.into() })
    }

    /// Turns the gateway's folder into the one here.
    pub fn fetch(&self, folder: &Path) -> io::Result<PathBuf> {
        let (name, mut keeper) = (folder.file_name().ok_or(io::ErrorKind::NotFound)?, self.keeper.lock());
        // An engine may have left a line of its own unfinished.
        keeper.write_all(&[b"\n", name.as_encoded_bytes(), b"\n"].concat())?;
        keeper.read_exact(&mut [0]).map(|()| self.models.join(name))
    }
}
