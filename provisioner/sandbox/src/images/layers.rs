//! Laying an image's layers over each other, in one folder.

use std::{
    collections::HashSet,
    fs::{self, File, Permissions},
    hash::{BuildHasher, RandomState},
    io::{self, BufReader, Read},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anser_keeper::files;
use tokio_util::sync::CancellationToken;

pub const MAX_BYTES: u64 = 64 << 30;
const BLOCK_BYTES: u64 = 4096;
const MAX_DEPTH: usize = 100;
const WHITEOUT: &str = ".wh.";
/// After the first prefix: hides all that the layers below have in this folder.
const OPAQUE: &str = ".wh..opq";

pub struct Room {
    /// That the image may yet unpack to.
    pub bytes: u64,
    pub given_up: CancellationToken,
}

impl Room {
    fn take(&mut self, bytes: u64) -> io::Result<()> {
        let left = self.bytes.checked_sub(bytes).filter(|_| !self.given_up.is_cancelled());
        left.map(|left| self.bytes = left).ok_or_else(|| io::Error::other("the image is over 64 GiB"))
    }
}

pub fn apply(layer: File, media_type: &str, root: &Path, room: &mut Room) -> io::Result<()> {
    let layer: Box<dyn Read + Send> = match media_type {
        _ if media_type.ends_with("gzip") => Box::new(flate2::read::MultiGzDecoder::new(layer)),
        _ if media_type.ends_with("tar") => Box::new(BufReader::new(layer)),
        _ => return Err(io::Error::other("only gzip and plain tar are understood")),
    };
    // Paths can be long, so only their hashes are kept.
    let (mut added, hasher) = (HashSet::new(), RandomState::new());
    let lay = |entry: &mut tar::Entry<&mut dyn Read>| {
        room.take(entry.size().saturating_add(BLOCK_BYTES))?;
        let path = entry.path()?;
        let path = files::within(root, path.strip_prefix("/").unwrap_or(&path))?;
        let (Some(folder), Some(name), true) = (path.parent(), path.file_name(), path != root) else { return Ok(()) };
        if folder.components().count() > root.components().count() + MAX_DEPTH {
            return Err(io::Error::other(format!("its folders are over {MAX_DEPTH} deep")));
        }
        room.take(folder.ancestors().take_while(|above| !above.exists()).count() as u64 * BLOCK_BYTES)?;
        if folder.canonicalize().is_ok_and(|folder| !folder.starts_with(root)) {
            return Err(io::Error::other("it writes through a link that leads outside"));
        }
        match name.to_string_lossy().strip_prefix(WHITEOUT) {
            Some(OPAQUE) => {
                let below = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
                return below.filter(|path| !added.contains(&hasher.hash_one(path))).try_for_each(|path| remove(&path));
            }
            Some("" | "." | "..") => return Ok(()),
            Some(hidden) => return remove(&folder.join(hidden)),
            None => {}
        }
        let is_folder = entry.header().entry_type().is_dir();
        if !(is_folder && path.symlink_metadata().is_ok_and(|old| old.is_dir())) {
            remove(&path)?;
        }
        entry.unpack_in(root)?;
        if path.symlink_metadata().is_ok_and(|new| new.is_dir()) {
            fs::set_permissions(&path, Permissions::from_mode(0o755))?;
        }
        added.insert(hasher.hash_one(&path));
        Ok(())
    };
    files::confined(root, || files::each_entry(layer, lay))
}

fn remove(path: &Path) -> io::Result<()> {
    path.symlink_metadata()
        .map_or(Ok(()), |old| if old.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) })
}

/// Whoever an image was made for, it runs as an ordinary user.
pub fn open_to_all(root: &Path) -> io::Result<()> {
    for entry in walkdir::WalkDir::new(root) {
        let entry = entry?;
        if !entry.file_type().is_symlink() {
            let runs = entry.file_type().is_dir() || entry.metadata()?.permissions().mode() & 0o111 != 0;
            fs::set_permissions(entry.path(), Permissions::from_mode(if runs { 0o755 } else { 0o644 }))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::Seek;

    use super::*;

    /// `NAME>TARGET` is a link, and anything else an empty file.
    fn lay(root: &Path, entries: &[&str]) -> io::Result<()> {
        let mut layer = tar::Builder::new(tempfile::tempfile()?);
        for entry in entries {
            let mut header = tar::Header::new_gnu();
            header.set_size(0);
            header.set_mode(0o644);
            header.set_entry_type(if entry.contains('>') { tar::EntryType::Symlink } else { tar::EntryType::Regular });
            match entry.split_once('>') {
                Some((name, target)) => layer.append_link(&mut header, name, target)?,
                None => layer.append_data(&mut header, entry, io::empty())?,
            }
        }
        let mut file = layer.into_inner()?;
        file.rewind()?;
        apply(file, "tar", root, &mut Room { bytes: 20 * BLOCK_BYTES, given_up: CancellationToken::new() })
    }

    #[test]
    fn the_folders_that_an_entry_implies_take_room_too() {
        let root = tempfile::tempdir().unwrap();
        lay(root.path(), &[&format!("{}file", "a/".repeat(19))]).unwrap();
        assert!(lay(root.path(), &[&format!("{}file", "b/".repeat(20))]).is_err());
    }

    #[test]
    fn whiteouts_hide_what_is_below_and_nothing_outside() {
        let folder = tempfile::tempdir().unwrap();
        let (root, marker) = (folder.path().join("root"), folder.path().join("marker"));
        fs::create_dir(&root).and_then(|()| fs::write(&marker, "")).unwrap();
        lay(&root, &["a/old", "b/gone", "b/kept", "c/folder"]).unwrap();
        lay(&root, &["a/new", "a/.wh..wh..opq", "b/.wh.gone", "c", ".wh...", "out>.."]).unwrap();
        assert!(lay(&root, &["out/.wh.marker"]).is_err() && marker.exists());

        let files = walkdir::WalkDir::new(&root)
            .sort_by_file_name()
            .into_iter()
            .flatten()
            .filter(|it| it.file_type().is_file());
        assert_eq!(
            files.map(|it| it.into_path()).collect::<Vec<_>>(),
            ["a/new", "b/kept", "c"].map(|it| root.join(it))
        );
    }
}
