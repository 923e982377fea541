//! Telling when a command writes more than it may.

use std::{fs::File, path::PathBuf};

use crate::host::tool;

/// With less than this free, a disk counts as full.
const FULL_BYTES: u64 = 1 << 20;
/// The server's own files need room. On a small disk it is a tenth.
const HOST_RESERVE_BYTES: u64 = 4 << 30;
/// What a workload may still add once that is all there is, so that one which writes little is spared.
const LAST_BYTES: u64 = 16 << 20;

/// A disk that the command can fill.
pub struct Measured {
    pub path: PathBuf,
    /// Absent for an image, which holds itself to its size.
    pub limit_bytes: Option<u64>,
}

impl Measured {
    pub fn is_full(&self) -> bool {
        self.limit_bytes.is_none()
            && rustix::fs::statvfs(&self.path).is_ok_and(|it| it.f_bavail * it.f_frsize < FULL_BYTES || it.f_ffree == 0)
    }

    fn used_bytes(&self) -> u64 {
        if self.limit_bytes.is_none() {
            return rustix::fs::statvfs(&self.path).map_or(0, |it| (it.f_blocks - it.f_bfree) * it.f_frsize);
        }
        let report = tool("du").args(["-s", "-B1"]).arg(&self.path).output().map(|it| it.stdout).unwrap_or_default();
        String::from_utf8_lossy(&report).split_whitespace().next().and_then(|bytes| bytes.parse().ok()).unwrap_or(0)
    }
}

pub struct Guard<'a> {
    /// Each with its limit. A folder that was too large already may be tidied.
    disks: Vec<(&'a Measured, u64)>,
    /// Any file on the host's disk.
    on_host: &'a File,
    /// What the disks held when the host last had room.
    earlier_bytes: u64,
}

impl<'a> Guard<'a> {
    pub fn new(disks: &'a [Measured], on_host: &'a File) -> Self {
        let used: Vec<_> = disks.iter().map(Measured::used_bytes).collect();
        let limits = disks.iter().zip(&used).map(|(disk, &used)| disk.limit_bytes.unwrap_or(u64::MAX).max(used));
        Self { disks: disks.iter().zip(limits).collect(), on_host, earlier_bytes: used.iter().sum() }
    }

    /// Disks take room only as they are written, so together they can be larger than the host's.
    pub fn check(&mut self) -> Option<&'static str> {
        let mut total = 0;
        for &(disk, limit) in &self.disks {
            match disk.used_bytes() {
                used if used > limit => return Some("a folder has outgrown its size"),
                used => total += used,
            }
        }
        let host = rustix::fs::fstatvfs(self.on_host).ok()?;
        if host.f_bavail * host.f_frsize >= HOST_RESERVE_BYTES.min(host.f_blocks * host.f_frsize / 10) {
            self.earlier_bytes = total;
        }
        (total > self.earlier_bytes + LAST_BYTES).then_some("its machine's disk is nearly full")
    }
}
