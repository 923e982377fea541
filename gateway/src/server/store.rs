//! Opening the database and the master key, for the server and for the commands that work beside it.

use std::{io::ErrorKind, path::Path};

use anser_base::{Clock, Database, Keyring, Schema, secret::MasterKey};
use anser_tenants::Tenants;
use anyhow::{Context, Result, ensure};

use super::{DATABASE, MIGRATED_DATABASE};
use crate::settings::StorageSettings;

/// In the order of the floors.
pub const SCHEMAS: [Schema; 6] = [
    anser_base::SCHEMA,
    anser_tenants::SCHEMA,
    anser_billing::SCHEMA,
    anser_libvirt::SCHEMA,
    anser_provisioner::SCHEMA,
    anser_serving::SCHEMA,
];

/// It changes nothing, but for making SQLite's file if that is missing.
pub async fn connect(settings: &StorageSettings, data_dir: &Path) -> Result<Database> {
    if let Some(url) = &settings.database_url {
        return Database::postgres(url).await.context("cannot connect to PostgreSQL");
    }
    let file = data_dir.join(DATABASE);
    ensure!(
        file.exists() || !data_dir.join(MIGRATED_DATABASE).exists(),
        "this installation has been moved to PostgreSQL; set database_url"
    );
    Database::sqlite(&file).await.context("cannot open the SQLite database")
}

/// For a command, which must not upgrade the database under a server of an earlier version.
pub async fn connect_to_existing(settings: &StorageSettings, data_dir: &Path) -> Result<Database> {
    ensure!(
        settings.database_url.is_some() || data_dir.join(DATABASE).exists(),
        "{} has no database; give the server's settings, with its database_url",
        data_dir.display()
    );
    let database = connect(settings, data_dir).await?;
    let all_steps: usize = SCHEMAS.iter().map(|schema| schema.steps.len()).sum();
    ensure!(database.steps_behind(&SCHEMAS).await? < all_steps, "the database is empty; no server has used it");
    Ok(database)
}

/// The same, for a command that needs the tables as this version has them.
pub async fn open_existing(settings: &StorageSettings, data_dir: &Path) -> Result<(Database, Tenants)> {
    let database = connect_to_existing(settings, data_dir).await?;
    ensure!(
        database.steps_behind(&SCHEMAS).await? == 0,
        "the database is of an earlier version; start the server first"
    );
    Ok((database.clone(), Tenants::open(database, Clock::System, master_key(settings, data_dir)?).await?))
}

pub fn master_key(settings: &StorageSettings, data_dir: &Path) -> Result<MasterKey> {
    let file = settings.master_key_file(data_dir);
    MasterKey::read(&file).with_context(|| format!("cannot read the master key {} (master_key_file)", file.display()))
}

/// Makes one only for a database that has none yet.
pub async fn master_key_for(database: &Database, settings: &StorageSettings, data_dir: &Path) -> Result<MasterKey> {
    let file = settings.master_key_file(data_dir);
    if file.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) && !database.is_in_use().await? {
        MasterKey::generate().save(&file).with_context(|| format!("cannot write the master key {}", file.display()))?;
    }
    master_key(settings, data_dir)
}

/// What its bucket knows the installation by. It fails if the master key is not the database's.
pub async fn installation(database: &Database, master_key: &MasterKey) -> Result<String> {
    let generations = Keyring::read(database.read(), master_key).await?;
    Ok(hex::encode(generations.first().context("no server has used the database")?.derive("the owner of the bucket")))
}
