//! Limits on CPU, memory and processes, in children of the gateway's own cgroups.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use anser_base::RunId;
use anser_provisioner::Resources;

const ROOT: &str = "/sys/fs/cgroup";
/// Under version 2, where the gateway and the keepers are.
const SUBGROUP: &str = "gateway";
const PERIOD_MICROS: u32 = 100_000;
const PROCESSES_PER_CORE: u32 = 1024;

#[derive(Debug, Clone, PartialEq)]
pub enum Cgroups {
    V1 { cpu: PathBuf, memory: PathBuf, pids: PathBuf },
    V2(PathBuf),
}

pub fn most_processes(resources: &Resources) -> u64 {
    u64::from(resources.cpu_millis.div_ceil(1000)) * u64::from(PROCESSES_PER_CORE)
}

impl Cgroups {
    pub fn find() -> io::Result<Self> {
        Self::find_in(Path::new(ROOT), &fs::read_to_string("/proc/self/cgroup")?)
    }

    fn find_in(root: &Path, memberships: &str) -> io::Result<Self> {
        let own = |controller: &str| {
            let mut lines = memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
            let (_, path) = lines
                .find(|(names, _)| names.split(',').any(|name| name == controller))
                .ok_or(io::ErrorKind::NotFound)?;
            let folder = root.join(controller).join(path.trim_start_matches('/'));
            rustix::fs::access(&folder, rustix::fs::Access::WRITE_OK).map(|()| folder).map_err(io::Error::from)
        };
        if !root.join("cgroup.controllers").exists() {
            return Ok(Self::V1 { cpu: own("cpu")?, memory: own("memory")?, pids: own("pids")? });
        }
        let delegate = |folder: PathBuf| {
            fs::write(folder.join("cgroup.subtree_control"), "+cpu +memory +pids").map(|()| Self::V2(folder))
        };
        let below_own = || {
            // Only a cgroup without processes can have limits below it.
            let folder = own("")?;
            if let Some(parent) = folder.parent().filter(|_| folder.ends_with(SUBGROUP)) {
                return delegate(parent.into());
            }
            if fs::read_to_string(folder.join("cgroup.procs"))?.lines().count() > 1 {
                return Err(io::Error::other("the server shares its cgroup with other processes"));
            }
            fs::create_dir_all(folder.join(SUBGROUP))?;
            fs::write(folder.join(SUBGROUP).join("cgroup.procs"), "0").and_then(|()| delegate(folder))
        };
        let below_root = || {
            // A cgroup has only the controllers that its parent passes down.
            delegate(root.into())?;
            fs::create_dir_all(root.join("anser")).and_then(|()| delegate(root.join("anser")))
        };
        below_own().or_else(|error| below_root().map_err(|_| error))
    }

    /// A run's folders. The first has its memory.
    pub fn of(&self, run: RunId) -> Vec<PathBuf> {
        let parents = match self {
            Self::V1 { cpu, memory, pids } => vec![memory, cpu, pids],
            Self::V2(all) => vec![all],
        };
        parents.into_iter().map(|parent| parent.join(format!("anser-{run}"))).collect()
    }

    /// Returns the file that counts the processes that were killed for want of memory.
    pub fn create(&self, run: RunId, resources: &Resources) -> io::Result<PathBuf> {
        let (folders, bytes) = (self.of(run), resources.memory_bytes.to_string());
        folders.iter().try_for_each(fs::create_dir_all)?;
        let (memory, cpu, pids) = (&folders[0], &folders[folders.len() / 2], &folders[folders.len() - 1]);
        let quota = u64::from(resources.cpu_millis) * u64::from(PERIOD_MICROS / 1000);
        fs::write(pids.join("pids.max"), most_processes(resources).to_string())?;
        // The files for swap exist only where it is accounted.
        if let Self::V2(_) = self {
            fs::write(cpu.join("cpu.max"), format!("{quota} {PERIOD_MICROS}"))?;
            fs::write(memory.join("memory.max"), &bytes)?;
            let _ = fs::write(memory.join("memory.swap.max"), "0");
            return Ok(memory.join("memory.events"));
        }
        fs::write(cpu.join("cpu.cfs_quota_us"), quota.to_string())?;
        fs::write(memory.join("memory.limit_in_bytes"), &bytes)?;
        let _ = fs::write(memory.join("memory.memsw.limit_in_bytes"), &bytes);
        Ok(memory.join("memory.oom_control"))
    }
}

/// It can be removed only once its last process has ended.
pub async fn remove(folder: &Path) -> io::Result<()> {
    for _ in 0..200 {
        match fs::remove_dir(folder) {
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
                tokio::time::sleep(Duration::from_millis(10)).await
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            outcome => return outcome,
        }
    }
    Err(io::ErrorKind::ResourceBusy.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A plain folder stands in for the kernel's.
    #[test]
    fn under_version_2_the_gateway_steps_aside_and_a_run_gets_its_limits() {
        let root = tempfile::tempdir().unwrap();
        let (own, run) = (root.path().join("anser.service"), RunId::generate());
        fs::create_dir(&own).unwrap();
        fs::write(root.path().join("cgroup.controllers"), "").unwrap();
        fs::write(own.join("cgroup.procs"), "7\n").unwrap();

        let cgroups = Cgroups::find_in(root.path(), "0::/anser.service\n").unwrap();
        cgroups.create(run, &Resources { cpu_millis: 1500, memory_bytes: 1 << 30, ..Resources::default() }).unwrap();

        let written = ["cpu.max", "memory.max", "pids.max"]
            .map(|file| fs::read_to_string(own.join(format!("anser-{run}/{file}"))).unwrap());
        assert_eq!(written, ["150000 100000", "1073741824", "2048"]);
        assert!(own.join("gateway/cgroup.procs").exists());
        assert_eq!(Cgroups::find_in(root.path(), "0::/anser.service/gateway\n").unwrap(), cgroups);

        fs::write(own.join("cgroup.procs"), "7\n8\n").unwrap();
        assert_eq!(
            Cgroups::find_in(root.path(), "0::/anser.service\n").unwrap(),
            Cgroups::V2(root.path().join("anser"))
        );
        assert_eq!(fs::read_to_string(root.path().join("cgroup.subtree_control")).unwrap(), "+cpu +memory +pids");
    }
}
