//! Starting a keeper, following it, and clearing up after it.

use std::{
    fs::{self, File},
    io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::net::UnixListener,
    },
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use anser_base::{Code, Error, Result, RunId, VolumeId};
use anser_keeper::{Greeting, Request};
use anser_provisioner::{Cause, Channel, Finish, Kind, Phase, Run, keeper_error};
use tokio::{io::AsyncReadExt, net::UnixStream, process::Command};

use crate::{
    Sandbox, Seen, cgroups, disks, host,
    keeper::{self, Jail, Plan, Staged, network, peers::Peers},
};

/// Lists of what the run has, which a later gateway could not work out.
const CGROUPS: &str = "cgroups";
const GPUS: &str = "gpus";
const QUIT_TIMEOUT: Duration = Duration::from_secs(20);

fn read_list<T: serde::de::DeserializeOwned>(file: &Path) -> Vec<T> {
    fs::read(file).ok().and_then(|list| serde_json::from_slice(&list).ok()).unwrap_or_default()
}

/// A socket's path has at most 107 bytes, and the data folder's may be longer.
fn socket_in(folder: &File) -> String {
    format!("/proc/self/fd/{}/socket", folder.as_raw_fd())
}

async fn connect(folder: &Path) -> io::Result<Channel> {
    let (reader, writer) = UnixStream::connect(socket_in(&File::open(folder)?)).await?.into_split();
    Ok(Channel { reader: Box::new(reader), writer: Box::new(writer) })
}

/// Only the gateway can reach the socket, so there is no token.
pub async fn ask(folder: &Path, request: Request) -> io::Result<Channel> {
    let mut keeper = connect(folder).await?;
    keeper.send(&Greeting { token: String::new(), request }).await.map(|()| keeper)
}

impl Seen {
    /// A run that has been removed stays so, and one that has ended too.
    fn update(&self, run: RunId, new: Phase) {
        if let Some(phase) = self.runs.lock().get_mut(&run).filter(|phase| !matches!(phase, Phase::Ended(_))) {
            *phase = new;
        }
        self.changed.notify_one();
    }
}

impl Sandbox {
    pub(crate) fn folder_of(&self, run: RunId) -> PathBuf {
        self.folder.join(format!("runs/{run}"))
    }

    pub(crate) fn scratch_of(&self, run: RunId) -> PathBuf {
        self.folder_of(run).join("scratch")
    }

    pub(crate) fn volume_at(&self, volume: VolumeId) -> PathBuf {
        self.settings.data_folder.join(crate::VOLUMES).join(volume.to_string())
    }

    pub(crate) async fn find_runs(&self) -> io::Result<()> {
        fs::create_dir_all(self.folder.join("runs"))?;
        for entry in fs::read_dir(self.folder.join("runs"))? {
            if let Ok(run) = entry?.file_name().to_string_lossy().parse() {
                self.seen.runs.lock().insert(run, Phase::Unknown);
                self.cards.users.lock().insert(run, read_list(&self.folder_of(run).join(GPUS)));
                // One that is stuck stays unknown, and does not keep the server from starting.
                let _ = tokio::time::timeout(Duration::from_secs(2), self.watch(run)).await;
                // No keeper has taken it over, so its command has not run, and it can be made again as the same attempt.
                let has_no_keeper = matches!(self.seen.runs.lock().get(&run), Some(Phase::Ended(_)));
                if has_no_keeper && !self.folder_of(run).join(keeper::LOG).exists() {
                    let _ = self.remove_run(run).await;
                }
            }
        }
        Ok(())
    }

    /// Returns once its present phase is known.
    async fn watch(&self, run: RunId) {
        let (seen, folder, (known, is_known)) =
            (Arc::clone(&self.seen), self.folder_of(run), tokio::sync::oneshot::channel::<()>());
        tokio::spawn(async move {
            let mut known = Some(known);
            if let Ok(mut keeper) = ask(&folder, Request::Watch).await {
                while let Ok(phase) = keeper.answer().await {
                    seen.update(run, phase);
                    known.take();
                }
            }
            seen.update(run, Phase::Ended(Finish::unstarted(Cause::Lost, "")));
        });
        let _ = is_known.await;
    }

    /// No command has begun when a keeper is added, so the first one's word is still to be trusted.
    pub(crate) async fn start_nodes(&self, run: &Run) -> Result<()> {
        let mut first = None;
        for (rank, node) in (0..).zip(run.nodes()) {
            if rank == 1 {
                let mut keeper = ask(&self.folder_of(run.id), Request::ProcessId).await.map_err(keeper_error)?;
                first = Some(keeper.answer().await.map_err(keeper_error)?);
            }
            self.start_run(&node, run.group.as_ref().map(|group| Peers { rank, size: group.size(), first })).await?;
        }
        Ok(())
    }

    async fn start_run(&self, run: &Run, peers: Option<Peers>) -> Result<()> {
        let folder = self.folder_of(run.id);
        if folder.join("socket").exists() {
            return Ok(());
        }
        let wait = if run.image.is_some() { "pulling its image" } else { "starting" };
        self.seen.runs.lock().insert(run.id, Phase::Waiting(wait.into()));
        self.seen.changed.notify_one();
        fs::create_dir_all(&folder)?;

        let mut volumes = Vec::new();
        for disk in &run.disks {
            let source = self.volume_at(disk.id);
            disks::ensure(&self.host, &source, disk.size_bytes, true).await.map_err(Error::internal)?;
            volumes.push(Staged {
                source,
                size_bytes: disk.size_bytes,
                path: disk.path.clone(),
                is_read_only: disk.is_read_only,
            });
        }
        let jail = match run.kind {
            Some(_) => Some(self.jail(run, &folder, peers).await?),
            None => None,
        };
        let started = self.start_keeper(&folder, &Plan { uid: self.host.uid, volumes, jail }).await;
        started.map_err(|error| Error::internal(format_args!("a sandbox cannot be made: {error}")))?;
        self.watch(run.id).await;
        Ok(())
    }

    async fn jail(&self, run: &Run, folder: &Path, peers: Option<Peers>) -> Result<Jail> {
        let (mut variables, mut root) = (std::collections::BTreeMap::new(), None);
        let (mut command, mut directory) = (run.command.clone(), anser_keeper::WORK.to_owned());
        if let Some(image) = &run.image {
            let pulled = self.images.pull(run.tenant, image, folder).await?;
            (variables, root) = (pulled.variables, Some(pulled.root));
            if command.is_empty() {
                (command, directory) = (pulled.command, pulled.directory);
            }
        }
        if command.is_empty() {
            return Err(Code::InvalidRequest.because("its image has no entry point; give a command"));
        }
        variables.extend(run.variables.clone());
        let cards = self.cards.hand_to(run.id, run.tenant, &run.placement).await?;
        if cards.iter().any(|card| card.id.starts_with("MIG-")) {
            variables.insert(
                "CUDA_VISIBLE_DEVICES".into(),
                cards.iter().map(|card| card.id.as_str()).collect::<Vec<_>>().join(","),
            );
        }
        let rdma = run.group.iter().flat_map(|group| &group.devices).map(PathBuf::from);
        let prepare = async {
            let scratch = Staged {
                source: self.scratch_of(run.id),
                size_bytes: run.scratch_bytes,
                path: String::new(),
                is_read_only: false,
            };
            disks::ensure(&self.host, &scratch.source, scratch.size_bytes, false).await?;
            let groups = self.host.cgroups.as_ref().map(|cgroups| cgroups.of(run.id)).unwrap_or_default();
            fs::write(folder.join(CGROUPS), serde_json::to_vec(&groups)?)?;
            fs::write(folder.join(GPUS), serde_json::to_vec(&run.placement.gpus)?)?;
            Ok::<_, io::Error>(Jail {
                command,
                directory,
                variables,
                root,
                scratch,
                host_paths: self.settings.paths.clone(),
                hidden: self.settings.data_folder.clone(),
                devices: cards.iter().flat_map(|card| card.devices.clone()).chain(rdma).collect(),
                memory_events: self
                    .host
                    .cgroups
                    .as_ref()
                    .map(|cgroups| cgroups.create(run.id, &run.resources))
                    .transpose()?,
                cgroups: groups,
                memory_bytes: run.resources.memory_bytes,
                processes: cgroups::most_processes(&run.resources),
                firewall: if self.host.has_network { network::firewall(&self.settings.reach)? } else { None },
                resolver: self
                    .settings
                    .shares_network
                    .then(|| fs::read_to_string("/etc/resolv.conf").unwrap_or_default()),
                peers,
                log_bytes: self.settings.log_bytes,
                log_rolls: run.kind == Some(Kind::Replica),
            })
        };
        prepare.await.map_err(|error| Error::internal(format_args!("a sandbox cannot be made: {error}")))
    }

    /// Its first connection brings the plan. That is made before it starts, so it ends if this gateway dies before sending it.
    async fn start_keeper(&self, folder: &Path, plan: &Plan) -> io::Result<()> {
        let (listener, mut first) = (UnixListener::bind(socket_in(&File::open(folder)?))?, connect(folder).await?);
        let mut keeper = Command::new(self.program());
        keeper.arg0("anser").args(["keep", "sandbox"]).arg(folder).env_clear().env("PATH", host::search_path());
        keeper.stdin(OwnedFd::from(listener)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        drop(keeper);
        first.send(plan).await?;
        first.answer().await
    }

    pub(crate) async fn remove_run(&self, run: RunId) -> Result<()> {
        let folder = self.folder_of(run);
        let remove = async {
            if let Ok(mut keeper) = ask(&folder, Request::Quit).await {
                let _closed = tokio::time::timeout(QUIT_TIMEOUT, keeper.reader.read_u8()).await?;
            }
            for group in read_list::<PathBuf>(&folder.join(CGROUPS)) {
                cgroups::remove(&group).await?;
            }
            disks::remove(&folder).await
        };
        remove.await.map_err(|error| Error::unavailable("the removal of a sandbox", error))?;
        self.cards.users.lock().remove(&run);
        self.seen.runs.lock().remove(&run);
        Ok(())
    }
}
