use std::{
    fs::{self, File},
    io::{self, BufReader, Read},
    path::Path,
};

use anser_base::{Database, Keyring, secret::MasterKey};
use anyhow::{Context, Result, ensure};
use flate2::bufread::GzDecoder;

use super::{
    FORMAT, MANIFEST, Manifest,
    migrate::{move_out, unused_postgres},
};
use crate::{
    server::{DATABASE, DataDir, JOURNAL, MASTER_KEY, store},
    settings::Settings,
};

const MAX_MANIFEST_BYTES: u64 = 64 << 10;
/// A new file system has it.
const LOST_AND_FOUND: &str = "lost+found";

/// Fills an empty data folder, and the database and the bucket that the settings name. A failure leaves it empty.
pub async fn restore(settings: &Settings, file: &Path) -> Result<Manifest> {
    let manifest = manifest_of(file)?;
    let (storage, data_dir) = (&settings.storage, DataDir::create(settings.data_dir())?);
    let folder = data_dir.path();
    let is_empty = fs::read_dir(folder)?.all(|entry| entry.is_ok_and(|it| it.file_name() == LOST_AND_FOUND));
    ensure!(is_empty, "{} is not empty; a backup is restored only into an empty folder", folder.display());
    let postgres = unused_postgres(storage, folder).await?;

    let staging = tempfile::TempDir::with_prefix_in("restoring-", folder)?;
    let staged = staging.path();
    unpack(file, staged)
        .with_context(|| format!("cannot unpack {}; it may be damaged or cut short", file.display()))?;
    ensure!(staged.join(DATABASE).is_file(), "{} holds no database", file.display());
    let database = Database::sqlite(&staged.join(DATABASE)).await?;
    database.steps_behind(&store::SCHEMAS).await?;
    database.upgrade(&store::SCHEMAS).await?;
    anser_billing::release_all_leases(&database).await?;

    let (key_file, master_key) = (storage.master_key_file(folder), MasterKey::read(&staged.join(MASTER_KEY))?);
    if key_file.exists() {
        let opens = Keyring::read(database.read(), &store::master_key(storage, folder)?).await;
        opens.with_context(|| {
            format!("replace {} with the backup's {MASTER_KEY}, which tar can extract", key_file.display())
        })?;
    } else if key_file != folder.join(MASTER_KEY) {
        let saved = master_key.save(&key_file);
        saved.with_context(|| format!("cannot write the master key {}", key_file.display()))?;
    }
    if key_file != folder.join(MASTER_KEY) {
        fs::remove_file(staged.join(MASTER_KEY))?;
    }

    move_out(&database, staged, &master_key, postgres.as_ref(), storage).await?;
    database.close().await?;
    if postgres.is_some() {
        fs::remove_file(staged.join(DATABASE))?;
    }
    fs::create_dir_all(staged.join(JOURNAL))?;
    for entry in fs::read_dir(staged)? {
        entry.and_then(|it| fs::rename(it.path(), folder.join(it.file_name())))?;
    }
    rustix::fs::syncfs(File::open(folder)?)?;
    Ok(manifest)
}

fn open(file: &Path) -> io::Result<tar::Archive<impl Read>> {
    Ok(tar::Archive::new(GzDecoder::new(BufReader::with_capacity(1 << 20, File::open(file)?))))
}

fn manifest_of(file: &Path) -> Result<Manifest> {
    #[derive(serde::Deserialize)]
    struct AnyFormat {
        format: u32,
    }

    let mut archive = open(file).with_context(|| format!("cannot read {}", file.display()))?;
    let first = archive.entries()?.next().and_then(Result::ok).filter(|it| *it.path_bytes() == *MANIFEST.as_bytes());
    let first = first.with_context(|| format!("{} is not a file that `anser backup` has written", file.display()))?;
    let text = io::read_to_string(first.take(MAX_MANIFEST_BYTES))?;
    let AnyFormat { format } = serde_json::from_str(&text).context("the backup is damaged")?;
    ensure!(
        format <= FORMAT,
        "the backup is from a newer version (its format is {format}); restore it with that version"
    );
    serde_json::from_str(&text).context("the backup is damaged")
}

fn unpack(file: &Path, into: &Path) -> io::Result<()> {
    let mut archive = open(file)?;
    archive.set_preserve_ownerships(rustix::process::geteuid().is_root());
    archive.unpack(into)?;
    // The checksum is at the end.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop)
}
