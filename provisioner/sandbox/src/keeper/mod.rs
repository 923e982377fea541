//! The keeper of a sandbox. It makes the mounts and the network, gives up its privileges, and runs the command
//! in a jail within them. When it ends, the kernel undoes all of that.

mod disk_guard;
mod filter;
mod jail;
pub(crate) mod network;
pub(crate) mod peers;
mod stage;
mod watch;

use std::{
    collections::BTreeMap,
    fs::File,
    io,
    os::{fd::AsFd, unix::net::UnixListener},
    path::{Path, PathBuf},
    sync::Arc,
};

use anser_keeper::{server::Keeper, wire};
use serde::{Deserialize, Serialize};

use self::{peers::Peers, watch::Watch};

/// In the run's folder. It is the first thing that a keeper makes.
pub(crate) const LOG: &str = "log";

/// It holds secrets, and so is never written to a file.
#[derive(Serialize, Deserialize)]
pub(crate) struct Plan {
    /// Whom to become, if the keeper starts as root.
    pub uid: Option<u32>,
    pub volumes: Vec<Staged>,
    /// Absent if the keeper only moves files.
    pub jail: Option<Jail>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Staged {
    /// An image, a device or a folder.
    pub source: PathBuf,
    pub size_bytes: u64,
    /// In the jail.
    pub path: String,
    pub is_read_only: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Jail {
    pub command: Vec<String>,
    pub directory: String,
    pub variables: BTreeMap<String, String>,
    /// An unpacked image. Without one, the host's system folders and `host_paths`.
    pub root: Option<PathBuf>,
    pub host_paths: Vec<PathBuf>,
    /// Even if it lies within those.
    pub hidden: PathBuf,
    pub scratch: Staged,
    pub devices: Vec<PathBuf>,
    /// Without any, the next two are set as limits of each process.
    pub cgroups: Vec<PathBuf>,
    pub memory_bytes: u64,
    pub processes: u64,
    pub memory_events: Option<PathBuf>,
    /// Absent for no network.
    pub firewall: Option<String>,
    /// With this text of `resolv.conf`, it shares the machine's network instead.
    pub resolver: Option<String>,
    /// For a node of a distributed job.
    pub peers: Option<Peers>,
    pub log_bytes: u64,
    /// Whether those are the last of its output, and not the first.
    pub log_rolls: bool,
}

/// Serves the socket on standard input. Call it before the process starts any thread.
pub fn keep(folder: &Path) -> io::Result<()> {
    rustix::process::setsid()?;
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (mut gateway, _) = listener.accept()?;
    let watch = match prepare(wire::receive(&mut gateway)?, folder) {
        Ok(watch) => watch,
        Err(error) => return wire::answer::<()>(&mut gateway, Err(error)),
    };
    // If that gateway has died, the next one carries on from here.
    let _ = wire::answer(&mut gateway, Ok(()));
    let (work, output, volume) = (stage::scratch("work"), stage::scratch("output"), stage::volume(0));
    Keeper { ward: Arc::new(watch), token: String::new(), work, output, volume, has_begun: false.into() }
        .serve(listener.incoming());
    Ok(())
}

fn prepare(plan: Plan, folder: &Path) -> io::Result<Watch> {
    let log = File::options().read(true).append(true).create(true).open(folder.join(LOG))?;
    let (jail, firewall) = (plan.jail.as_ref(), plan.jail.as_ref().and_then(|jail| jail.firewall.as_deref()));
    let joiners = jail
        .iter()
        .flat_map(|jail| &jail.cgroups)
        .map(|group| File::options().write(true).open(group.join("cgroup.procs")));
    let joiners = joiners.collect::<io::Result<_>>()?;
    let memory_events = jail.and_then(|jail| jail.memory_events.as_ref()).map(File::open).transpose()?;
    let mut uplink = firewall.map(|_| network::Uplink::prepare(plan.uid.is_some())).transpose()?;

    let peers = jail.and_then(|jail| jail.peers);
    let needs_user_namespace = plan.uid.is_none() && !peers.map_or(Ok(false), Peers::join_user_namespace)?;
    stage::enter_namespaces(needs_user_namespace, jail.is_none_or(|jail| jail.resolver.is_none()))?;
    network::raise_loopback()?;
    peers.map(Peers::connect).transpose()?;
    if let (Some(uplink), Some(firewall)) = (&mut uplink, firewall) {
        uplink.connect(firewall)?;
    }
    let measured = stage::mount_all(&plan)?;
    plan.uid.map(stage::become_user).transpose()?;
    Ok(Watch::new(plan, log, watch::Means { joiners, memory_events, measured, _uplink: uplink }))
}
