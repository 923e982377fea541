//! Where models and other large files are kept.
//!
//! Everything is written to a folder first, and read from there. With a bucket, that folder is only a cache:
//! a file is published before its row is committed, and fetched by whichever gateway needs it.

use std::{io, path::PathBuf, sync::Arc};

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::{ObjectStore, ObjectStoreExt, buffered::BufWriter, local::LocalFileSystem, path::Path};
use tempfile::NamedTempFile;
use tokio::{fs::File, io::AsyncWriteExt};

use crate::{Code, Error, Result};

/// S3 takes 10,000 parts, so a file can have 312 GiB.
const PART_BYTES: usize = 32 << 20;
const PARTS_AT_ONCE: usize = 2;
const FILES_AT_ONCE: usize = 4;
/// For files on their way from the bucket.
const PARTIAL: &str = "partial";
/// Names the installation whose files the bucket has, all of them.
const OWNER: &str = "installation";

#[derive(Debug, Clone)]
pub struct Blobs {
    store: Arc<dyn ObjectStore>,
    root: PathBuf,
    bucket: Option<Arc<dyn ObjectStore>>,
}

impl Blobs {
    pub fn in_folder(root: &std::path::Path) -> io::Result<Self> {
        std::fs::create_dir_all(root)?;
        let root = root.canonicalize()?;
        Ok(Self { store: Arc::new(LocalFileSystem::new_with_prefix(&root)?.with_fsync(true)), root, bucket: None })
    }

    pub fn with_bucket(self, bucket: Option<Arc<dyn ObjectStore>>) -> Self {
        Self { bucket, ..self }
    }

    /// The folder.
    pub fn store(&self) -> Arc<dyn ObjectStore> {
        Arc::clone(&self.store)
    }

    pub fn bucket(&self) -> Option<&Arc<dyn ObjectStore>> {
        self.bucket.as_ref()
    }

    /// Where a process on this machine finds the blobs under `prefix`.
    pub fn local_folder(&self, prefix: &Path) -> PathBuf {
        self.root.join(prefix.as_ref())
    }

    /// The folder's files at or under `prefix`, without those that are still arriving.
    pub fn local_files(&self, prefix: &Path) -> Result<Vec<Path>> {
        let mut files = Vec::new();
        for entry in walkdir::WalkDir::new(self.local_folder(prefix)) {
            let entry = match entry.map_err(io::Error::from) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                entry => entry?,
            };
            let name = entry.path().strip_prefix(&self.root).map_err(Error::internal)?.to_string_lossy();
            if entry.file_type().is_file() && !name.starts_with(PARTIAL) && !name.contains('#') {
                files.push(Path::parse(name).map_err(Error::internal)?);
            }
        }
        Ok(files)
    }

    /// Copies the file at `prefix`, or all under it, to the bucket.
    pub async fn publish(&self, prefix: &Path) -> Result<()> {
        let Some(bucket) = &self.bucket else { return Ok(()) };
        let send = async |path: Path| {
            let file = File::open(self.local_folder(&path)).await?;
            let writer = BufWriter::with_capacity(Arc::clone(bucket), path, PART_BYTES);
            let mut writer = writer.with_max_concurrency(PARTS_AT_ONCE);
            tokio::io::copy_buf(&mut tokio::io::BufReader::with_capacity(1 << 20, file), &mut writer).await?;
            Ok(writer.shutdown().await?)
        };
        let sending: Vec<_> = self.local_files(prefix)?.into_iter().map(send).collect();
        stream::iter(sending).buffer_unordered(FILES_AT_ONCE).try_collect().await
    }

    /// Brings a file into the folder, unless it is there or the bucket lacks it too. Returns its place.
    pub async fn fetch(&self, path: &Path) -> Result<PathBuf> {
        let file = self.local_folder(path);
        let Some(bucket) = self.bucket.as_ref().filter(|_| !file.exists()) else { return Ok(file) };
        let mut chunks = match bucket.get(path).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(file),
            found => found?.into_stream(),
        };
        tokio::fs::create_dir_all(self.root.join(PARTIAL)).await?;
        let draft = NamedTempFile::new_in(self.root.join(PARTIAL))?;
        let mut writer = File::from(draft.reopen()?);
        while let Some(chunk) = chunks.try_next().await? {
            writer.write_all(&chunk).await?;
        }
        writer.flush().await?;
        writer.sync_all().await?;
        file.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        draft.persist(&file).map_err(io::Error::from)?;
        Ok(file)
    }

    /// Removes what a killed gateway was fetching.
    pub async fn remove_partial_files(&self) -> io::Result<()> {
        self.evict(&PARTIAL.into()).await
    }

    /// Removes the file at `prefix`, or all under it, along with what unfinished writes left there.
    pub async fn remove_all(&self, prefix: &Path) -> Result<()> {
        self.evict(prefix).await?;
        let Some(bucket) = &self.bucket else { return Ok(()) };
        let within = bucket.list(Some(prefix)).map_ok(|object| object.location);
        let mut deletions = bucket.delete_stream(within.chain(stream::iter([Ok(prefix.clone())])).boxed());
        while let Some(outcome) = deletions.next().await {
            if !matches!(outcome, Err(object_store::Error::NotFound { .. })) {
                outcome?;
            }
        }
        Ok(())
    }

    /// The same for the folder alone.
    pub async fn evict(&self, prefix: &Path) -> io::Result<()> {
        let path = self.local_folder(prefix);
        match if path.is_dir() { tokio::fs::remove_dir_all(path).await } else { tokio::fs::remove_file(path).await } {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }

    /// Fails unless the bucket has this installation's files. The folder's copies may be removed only if it does.
    pub async fn check_owner(&self, installation: &str) -> Result<()> {
        if self.bucket.is_none() || self.is_owned_by(installation).await? {
            return Ok(());
        }
        Err(Code::InvalidRequest
            .because("the bucket lacks this installation's files; check s3_url, or run `anser migrate`"))
    }

    /// Copies the whole folder to a bucket that is no other installation's. Returns the number of files.
    pub async fn move_in(&self, installation: &str) -> Result<usize> {
        let Some(bucket) = &self.bucket else { return Ok(0) };
        self.is_owned_by(installation).await?;
        self.publish(&Path::default()).await?;
        bucket.put(&OWNER.into(), installation.to_owned().into()).await?;
        Ok(self.local_files(&Path::default())?.len())
    }

    /// All the files that count: the bucket's, or else the folder's. Each comes with its length.
    pub async fn list(&self) -> Result<Vec<(Path, u64)>> {
        let Some(bucket) = &self.bucket else {
            let measured = |path: Path| self.local_folder(&path).metadata().ok().map(|it| (path, it.len()));
            return Ok(self.local_files(&Path::default())?.into_iter().filter_map(measured).collect());
        };
        let objects = bucket.list(None).try_filter(|it| std::future::ready(it.location.as_ref() != OWNER));
        Ok(objects.map_ok(|it| (it.location, it.size)).try_collect().await?)
    }

    async fn is_owned_by(&self, installation: &str) -> Result<bool> {
        let Some(bucket) = &self.bucket else { return Ok(false) };
        let unusable = |error| Code::Unavailable.because(format!("cannot use the bucket (s3_url): {error}"));
        match async { bucket.get(&OWNER.into()).await?.bytes().await }.await {
            Ok(owner) if owner == installation.as_bytes() => Ok(true),
            Ok(_) => Err(Code::InUse.because("the bucket is another installation's; give s3_url a prefix of its own")),
            Err(object_store::Error::NotFound { .. }) => Ok(false),
            Err(error) => Err(unusable(error)),
        }
    }

    /// Whether the bucket answers, if there is one.
    pub async fn check(&self) -> Result<(), object_store::Error> {
        let Some(bucket) = &self.bucket else { return Ok(()) };
        bucket.list(Some(&PARTIAL.into())).try_next().await.map(drop)
    }
}
