use std::{collections::HashMap, fs, io, path::Path};

use anser_base::{Blobs, Clock, Database};
use anser_sandbox::VOLUMES;
use anyhow::{Context, Result, ensure};
use object_store::{ObjectStoreExt, path::Path as Key};
use tempfile::{NamedTempFile, TempDir};
use tokio::runtime::Handle;
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::{FORMAT, MANIFEST, Manifest, archive::Archive};
use crate::{
    server::{BLOBS, DATABASE, DataDir, JOURNAL, MASTER_KEY, OPERATOR_KEY, store},
    settings::Settings,
};

struct Saving {
    archive: Archive,
    data_dir: DataDir,
    blobs: Blobs,
    /// The length of each blob in the archive.
    saved: HashMap<Key, u64>,
    runtime: Handle,
}

/// `file` appears only when it is whole. Returns its size.
pub async fn save(settings: &Settings, file: &Path) -> Result<u64> {
    let (storage, data_dir) = (&settings.storage, DataDir::existing(settings.data_dir())?);
    let database = store::connect_to_existing(storage, data_dir.path()).await?;
    let master_key_file = storage.master_key_file(data_dir.path());
    let blobs = Blobs::in_folder(&data_dir.blobs())?.with_bucket(storage.bucket()?);
    // With the wrong key or the wrong bucket it would be of no use.
    blobs.check_owner(&store::installation(&database, &store::master_key(storage, data_dir.path())?).await?).await?;

    let (file, cannot_write) = (std::path::absolute(file)?, || format!("cannot write {}", file.display()));
    ensure!(!file.is_dir(), "{} is a folder; name the file to write", file.display());
    let folder = file.parent().unwrap_or(&file);
    let (draft, scratch) =
        NamedTempFile::new_in(folder).and_then(|it| Ok((it, TempDir::new_in(folder)?))).with_context(cannot_write)?;
    let saving = Saving {
        archive: Archive::new(draft.reopen()?, scratch.path()),
        blobs,
        data_dir,
        saved: HashMap::new(),
        runtime: Handle::current(),
    };
    let write = move || saving.write(&database, &master_key_file, &scratch.path().join(DATABASE));
    tokio::task::spawn_blocking(write).await?.context("no backup was made")?;
    let size = draft.persist(&file).map_err(io::Error::from).with_context(cannot_write)?.metadata()?.len();
    Ok(fs::File::open(folder)?.sync_all().map(|()| size)?)
}

impl Saving {
    fn write(mut self, database: &Database, master_key_file: &Path, snapshot: &Path) -> Result<()> {
        let manifest =
            Manifest { format: FORMAT, version: env!("CARGO_PKG_VERSION").into(), created_at: Clock::System.now() };
        let manifest = serde_json::to_vec(&manifest)?;
        self.archive.add(MANIFEST, manifest.len() as u64, &manifest[..])?;
        self.archive.add_file(MASTER_KEY, master_key_file)?;
        // Before the snapshot, for what is deleted soon after it, and again for what was added just before.
        self.add_blobs()?;
        // The snapshot knows how much of each journal it has, so none is counted twice.
        for journal in anser_billing::journals_in(&self.data_dir.journal())? {
            self.archive.add_file(Path::new(JOURNAL).join(journal.file_name().unwrap_or_default()), &journal)?;
        }
        self.runtime.block_on(database.save_as(snapshot, &store::SCHEMAS))?;
        self.archive.add_file(OPERATOR_KEY, &self.data_dir.operator_key())?;
        self.add_blobs()?;
        self.archive.add_file(DATABASE, snapshot)?;
        self.add_volumes()?;
        Ok(self.archive.finish()?)
    }

    /// Those that the archive lacks, or that have grown.
    fn add_blobs(&mut self) -> Result<()> {
        for (key, length) in self.runtime.block_on(self.blobs.list())? {
            let (name, file) = (Path::new(BLOBS).join(key.as_ref()), self.blobs.local_folder(&key));
            if self.saved.get(&key) == Some(&length) {
                continue;
            }
            let is_here = file.metadata().is_ok_and(|it| it.len() >= length) && self.archive.add_file(&name, &file)?;
            if is_here
                || self.add_from_bucket(&name, &key).with_context(|| format!("cannot copy {key} from the bucket"))?
            {
                self.saved.insert(key, length);
            }
        }
        Ok(())
    }

    fn add_from_bucket(&mut self, name: &Path, key: &Key) -> Result<bool> {
        let Some(bucket) = self.blobs.bucket() else { return Ok(false) };
        let object = match self.runtime.block_on(bucket.get(key)) {
            Err(object_store::Error::NotFound { .. }) => return Ok(false),
            object => object?,
        };
        let length = object.meta.size;
        self.archive.add(name, length, SyncIoBridge::new(StreamReader::new(object.into_stream())))?;
        Ok(true)
    }

    fn add_volumes(&mut self) -> Result<()> {
        let folder = self.data_dir.path().join(VOLUMES);
        if !folder.exists() {
            return Ok(());
        }
        for entry in fs::read_dir(folder)? {
            let volume = entry?.path();
            let (id, changed_at) = (volume.file_name().unwrap_or_default(), || volume.metadata()?.modified());
            let before: io::Result<_> = changed_at();
            let unread = self.archive.add_volume(&Path::new(VOLUMES).join(id), &volume)?;
            if let Some(first) = unread.first() {
                tracing::warn!(
                    "{} entries of the volume {} are left out: {first:.300}",
                    unread.len(),
                    id.display(),
                    first = first.to_string()
                );
            }
            if volume.is_file() && before.ok() != changed_at().ok() {
                tracing::warn!("the volume {} was written to during its copy, which may need fsck.ext4", id.display());
            }
        }
        Ok(())
    }
}
