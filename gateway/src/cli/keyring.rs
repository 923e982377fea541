//! The keys that sign and encrypt.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anser_base::{Clock, Database, Keyring, secret::MasterKey};
use anser_client::types::NewKeyringRotation;
use anyhow::{Context, Result, bail};

use super::{
    output::{self, Output},
    profile,
};
use crate::{
    cluster,
    server::{DataDir, store},
    settings::Settings,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Sign and encrypt with new keys from now on, as the operator. Serving goes on
    Rotate {
        /// How long older tokens are accepted [default: until they expire]
        #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
        grace: Option<Duration>,
    },
    /// Replace the master key, while no gateway runs
    ReplaceMasterKey {
        /// Use the key in this file, which is made if need be, and leave the old file as it is
        #[arg(long, value_name = "FILE")]
        to: Option<PathBuf>,
        #[command(flatten)]
        settings: Box<Settings>,
    },
}

impl Command {
    pub async fn run(self, out: Output) -> Result<()> {
        match self {
            Self::Rotate { grace } => {
                let asked = NewKeyringRotation { grace_seconds: grace.map(|it| it.as_secs()) };
                out.show(&profile::client()?.rotate_keyring(&asked).await?, |it| {
                    format!(
                        "Generation {} is in use. Older tokens end by {}.",
                        it.generation,
                        output::time(&it.old_tokens_end_at)
                    )
                })
            }
            Self::ReplaceMasterKey { to, settings } => {
                crate::telemetry::start_logging(&settings.telemetry);
                let file = replace_master_key(&settings, to).await?;
                out.done(format!("The new master key is in {}. Give it to every gateway.", file.display()))
            }
        }
    }
}

/// The new key is on disk before the database needs it, so a run that was cut short is finished by the next.
async fn replace_master_key(settings: &Settings, to: Option<PathBuf>) -> Result<PathBuf> {
    let (storage, data_dir) = (&settings.storage, DataDir::existing(settings.data_dir())?);
    let _lock = data_dir.lock().context("stop the server first")?;
    let database = store::connect_to_existing(storage, data_dir.path()).await?;
    if let Some(gateway) = cluster::first_alive(&database, |_| true).await? {
        bail!("stop the gateway on {} first", gateway.name);
    }
    let (old_key, old_file) = (store::master_key(storage, data_dir.path())?, storage.master_key_file(data_dir.path()));
    let new_file = to.clone().unwrap_or_else(|| old_file.with_added_extension("new"));
    entrust(&database, old_key, &new_file).await?;
    if to.is_some() {
        return Ok(new_file);
    }
    std::fs::rename(&new_file, &old_file).map(|()| old_file).context("cannot put the new key in place; run this again")
}

async fn entrust(database: &Database, old_key: MasterKey, new_file: &Path) -> Result<()> {
    if !new_file.exists() {
        MasterKey::generate().save(new_file).with_context(|| format!("cannot write {}", new_file.display()))?;
    }
    let new_key = MasterKey::read(new_file).with_context(|| format!("cannot read {}", new_file.display()))?;
    if Keyring::read(database.read(), &new_key).await.is_err() {
        let keyring = Keyring::open(database, old_key, Clock::System.now()).await?;
        let transaction = database.write().await?;
        keyring.entrust_to(&transaction, &new_key).await?;
        transaction.commit().await?;
    }
    Ok(())
}
