use std::{fs, path::Path};

use anser_base::{Blobs, Database, secret::MasterKey};
use anyhow::{Context, Result, ensure};

use crate::{
    server::{BLOBS, DATABASE, DataDir, MIGRATED_DATABASE, store},
    settings::{Settings, StorageSettings},
};

#[derive(Debug, serde::Serialize)]
pub struct Moved {
    pub rows: u64,
    pub files: usize,
}

/// Moves a stopped server's database and files to where the settings say. After a failure it can be run again.
pub async fn migrate(settings: &Settings) -> Result<Moved> {
    let (storage, data_dir) = (&settings.storage, DataDir::existing(settings.data_dir())?);
    let (folder, file) = (data_dir.path(), data_dir.path().join(DATABASE));
    ensure!(
        storage.database_url.is_some() || storage.s3_url.is_some(),
        "say where to, with database_url, s3_url or both"
    );
    let (_lock, master_key) = (data_dir.lock().context("stop the server first")?, store::master_key(storage, folder)?);
    if !file.exists() {
        ensure!(storage.s3_url.is_some(), "{} has no SQLite database to move", folder.display());
        return move_out(&store::connect_to_existing(storage, folder).await?, folder, &master_key, None, storage).await;
    }
    let database = Database::sqlite(&file).await?;
    database.steps_behind(&store::SCHEMAS).await?;
    let postgres = unused_postgres(storage, folder).await?;
    database.upgrade(&store::SCHEMAS).await?;
    let moved = move_out(&database, folder, &master_key, postgres.as_ref(), storage).await?;
    database.close().await?;
    if postgres.is_some() {
        // So that a server without the new settings does not go on from the old books.
        fs::rename(&file, folder.join(MIGRATED_DATABASE))?;
    }
    Ok(moved)
}

pub(super) async fn unused_postgres(storage: &StorageSettings, folder: &Path) -> Result<Option<Database>> {
    if storage.database_url.is_none() {
        return Ok(None);
    }
    let postgres = store::connect(storage, folder).await?;
    Ok(postgres.check_unused().await.map(|()| Some(postgres))?)
}

/// The files go first, so that no row is ever without them.
pub(super) async fn move_out(
    database: &Database,
    folder: &Path,
    master_key: &MasterKey,
    postgres: Option<&Database>,
    storage: &StorageSettings,
) -> Result<Moved> {
    let blobs = Blobs::in_folder(&folder.join(BLOBS))?.with_bucket(storage.bucket()?);
    let files = blobs.move_in(&store::installation(database, master_key).await?).await?;
    let Some(postgres) = postgres else { return Ok(Moved { rows: 0, files }) };
    Ok(Moved { rows: database.copy_to(postgres, &store::SCHEMAS).await?, files })
}
