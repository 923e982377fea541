//! Folders to archives, and back.

use std::{
    fs::File,
    io::{self, BufWriter, Seek, Write},
    path::Path,
};

use anser_base::Sha256;
use anser_client::{Client, Download};
use anser_keeper::files;
use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use tokio_util::io::{ReaderStream, StreamReader, SyncIoBridge};

use crate::cli::output;

const MAX_FOLDER_BYTES: u64 = 10 << 30;

/// An archive in a file that has no name.
pub struct Packed {
    file: File,
    hash: Sha256,
}

impl Write for Packed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).inspect(|&length| self.hash.update(&bytes[..length]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Packed {
    fn new() -> Result<Self> {
        Ok(Self { file: tempfile::tempfile()?, hash: Sha256::default() })
    }

    /// A file, or all that is in a folder.
    pub fn whole(path: &Path) -> Result<Self> {
        let mut packed = Self::new()?;
        path.canonicalize()
            .and_then(|path| files::pack(&path, &mut packed))
            .with_context(|| format!("cannot read {}", path.display()))?;
        Ok(packed)
    }

    /// A project's folder, less what its ignore files name. Links go as links.
    pub fn project(folder: &Path) -> Result<Self> {
        ensure!(folder.is_dir(), "{} is not a folder", folder.display());
        let mut walk = ignore::WalkBuilder::new(folder);
        walk.hidden(false).ignore(false).add_custom_ignore_filename(".anserignore");
        // Outside a repository, the ignore files above are no more the project's than the user's global one is.
        let is_in_repository = folder.canonicalize()?.ancestors().any(|above| above.join(".git").exists());
        // Within one, `require_git` is what makes it stop at the root.
        walk.parents(is_in_repository).git_global(is_in_repository).require_git(is_in_repository);
        walk.filter_entry(|entry| entry.file_name() != ".git").sort_by_file_name(Ord::cmp);
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for entry in walk.build().skip(1) {
            let entry = entry?;
            if entry.file_type().is_some_and(|kind| kind.is_dir() || kind.is_file() || kind.is_symlink()) {
                bytes += entry.metadata()?.len();
                entries.push(entry.into_path());
            }
            ensure!(
                bytes <= MAX_FOLDER_BYTES && entries.len() <= files::MAX_ENTRIES,
                "{} has over 10 GiB or a million files; name some in .anserignore, or put data on a volume",
                folder.display()
            );
        }
        let mut packed = Self::new()?;
        let mut archive = tar::Builder::new(BufWriter::new(&mut packed));
        archive.follow_symlinks(false);
        for path in entries {
            archive
                .append_path_with_name(&path, path.strip_prefix(folder)?)
                .with_context(|| format!("cannot read {}", path.display()))?;
        }
        archive.into_inner()?.flush()?;
        Ok(packed)
    }

    /// A file or a folder under another name, with what its links lead to.
    pub fn under(name: &str, path: &Path) -> Result<Self> {
        let mut packed = Self::new()?;
        let mut archive = tar::Builder::new(BufWriter::new(&mut packed));
        // So that the same data has the same hash.
        archive.mode(tar::HeaderMode::Deterministic);
        let mut bytes = 0;
        for entry in walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name() {
            let entry = entry?;
            bytes += entry.metadata()?.len();
            ensure!(bytes <= MAX_FOLDER_BYTES, "{} has over 10 GiB; put it on a volume, or in S3", path.display());
            ensure!(
                entry.file_type().is_dir() || entry.file_type().is_file(),
                "{} is not a plain file",
                entry.path().display()
            );
            let place: std::path::PathBuf = Path::new(name).iter().chain(entry.path().strip_prefix(path)?).collect();
            archive
                .append_path_with_name(entry.path(), place)
                .with_context(|| format!("cannot read {}", entry.path().display()))?;
        }
        archive.into_inner()?.flush()?;
        Ok(packed)
    }

    /// Makes it an archive for jobs, and returns its SHA-256.
    pub async fn send(self, client: &Client) -> Result<String> {
        // A server that refuses a large upload hangs up on it, which would hide a wrong key.
        client.whoami().await?;
        let (sha256, chunks) = self.upload()?;
        Ok(client.put_archive(&sha256, chunks).await?.sha256)
    }

    pub fn size(&self) -> Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    /// Its SHA-256, and its bytes, which show their progress as they are taken.
    pub fn upload(mut self) -> Result<(String, impl Stream<Item = io::Result<Bytes>> + Send + use<>)> {
        let bar = output::progress("Uploading".into(), self.size()?)?;
        self.file.rewind()?;
        let chunks = ReaderStream::with_capacity(tokio::fs::File::from(self.file), 256 << 10);
        Ok((hex::encode(self.hash.finish()), chunks.inspect_ok(move |chunk| bar.inc(chunk.len() as u64))))
    }
}

pub async fn unpack(archive: Download, folder: &Path) -> Result<()> {
    let (mut archive, into) = (SyncIoBridge::new(StreamReader::new(archive)), folder.to_owned());
    // Reading on to the end shows whether it was whole.
    let unpack = move || files::unpack(&mut archive, &into).and_then(|()| io::copy(&mut archive, &mut io::sink()));
    tokio::task::spawn_blocking(unpack)
        .await?
        .map(drop)
        .with_context(|| format!("cannot unpack into {}", folder.display()))
}
