//! What is where in the data folder.

use std::{
    fs::{File, TryLockError},
    path::{Path, PathBuf},
    time::Duration,
};

use anser_base::secret;
use anser_tenants::{Operator, OperatorKey, Secret, Tenants};
use anyhow::{Context, Result, bail};

pub const MASTER_KEY: &str = "master.key";
pub const OPERATOR_KEY: &str = "operator.key";
pub const DATABASE: &str = "anser.db";
/// What `anser migrate` renames the database to.
pub const MIGRATED_DATABASE: &str = "anser.db.migrated";
pub const JOURNAL: &str = "journal";
pub const LOCK: &str = "lock";
pub const BLOBS: &str = "blobs";

#[derive(Debug, Clone)]
pub struct DataDir(PathBuf);

impl DataDir {
    /// Creates the folder if it is new, for its owner alone, as is all that this process creates later.
    pub fn create(path: &Path) -> Result<Self> {
        rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o077));
        let created = std::fs::create_dir_all(path).and_then(|()| path.canonicalize());
        Ok(Self(created.with_context(|| format!("cannot create the data folder {}", path.display()))?))
    }

    pub fn existing(path: &Path) -> Result<Self> {
        path.join(JOURNAL)
            .metadata()
            .with_context(|| format!("{} is not a data folder that you can read", path.display()))?;
        Self::create(path)
    }

    /// Keeps other servers out for as long as the file is open.
    pub fn lock(&self) -> Result<File> {
        let file = File::create(self.0.join(LOCK)).with_context(|| format!("cannot write to {}", self.0.display()))?;
        match file.try_lock() {
            Ok(()) => Ok(file),
            Err(TryLockError::WouldBlock) => bail!("another server is using the data folder {}", self.0.display()),
            Err(TryLockError::Error(error)) => Err(error).context("cannot lock the data folder"),
        }
    }

    /// Issues an operator key and saves it. The others end after `grace`.
    pub async fn rotate_operator_key(
        &self,
        tenants: &Tenants,
        by: &Operator,
        grace: Duration,
    ) -> anser_base::Result<(OperatorKey, Secret)> {
        let save =
            |key: &Secret| Ok(secret::write_private(&self.operator_key(), format!("{}\n", key.expose()).as_bytes())?);
        tenants.rotate_operator_key(by, grace, save).await
    }

    pub fn operator_key(&self) -> PathBuf {
        self.0.join(OPERATOR_KEY)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn journal(&self) -> PathBuf {
        self.0.join(JOURNAL)
    }

    pub fn blobs(&self) -> PathBuf {
        self.0.join(BLOBS)
    }

    /// Of its disk.
    pub fn free_and_total_bytes(&self) -> std::io::Result<(u64, u64)> {
        let disk = rustix::fs::statvfs(&self.0)?;
        Ok((disk.f_bavail * disk.f_frsize, disk.f_blocks * disk.f_frsize))
    }
}
