//! A tenant's own code as an endpoint's replica.
//!
//! It is a run like a job's, but like a model worker it has no row, never queues, and ends with its gateway. What is
//! left of it then is an orphan to the next leader.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anser_base::{ClaimId, Code, Result, RunId, TenantId};
use anser_keeper::Request;
use bytes::Bytes;
use futures_util::{StreamExt, future::join_all, stream};
use parking_lot::Mutex;
use tokio::{io::AsyncReadExt, runtime::Handle, task::JoinHandle, time::sleep};
use tokio_util::task::TaskTracker;

use crate::{
    Channel, Isolation, Kind, Phase, Provisioner, Resources, Run, Setup, archives, environments, keeper_error,
    logs::CHUNK_BYTES, placement, reconciler::life::Ending, spec::Spec, volumes,
};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// One that prints faster than this loses some of it, and costs the gateway no more.
const LOG_BYTES_PER_SECOND: u32 = 8 << 20;
const LOOK_INTERVAL: Duration = Duration::from_secs(2);
const REMOVAL_PAUSE: Duration = Duration::from_secs(2);

pub struct NewProcess {
    pub tenant: TenantId,
    pub command: Vec<String>,
    pub setup: Setup,
    pub is_unreserved: bool,
    /// Its working folder gets these tar entries, and then a copy of `folder`.
    pub code: &'static [u8],
    pub folder: Option<PathBuf>,
}

/// What the provisioner knows of them all.
#[derive(Default)]
pub(crate) struct Processes {
    pub is_leading: AtomicBool,
    /// Those that the reconciler has last seen on machines that do not answer.
    pub silent: Mutex<Vec<RunId>>,
    /// It is closed once no more may start.
    removals: TaskTracker,
    held: Mutex<HashMap<RunId, (TenantId, [u64; 3])>>,
}

/// Dropping it ends it.
pub struct Process {
    provisioner: Arc<Provisioner>,
    id: RunId,
    tenant: TenantId,
    /// Held open, so that it ends even if this gateway is killed.
    tether: Mutex<Option<Channel>>,
    is_stopped: bool,
}

impl Setup {
    /// Refuses what no process could be given. The command may be empty, for an image's own.
    pub fn check_for_process(&mut self, command: &[String]) -> Result<()> {
        let command = if command.is_empty() { &["its own".to_owned()][..] } else { command };
        let mut spec = Spec::of_command(command, self.clone());
        spec.check().map(|()| self.mounts = spec.setup.mounts)
    }
}

impl Process {
    pub(crate) async fn start(provisioner: Arc<Provisioner>, new: NewProcess) -> Result<Self> {
        let (NewProcess { tenant, command, mut setup, is_unreserved, code, folder }, id) = (new, RunId::generate());
        let driver = Arc::clone(&provisioner.drivers.containers);
        driver.check_usable().and_then(|()| setup.check_for_process(&command))?;
        if !is_unreserved {
            provisioner.check_possible(&setup.resources)?;
        }
        let mut run = Run { is_unreserved, ..provisioner.look_up(id, tenant, command, setup).await? };
        provisioner.admit_process(&run)?;
        let process = Self { provisioner, id, tenant, tether: None.into(), is_stopped: false };
        if run.resources.gpu_millis > 0 {
            run.placement = process.provisioner.place_worker(id, tenant, ClaimId(id.0), &run.resources)?;
        }
        driver.start(&run).await?;
        let tether = process.keeper().ask(Request::Tether).await?;
        *process.tether.lock() = Some(tether);
        let mut keeper = driver.open(id, Request::Begin).await?;
        keeper.answer::<bool>().await.map_err(keeper_error)?;
        let files = stream::iter([Ok(Bytes::from_static(code))]).chain(stream::iter(folder).flat_map(archives::pack));
        keeper.send_stream(files).await.map_err(keeper_error).map(|()| process)
    }

    pub fn id(&self) -> RunId {
        self.id
    }

    /// It does not borrow the process, so a connection that is being made keeps none alive.
    pub fn keeper(&self) -> Keeper {
        Keeper(Arc::clone(&self.provisioner), self.id)
    }

    /// Returns once nothing is left of it, and its GPU is free.
    pub async fn stop(mut self) {
        let _ = self.begin_stop().await;
    }

    fn begin_stop(&mut self) -> JoinHandle<()> {
        self.is_stopped = true;
        let (provisioner, id, tenant) = (Arc::clone(&self.provisioner), self.id, self.tenant);
        provisioner.processes.held.lock().remove(&id);
        provisioner.processes.removals.clone().spawn(async move {
            let driver = &provisioner.drivers.containers;
            while driver.remove(id).await.and(driver.remove_half_started(tenant, id).await).is_err() {
                sleep(REMOVAL_PAUSE).await;
            }
            provisioner.errands.lock().remove(&id);
            provisioner.free_place(id);
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if !self.is_stopped && Handle::try_current().is_ok() {
            self.begin_stop();
        }
    }
}

/// The way into a process.
#[derive(Clone)]
pub struct Keeper(Arc<Provisioner>, RunId);

impl Keeper {
    pub(crate) fn of(provisioner: Arc<Provisioner>, run: RunId) -> Self {
        Self(provisioner, run)
    }

    pub async fn connect(&self, port: u16) -> Result<Channel> {
        self.ask(Request::Connect(port)).await
    }

    pub async fn connect_to_handler(&self) -> Result<Channel> {
        self.ask(Request::HandOver).await
    }

    async fn ask(&self, request: Request) -> Result<Channel> {
        self.0.ask(Isolation::Container, self.1, request).await
    }

    /// Passes the command's output on until it has ended, and says how that was. `is_alive` hears whenever it is seen
    /// to run, and whenever it is not.
    pub async fn follow(self, mut is_alive: impl FnMut(bool), mut write: impl FnMut(&[u8])) -> String {
        let (Self(provisioner, id), mut offset, mut chunk) = (self, 0, vec![0; CHUNK_BYTES]);
        let driver = &provisioner.drivers.containers;
        loop {
            let phase = driver.observe().map_or(Some(Phase::Unknown), |mut runs| runs.remove(&id));
            let is_running = matches!(phase, Some(Phase::Running { .. }));
            is_alive(is_running);
            let copy = async {
                let Ok(mut log) = driver.log(id, offset).await else { return };
                while let Ok(length @ 1..) = log.read(&mut chunk).await {
                    write(&chunk[..length]);
                    offset += length as u64;
                    if is_running {
                        sleep(Duration::from_secs(length as u64) / LOG_BYTES_PER_SECOND).await;
                    }
                }
            };
            // The log of a machine that is lost neither goes on nor ends.
            let silence = async {
                sleep(LOOK_INTERVAL).await;
                while is_running && !provisioner.processes.silent.lock().contains(&id) {
                    sleep(LOOK_INTERVAL).await;
                }
            };
            if let Some(Phase::Running { .. } | Phase::Ended(_)) = phase {
                tokio::select! {
                    () = copy => {}
                    () = silence => {}
                }
            }
            match phase {
                None => return "it is gone".into(),
                Some(Phase::Ended(it)) => {
                    let ending = Ending::new(provisioner.clock.now(), it.cause, it.detail);
                    return Ending { exit_code: it.exit_code, ..ending }.reason();
                }
                Some(Phase::Unknown) => sleep(LOOK_INTERVAL).await,
                _ => sleep(POLL_INTERVAL).await,
            }
        }
    }
}

impl Provisioner {
    async fn look_up(self: &Arc<Self>, id: RunId, tenant: TenantId, command: Vec<String>, setup: Setup) -> Result<Run> {
        let (reader, mut disks, mut environment) = (self.database.read(), Vec::new(), None);
        for mount in &setup.mounts {
            let volume = volumes::find(reader, tenant, &mount.volume).await?;
            volume.check_isolation(Isolation::Container, "volume", &mount.volume)?;
            disks.push(volume.at(&mount.path, mount.is_read_only));
        }
        if let Some(name) = &setup.environment {
            let found = environments::find(reader, tenant, name).await?;
            if let Some(packages) = found.packages(reader).await? {
                packages.check_isolation(Isolation::Container, "environment", name)?;
            }
            environment = Some(self.prepare_environment(tenant, found.id, "").await?);
        }
        let mut run = self.run_of((id, tenant, Kind::Replica), command, setup, environment).await?;
        run.disks.append(&mut disks);
        Ok(run)
    }

    /// A tenant's processes are held to its quota among themselves. Their GPUs come from the pool, as its jobs' do.
    fn admit_process(&self, run: &Run) -> Result<()> {
        let Processes { removals, is_leading, held, .. } = &self.processes;
        if removals.is_closed() || !is_leading.load(Relaxed) {
            return Err(Code::Unavailable.because("this gateway is stopping, or no longer leads"));
        }
        let (mut held, wanted) = (held.lock(), Resources { gpu_millis: 0, ..run.resources.clone() }.amounts());
        let own = || held.values().filter(|(tenant, _)| *tenant == run.tenant);
        let used = [0, 1, 2].map(|index| own().map(|(_, amounts)| amounts[index]).sum());
        if let Some(resource) = placement::over_quota(used, wanted, placement::quota_of(run.quota)) {
            return Err(
                Code::QuotaExceeded.because(format!("this tenant's replicas would pass its quota of {resource}"))
            );
        }
        held.insert(run.id, (run.tenant, wanted));
        self.errands.lock().insert(run.id);
        Ok(())
    }

    /// For a gateway that stops. It starts no more.
    pub async fn remove_processes(&self) {
        self.processes.removals.close();
        self.processes.removals.wait().await;
        let runs = self.errands.lock().clone();
        join_all(runs.into_iter().map(|run| self.drivers.containers.remove(run))).await;
    }
}
