//! A scratch disk or a volume: an ext4 image, which cannot outgrow its size, or else a plain folder.

use std::{fs, io, path::Path};

use crate::host::{self, Host, tool};

/// One that exists keeps its form.
pub async fn ensure(host: &Host, path: &Path, size_bytes: u64, is_lasting: bool) -> io::Result<()> {
    let parent = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    fs::create_dir_all(parent)?;
    if path.exists() {
        return Ok(());
    }
    if !host.has_disk_images {
        return fs::create_dir_all(path);
    }
    let (image, mut format) = (tempfile::NamedTempFile::new_in(parent)?, tool("mkfs.ext4"));
    image.as_file().set_len(size_bytes)?;
    format.args(["-q", "-m0", "-E", "lazy_itable_init=1,lazy_journal_init=1,nodiscard"]);
    format
        .args([
            "-O",
            if is_lasting { "^resize_inode,sparse_super2" } else { "^resize_inode,sparse_super2,^has_journal" },
        ])
        .arg(image.path());
    host::run(format).await?;
    match image.persist_noclobber(path) {
        // Two runs were the first to use it.
        Err(error) if error.error.kind() != io::ErrorKind::AlreadyExists => Err(error.error),
        _ => Ok(()),
    }
}

/// In a process of its own, as a tenant's folders may be unreadable, and of any depth.
pub async fn remove(path: &Path) -> io::Result<()> {
    let mut command = tool("sh");
    command
        .args(["-c", r#"rm -rf -- "$1" 2>/dev/null || { chmod -R u+rwX -- "$1"; rm -rf -- "$1"; }"#, "remove"])
        .arg(path);
    if path.exists() { host::run(command).await } else { Ok(()) }
}
