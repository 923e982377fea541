//! What is where in the data folder.

use std::{
    fs::{File, TryLockError},
    path::{Path, PathBuf},
    time::Duration,
};

use anser_base::{Clock, Database, secret, secret::MasterKey};
use anser_tenants::{Operator, OperatorKey, Secret, Tenants};
use anyhow::{Context, Result, bail};

const MASTER_KEY: &str = "master.key";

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
        path.join(MASTER_KEY)
            .metadata()
            .with_context(|| format!("{} is not a data folder that you can read", path.display()))?;
        Self::create(path)
    }

    /// Keeps other servers out for as long as the file is open.
    pub fn lock(&self) -> Result<File> {
        let file =
            File::create(self.0.join("lock")).with_context(|| format!("cannot write to {}", self.0.display()))?;
        match file.try_lock() {
            Ok(()) => Ok(file),
            Err(TryLockError::WouldBlock) => bail!("another server is using the data folder {}", self.0.display()),
            Err(TryLockError::Error(error)) => Err(error).context("cannot lock the data folder"),
        }
    }

    pub async fn open_tenants(&self, database_url: Option<&str>) -> Result<(Database, Tenants)> {
        let database = match database_url {
            Some(url) => Database::postgres(url).await.context("cannot connect to PostgreSQL")?,
            None => Database::sqlite(&self.0.join("anser.db")).await.context("cannot open the SQLite database")?,
        };
        let tenants = Tenants::open(database.clone(), Clock::System, &self.master_key()?).await?;
        Ok((database, tenants))
    }

    pub fn master_key(&self) -> Result<MasterKey> {
        MasterKey::open(&self.0.join(MASTER_KEY)).context("cannot read the master key")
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
        self.0.join("operator.key")
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn journal(&self) -> PathBuf {
        self.0.join("journal")
    }

    pub fn blobs(&self) -> PathBuf {
        self.0.join("blobs")
    }
}
