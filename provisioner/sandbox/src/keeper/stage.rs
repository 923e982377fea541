//! The keeper's own mounts. Everything that the jail needs is put in one place, which its user can reach
//! even though it cannot enter the data folder.

use std::{
    fs::{self, File},
    io,
    os::{fd::AsRawFd, unix::fs::FileTypeExt},
    path::{Path, PathBuf},
};

use rustix::{
    fs::{Gid, Mode, OFlags, Uid},
    mount::{self, MountFlags, MountPropagationFlags},
    thread::{self, UnshareFlags},
};

use super::{Plan, Staged, disk_guard::Measured};
use crate::host::{succeeded, tool};

/// Every Linux has it, and a jail has one of its own.
const STAGE: &str = "/dev/shm";

pub fn at(name: impl std::fmt::Display) -> PathBuf {
    format!("{STAGE}/{name}").into()
}

pub fn scratch(folder: &str) -> PathBuf {
    at("scratch").join(folder)
}

/// A level down, so that a tenant sees neither `lost+found` nor the top.
pub fn volume(index: usize) -> PathBuf {
    at(format_args!("volume{index}/files"))
}

/// An ordinary user first becomes the root of a user namespace.
#[expect(unsafe_code)]
pub fn enter_namespaces(as_user: bool, has_own_network: bool) -> io::Result<()> {
    let (uid, gid) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    let user = if as_user { UnshareFlags::NEWUSER } else { UnshareFlags::empty() };
    let network = if has_own_network { UnshareFlags::NEWNET } else { UnshareFlags::empty() };
    // SAFETY: the table of file descriptors is not among what is unshared.
    unsafe { thread::unshare_unsafe(user | UnshareFlags::NEWNS | network) }?;
    if as_user {
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("0 {uid} 1"))?;
        fs::write("/proc/self/gid_map", format!("0 {gid} 1"))?;
    }
    rustix::process::umask(Mode::from_raw_mode(0o022));
    Ok(mount::mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?)
}

pub fn become_user(id: u32) -> io::Result<()> {
    let (uid, gid) = (Uid::from_raw(id), Gid::from_raw(id));
    thread::set_thread_groups(&[])?;
    thread::set_thread_res_gid(gid, gid, gid)?;
    thread::set_thread_res_uid(uid, uid, uid)?;
    std::env::set_current_dir("/")
}

pub fn mount_all(plan: &Plan) -> io::Result<Vec<Measured>> {
    let mut disks: Vec<_> =
        plan.volumes.iter().enumerate().map(|(index, disk)| (disk, format!("volume{index}"), &["files"][..])).collect();
    let mut others = Vec::new();
    if let Some(jail) = &plan.jail {
        disks.push((&jail.scratch, "scratch".into(), &["work", "output", "home", "tmp"]));
        others.extend(jail.root.iter().map(|root| (root, "root".to_owned())));
        others.extend(jail.host_paths.iter().enumerate().map(|(index, path)| (path, format!("path{index}"))));
        others.extend(jail.devices.iter().enumerate().map(|(index, path)| (path, format!("device{index}"))));
    }
    // The stage may cover some of them.
    let open = |path: &PathBuf| rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).map(File::from);
    let sources = others.iter().map(|(path, _)| open(path)).collect::<Result<Vec<_>, _>>()?;
    mount::mount("tmpfs", STAGE, "tmpfs", MountFlags::NOSUID, c"mode=755")?;
    for (source, (_, name)) in sources.iter().zip(others) {
        bind(Path::new(&format!("/proc/self/fd/{}", source.as_raw_fd())), &at(name))?;
    }
    let mut measured = Vec::new();
    for (disk, name, folders) in disks {
        let (path, kind) = (at(&name), disk.source.metadata()?.file_type());
        let limit_bytes = kind.is_dir().then_some(disk.size_bytes);
        match (kind.is_block_device(), folders) {
            // A tenant's own VM may mount it too, and should find the files at its top.
            (true, [only]) => {
                mount_device(disk, &path.join(only))?;
                measured.extend((!disk.is_read_only).then(|| Measured { path: path.join(only), limit_bytes }));
                continue;
            }
            (true, _) => mount_device(disk, &path),
            _ if kind.is_dir() => bind(&disk.source, &path),
            _ => mount_image(disk, &path),
        }?;
        fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
        for folder in folders.iter().map(|folder| path.join(folder)) {
            fs::create_dir_all(&folder)?;
            std::os::unix::fs::chown(&folder, plan.uid, plan.uid)?;
        }
        measured.extend((!disk.is_read_only).then_some(Measured { path, limit_bytes }));
    }
    Ok(measured)
}

fn bind(source: &Path, target: &Path) -> io::Result<()> {
    if source.is_dir() { fs::create_dir(target) } else { fs::write(target, "") }?;
    Ok(mount::mount_bind_recursive(source, target)?)
}

/// One that others may be reading cannot have its journal replayed.
fn mount_device(disk: &Staged, target: &Path) -> io::Result<()> {
    let (access, options) = if disk.is_read_only {
        (MountFlags::RDONLY, c"noload")
    } else {
        (MountFlags::empty(), c"noinit_itable,discard")
    };
    fs::create_dir_all(target)?;
    Ok(mount::mount(&disk.source, target, "ext4", access | MountFlags::NOSUID | MountFlags::NODEV, options)?)
}

/// `mount` reuses a file's loop device, so all that use a volume share one file system. The lock keeps two from each making one.
fn mount_image(disk: &Staged, target: &Path) -> io::Result<()> {
    let image = File::open(&disk.source)?;
    image.lock().and_then(|()| fs::create_dir(target))?;
    succeeded(
        tool("mount")
            .args(["-n", "-t", "ext4", "-o", "loop,nosuid,nodev,noinit_itable,discard"])
            .args([&disk.source, target])
            .output()?,
    )
}
