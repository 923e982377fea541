//! Images, disks and seeds. The host makes a disk, and never again looks into it.

use std::{
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anser_host_protocol::{Digest, Disk, Guest, Seed, qcow2};
use tempfile::{NamedTempFile, TempDir};
use uuid::Uuid;

use crate::{
    error::{Error, Result},
    tools::{run, tool, unless_absent},
};

const ROOT: &str = "root.qcow2";
/// A hard link to the image, so that a disk does not depend on the cache.
const BASE: &str = "base.qcow2";
const DATA: &str = "data.raw";
const CACHED_FOR: Duration = Duration::from_hours(7 * 24);
/// A guest's first user, and whom jobs run as.
const OWNER: &str = "1000:1000";

pub struct Storage(pub PathBuf);

/// QEMU's user must pass through. libvirt gives it each file for as long as a guest has that.
pub fn make_folder(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o711).create(path)
}

fn create_private(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(true).mode(0o600).open(path)
}

impl Storage {
    pub fn open(folder: PathBuf) -> io::Result<Self> {
        unless_absent(fs::remove_dir_all(folder.join("unfinished")))?;
        ["disks", "guests", "images", "unfinished"].iter().try_for_each(|name| make_folder(&folder.join(name)))?;
        Ok(Self(folder))
    }

    fn disk(&self, id: Uuid) -> PathBuf {
        self.0.join(format!("disks/{id}"))
    }

    fn guest(&self, id: Uuid) -> PathBuf {
        self.0.join(format!("guests/{id}"))
    }

    fn image(&self, digest: &Digest) -> PathBuf {
        self.0.join(format!("images/{digest}.qcow2"))
    }

    pub fn root(&self, disk: Uuid) -> PathBuf {
        self.disk(disk).join(ROOT)
    }

    pub fn data(&self, disk: Uuid) -> PathBuf {
        self.disk(disk).join(DATA)
    }

    /// UEFI's, which libvirt makes.
    pub fn variables(&self, disk: Uuid) -> PathBuf {
        self.disk(disk).join("variables.fd")
    }

    pub fn seed(&self, guest: Uuid) -> PathBuf {
        self.guest(guest).join("seed.iso")
    }

    pub fn console(&self, guest: Uuid) -> PathBuf {
        self.guest(guest).join("console")
    }

    pub fn console_log(&self, guest: Uuid) -> PathBuf {
        self.guest(guest).join("console.log")
    }

    pub fn has_disk(&self, id: Uuid) -> bool {
        self.disk(id).exists()
    }

    pub fn has_image(&self, digest: &Digest) -> bool {
        self.image(digest).exists()
    }

    pub fn draft_file(&self) -> io::Result<NamedTempFile> {
        NamedTempFile::new_in(self.0.join("unfinished"))
    }

    fn draft_folder(&self) -> io::Result<TempDir> {
        tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o711)).tempdir_in(self.0.join("unfinished"))
    }

    /// For a file whose digest has been checked.
    pub fn keep_image(&self, file: NamedTempFile, digest: &Digest) -> Result<()> {
        let mut header = Vec::new();
        file.reopen()?.take(qcow2::HEADER_BYTES as u64).read_to_end(&mut header)?;
        qcow2::disk_size(&header).map_err(|flaw| Error::Refused(format!("the image is refused, as {flaw}")))?;
        // Guests that run as different users share it.
        file.as_file().set_permissions(fs::Permissions::from_mode(0o444))?;
        file.as_file().sync_all()?;
        Ok(file.persist(self.image(digest)).map(drop).map_err(io::Error::from)?)
    }

    pub fn forget_unused_images(&self) -> io::Result<()> {
        for entry in fs::read_dir(self.0.join("images"))? {
            let (facts, path) = entry.and_then(|entry| Ok((entry.metadata()?, entry.path())))?;
            // Making or removing a link sets this time.
            let last_used = SystemTime::UNIX_EPOCH + Duration::from_secs(facts.ctime().unsigned_abs());
            if facts.nlink() == 1 && last_used.elapsed().is_ok_and(|age| age > CACHED_FOR) {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }

    /// Makes all of a guest's files that are missing.
    pub fn furnish(&self, guest: &Guest, seed: &Seed) -> io::Result<()> {
        self.ensure(&guest.root, ROOT, |file| {
            fs::hard_link(self.image(&guest.image), file.with_file_name(BASE))?;
            let size = guest.root.size_bytes.to_string();
            run(tool("qemu-img").args(["create", "-q", "-f", "qcow2", "-F", "qcow2", "-b", BASE]).arg(file).arg(size))
        })?;
        for disk in &guest.disks {
            self.ensure(disk, DATA, |file| {
                File::options().write(true).open(file)?.set_len(disk.size_bytes)?;
                let options = format!("lazy_itable_init=1,lazy_journal_init=1,nodiscard,root_owner={OWNER}");
                let journal = if disk.is_lasting { "has_journal" } else { "^has_journal" };
                let features = format!("^resize_inode,sparse_super2,{journal}");
                run(tool("mkfs.ext4").args(["-q", "-m0", "-E", &options, "-O", &features]).arg(file))?;
                run(tool("debugfs").args(["-w", "-R", "rmdir lost+found"]).arg(file))
            })?;
        }
        make_folder(&self.guest(guest.id))?;
        self.write_seed(guest.id, seed)
    }

    /// A disk is there whole, or not at all.
    fn ensure(&self, disk: &Disk, name: &str, fill: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        if self.has_disk(disk.id) {
            return Ok(());
        }
        let draft = self.draft_folder()?;
        let file = draft.path().join(name);
        create_private(&file).and_then(|_| fill(&file))?;
        match fs::rename(draft.path(), self.disk(disk.id)) {
            // Two readers were the first to use it.
            Err(_) if self.has_disk(disk.id) => Ok(()),
            outcome => outcome,
        }
    }

    fn write_seed(&self, guest: Uuid, Seed { meta_data, user_data, vendor_data }: &Seed) -> io::Result<()> {
        let files =
            tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o700)).tempdir_in(self.guest(guest))?;
        for (name, text) in [("meta-data", meta_data), ("user-data", user_data), ("vendor-data", vendor_data)] {
            fs::write(files.path().join(name), text)?;
        }
        let mut command = create_private(&self.seed(guest)).map(|_| tool("xorriso"))?;
        command.args(["-no_rc", "-as", "mkisofs", "-quiet", "-V", "cidata", "-J", "-r", "-o"]);
        run(command.arg(self.seed(guest)).arg(files.path()))
    }

    /// On XFS and Btrfs the copy shares its blocks, and takes no time. It is only ever read beside its source's base.
    pub fn copy_root(&self, from: Uuid) -> Result<NamedTempFile> {
        let copy = self.draft_file()?;
        let gone = || Error::Refused("that disk has never been made".into());
        let mut source = unless_absent(File::open(self.root(from)))?.ok_or_else(gone)?;
        io::copy(&mut source, &mut copy.as_file())?;
        Ok(copy)
    }

    pub fn keep_as_root(&self, copy: NamedTempFile, disk: Uuid) -> io::Result<()> {
        copy.as_file().sync_all().and_then(|()| make_folder(&self.disk(disk)))?;
        copy.persist(self.root(disk))?;
        File::open(self.disk(disk))?.sync_all()
    }

    pub fn remove_disk(&self, id: Uuid) -> io::Result<()> {
        unless_absent(fs::remove_dir_all(self.disk(id))).map(drop)
    }

    pub fn remove_guest(&self, id: Uuid) -> io::Result<()> {
        unless_absent(fs::remove_dir_all(self.guest(id))).map(drop)
    }
}
