//! Moving a tenant's files as tar archives. An archive may be hostile, and so may whatever is changing the folder.

use std::{
    fs,
    io::{self, BufWriter, Read, Write},
    path::{Component, Path, PathBuf},
};

use landlock::{ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, path_beneath_rules};

pub const MAX_ENTRIES: usize = 1_000_000;
/// The most of an archive that may pass between two entries' contents. The library holds long names in memory.
const MAX_HEADER_BYTES: u64 = 1 << 20;

/// Runs `work` on a thread that can touch no file outside `folder`, whatever links it follows.
pub fn confined<T: Send>(folder: &Path, work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    let restrict = || {
        let rules = Ruleset::default().handle_access(AccessFs::from_all(ABI::V3))?.create()?;
        rules.add_rules(path_beneath_rules([folder], AccessFs::from_all(ABI::V3)))?.restrict_self()
    };
    let thread = || restrict().map_err(io::Error::other).and_then(|_| work());
    std::thread::scope(|scope| scope.spawn(thread).join())
        .map_err(|_| io::Error::other("the archive is not readable"))?
}

pub fn within(folder: &Path, path: impl AsRef<Path>) -> io::Result<PathBuf> {
    let (mut joined, path) = (folder.to_owned(), path.as_ref());
    for part in path.components() {
        match part {
            Component::Normal(name) => joined.push(name),
            Component::CurDir => {}
            _ => return Err(io::Error::other(format!("the path {} leads outside its folder", path.display()))),
        }
    }
    Ok(joined)
}

/// Calls `take` with each entry.
pub fn each_entry(
    archive: impl Read,
    mut take: impl FnMut(&mut tar::Entry<&mut dyn Read>) -> io::Result<()>,
) -> io::Result<()> {
    struct Rationed<'a, R>(R, &'a std::cell::Cell<u64>);

    impl<R: Read> Read for Rationed<'_, R> {
        fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
            let length = self.0.read(into)?;
            self.1
                .set(self.1.get().checked_sub(length as u64).ok_or_else(|| io::Error::other("a header is too long"))?);
            Ok(length)
        }
    }

    let ration = std::cell::Cell::new(MAX_HEADER_BYTES);
    let mut rationed = Rationed(archive, &ration);
    for (count, entry) in tar::Archive::new(&mut rationed as &mut dyn Read).entries()?.enumerate() {
        let mut entry =
            entry.map_err(|error| io::Error::other(format!("it is not an uncompressed tar archive: {error}")))?;
        if count >= MAX_ENTRIES {
            return Err(io::Error::other(format!("the archive has over {MAX_ENTRIES} entries")));
        }
        ration.set(entry.size().saturating_add(MAX_HEADER_BYTES));
        take(&mut entry)?;
        io::copy(&mut entry, &mut io::sink())?;
        ration.set(MAX_HEADER_BYTES);
    }
    Ok(())
}

/// Links are made as they are, and never written through to the outside.
pub fn unpack(archive: impl Read, folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    each_entry(archive, |entry| unpack_entry(entry, folder))
}

pub fn unpack_entry(entry: &mut tar::Entry<&mut dyn Read>, folder: &Path) -> io::Result<()> {
    within(folder, entry.path()?)?;
    if entry.header().entry_type().is_dir() {
        // Or a read-only folder would refuse its own files.
        let (path, mode) = (within(folder, entry.path()?)?, entry.header().mode()? & 0o777 | 0o700);
        if entry.unpack_in(folder)? && path != folder && path.symlink_metadata()?.is_dir() {
            fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode))?;
        }
        return Ok(());
    }
    entry.unpack_in(folder).map(drop)
}

/// A folder's contents, or one file under its own name. Sockets, pipes and devices are left out.
pub fn pack(path: &Path, to: impl Write) -> io::Result<()> {
    let mut archive = tar::Builder::new(BufWriter::with_capacity(256 << 10, to));
    archive.follow_symlinks(false);
    let mut folders = Vec::new();
    match path.file_name().filter(|_| !path.is_dir()) {
        Some(name) => archive.append_path_with_name(path, name)?,
        None => folders.push(PathBuf::new()),
    }
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(path.join(&folder))? {
            let entry = entry?;
            let (kind, name) = (entry.file_type()?, folder.join(entry.file_name()));
            if kind.is_dir() || kind.is_file() || kind.is_symlink() {
                archive.append_path_with_name(entry.path(), &name)?;
            }
            folders.extend(kind.is_dir().then_some(name));
        }
    }
    archive.into_inner()?.flush()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The library's own setters refuse such paths.
    fn archive(entries: &[(&str, tar::EntryType, &str)]) -> Vec<u8> {
        let mut archive = tar::Builder::new(Vec::new());
        for &(path, kind, target) in entries {
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
            header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
            header.set_entry_type(kind);
            header.set_size(0);
            header.set_mode(0o644);
            header.set_cksum();
            archive.append(&header, io::empty()).unwrap();
        }
        archive.into_inner().unwrap()
    }

    #[test]
    fn no_archive_writes_or_reads_outside_its_folder() {
        use tar::EntryType::{Link, Regular, Symlink};

        let root = std::env::temp_dir().join(uuid::Uuid::now_v7().to_string());
        let (inside, outside) = (root.join("inside"), root.join("outside"));
        [&inside, &outside].into_iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
        fs::write(outside.join("marker"), "secret").unwrap();
        for entries in [
            &[("../outside/new", Regular, "")][..],
            &[(outside.join("new").to_str().unwrap(), Regular, "")],
            &[("link", Symlink, "../outside"), ("link/new", Regular, "")],
            &[("hard", Link, "../outside/marker")],
        ] {
            assert!(unpack(&archive(entries)[..], &inside).is_err(), "{entries:?}");
        }
        assert!(confined(&inside, || pack(&inside.join("link"), io::sink())).is_err());
        assert!(confined(&inside, || unpack(&archive(&[("new", Regular, "")])[..], &inside.join("link"))).is_err());
        assert_eq!(fs::read_dir(&outside).unwrap().count(), 1);
        fs::remove_dir_all(root).unwrap();
    }
}
