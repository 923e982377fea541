//! Writing files to a tar archive while others may be changing them.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, BufWriter, Read, Seek, SeekFrom},
    os::unix::{ffi::OsStringExt, fs::MetadataExt},
    path::{Path, PathBuf},
};

use flate2::{Compression, write::GzEncoder};
use rustix::{
    fs::{
        Mode, OFlags, ResolveFlags,
        SeekFrom::{Data, Hole},
    },
    io::Errno,
};
use tar::{EntryType, Header};
use walkdir::{DirEntry, WalkDir};

/// With the data folder's own path it must stay below `PATH_MAX`, or it could not be restored.
const LONGEST_PATH: usize = 3000;

pub struct Archive {
    tar: tar::Builder<GzEncoder<BufWriter<File>>>,
    /// For copies that are made on the way.
    scratch: PathBuf,
}

/// An entry of a volume, made safe to copy.
enum Opened {
    File(File),
    /// It will not change its length.
    Settled(File),
    Folder(Header),
    Link(Header, PathBuf),
    Special,
}

impl Archive {
    pub fn new(file: File, scratch: &Path) -> Self {
        let stream = GzEncoder::new(BufWriter::with_capacity(1 << 20, file), Compression::none());
        Self { tar: tar::Builder::new(stream), scratch: scratch.into() }
    }

    /// Takes exactly `length` bytes, or the archive would lose its framing.
    pub fn add(&mut self, name: impl AsRef<Path>, length: u64, contents: impl Read) -> io::Result<()> {
        let mut header = Header::new_gnu();
        header.set_size(length);
        header.set_mode(0o600);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(chrono::Utc::now().timestamp().cast_unsigned());
        self.tar.append_data(&mut header, name, contents.chain(io::repeat(0)).take(length))
    }

    /// As long as it is now. Returns whether there was such a file.
    pub fn add_file(&mut self, name: impl AsRef<Path>, path: &Path) -> io::Result<bool> {
        match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            file => file.and_then(|file| self.add(name, file.metadata()?.len(), file)).map(|()| true),
        }
    }

    /// Copies an image or a folder. What is in it is a tenant's, and must be able neither to fail the backup nor to
    /// draw another's file into it. Returns what could not be read.
    pub fn add_volume(&mut self, name: &Path, volume: &Path) -> io::Result<Vec<io::Error>> {
        let (mut unread, parent) = (Vec::new(), volume.parent().unwrap_or(volume));
        let anchor = File::open(parent)?;
        for entry in WalkDir::new(volume) {
            let found = entry.map_err(io::Error::from).and_then(|entry| {
                let within = entry.path().strip_prefix(parent).map_err(io::Error::other)?;
                Ok((name.with_file_name(within), self.open(&anchor, within, &entry)?))
            });
            match found {
                Ok((name, Opened::File(file))) => {
                    let mut header = header_for(&file.metadata()?);
                    let contents = file.chain(io::repeat(0)).take(header.size()?);
                    self.tar.append_data(&mut header, name, contents)?;
                }
                Ok((name, Opened::Settled(mut file))) => self.tar.append_file(name, &mut file)?,
                Ok((name, Opened::Folder(mut header))) => self.tar.append_data(&mut header, name, io::empty())?,
                Ok((name, Opened::Link(mut header, target))) => self.tar.append_link(&mut header, name, target)?,
                Ok((_, Opened::Special)) => {}
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => unread.push(error),
            }
        }
        Ok(unread)
    }

    fn open(&self, anchor: &File, within: &Path, entry: &DirEntry) -> io::Result<Opened> {
        if within.as_os_str().len() > LONGEST_PATH {
            return Err(Errno::NAMETOOLONG.into());
        }
        let access = if entry.file_type().is_file() { OFlags::NONBLOCK } else { OFlags::PATH };
        let (flags, no_detours) = (access | OFlags::NOFOLLOW, ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS);
        let file = File::from(rustix::fs::openat2(anchor, within, flags, Mode::empty(), no_detours)?);
        let about = file.metadata()?;
        Ok(match header_for(&about).entry_type() {
            EntryType::Directory => Opened::Folder(header_for(&about)),
            EntryType::Symlink => {
                let target = rustix::fs::readlinkat(&file, "", Vec::new())?.into_bytes();
                Opened::Link(header_for(&about), OsString::from_vec(target).into())
            }
            _ if !about.is_file() || !entry.file_type().is_file() => Opened::Special,
            _ if entry.depth() == 0 => Opened::Settled(file),
            // Its holes could be terabytes.
            _ if about.blocks() * 512 < about.len() => Opened::Settled(self.copy_with_holes(file)?),
            _ => Opened::File(file),
        })
    }

    fn copy_with_holes(&self, mut file: File) -> io::Result<File> {
        let (about, mut copy, mut end) = (file.metadata()?, tempfile::tempfile_in(&self.scratch)?, 0);
        while end < about.len() {
            let start = match rustix::fs::seek(&file, Data(end)) {
                Err(Errno::NXIO) => break,
                start => start?,
            };
            end = rustix::fs::seek(&file, Hole(start))?.max(start + 1);
            file.seek(SeekFrom::Start(start)).and_then(|_| copy.seek(SeekFrom::Start(start)))?;
            io::copy(&mut (&file).take(end - start), &mut copy)?;
        }
        copy.set_len(about.len()).and_then(|()| copy.set_permissions(about.permissions()))?;
        // Only root can, and only root restores owners.
        let _ = std::os::unix::fs::fchown(&copy, Some(about.uid()), Some(about.gid()));
        copy.rewind().map(|()| copy)
    }

    pub fn finish(self) -> io::Result<()> {
        self.tar.into_inner()?.finish()?.into_inner()?.sync_all()
    }
}

fn header_for(about: &std::fs::Metadata) -> Header {
    let mut header = Header::new_gnu();
    header.set_metadata(about);
    header
}
