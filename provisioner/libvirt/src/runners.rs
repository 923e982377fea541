//! VMs that run one job, workspace or errand, and talking to their keepers.

use std::{sync::Weak, time::Duration};

use anser_base::{Code, Error, Result, RunId, TenantId};
use anser_host_protocol::{Disk, Door, Guest, Seed, Start, State, serial_number};
use anser_keeper::{Charter, Greeting, PORT, Request};
use anser_provisioner::{
    Cause, Channel, Finish, Orders, Phase, Resources, Run, keeper_error,
    placement::{Placement, VM_OWN_BYTES},
};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use crate::{Libvirt, guests};

/// For an OCI image, the log and models. It takes room only as it is written.
const OWN_DISK_BYTES: u64 = 64 << 30;
/// Mapping the memory of several large GPUs takes minutes.
const BOOTS_WITHIN: Duration = Duration::from_mins(10);
const KEEPER_LOST_AFTER: Duration = Duration::from_mins(1);
const WRITES_OUT_WITHIN: Duration = Duration::from_mins(2);
const RETRY_INTERVAL: Duration = Duration::from_millis(250);

/// The nth of the disks that go with a runner. They are the same if its start is repeated.
fn passing_disk(runner: RunId, nth: u128, size_bytes: u64) -> Disk {
    Disk { id: Uuid::from_u128(runner.0.as_u128() ^ nth), size_bytes, is_read_only: false, is_lasting: false }
}

pub struct Runner<'a> {
    pub id: RunId,
    pub tenant: TenantId,
    pub resources: &'a Resources,
    pub placement: &'a Placement,
    pub disks: Vec<Disk>,
    pub is_for_workers: bool,
}

impl Libvirt {
    /// Returns once its keeper answers.
    pub(crate) async fn boot_runner(&self, runner: Runner<'_>) -> Result<()> {
        let (Runner { id, tenant, resources, placement, mut disks, is_for_workers }, image) =
            (runner, self.runner_image()?);
        let (root, own) = (passing_disk(id, 1, image.disk_bytes), passing_disk(id, 2, OWN_DISK_BYTES));
        let charter =
            Charter { token: self.credentials.secret_of(id.0), own_disk: serial_number(own.id), is_for_workers };
        disks.push(own);
        let guest = Guest {
            has_keeper: true,
            // A sandbox has a limit of its own, and should not take long to boot for that.
            cpu_millis: if is_for_workers { resources.cpu_millis } else { resources.cpu_millis.max(1000) },
            memory_bytes: resources.memory_bytes + VM_OWN_BYTES,
            disks,
            ..guests::guest((id, tenant), resources, placement, &image, root)?
        };
        let seed = Seed { user_data: serde_json::to_string(&charter).map_err(Error::internal)?, ..Seed::default() };
        self.start_guest(placement, Start { guest, seed }).await?;

        let deadline = Instant::now() + BOOTS_WITHIN;
        loop {
            let ping = async { self.ask_keeper(id, Request::Ping).await?.answer::<()>().await.map_err(keeper_error) };
            let (outcome, state) = (timeout(KEEPER_LOST_AFTER, ping).await, self.sightings.lock().state(id));
            match (outcome, state) {
                (Ok(Ok(())), _) => return Ok(()),
                (_, Some(State::Running | State::Unknown)) if Instant::now() < deadline => sleep(RETRY_INTERVAL).await,
                _ => return Err(Code::InvalidRequest.because("its VM has not come up")),
            }
        }
    }

    pub(crate) async fn start_runner(&self, run: &Run) -> Result<()> {
        let scratch = run.kind.map(|_| passing_disk(run.id, 3, run.scratch_bytes));
        let disks = run.disks.iter().map(guests::lasting).chain(scratch).collect();
        let (id, tenant, resources, placement) = (run.id, run.tenant, &run.resources, &run.placement);
        match self.boot_runner(Runner { id, tenant, resources, placement, disks, is_for_workers: false }).await {
            Err(error) if error.code == Code::InUse && run.kind.is_none() => {
                return Err(
                    Code::InUse.because("a workload has the volume, and a VM's volume has one writer at a time")
                );
            }
            outcome => outcome.map_err(guests::worth_waiting_for)?,
        }
        let gpus = self.link_under(id)?.news().inventory.gpus;
        let orders = Orders {
            run: run.clone(),
            volumes: run.disks.iter().map(|disk| serial_number(disk.id.0)).collect(),
            scratch: scratch.map(|disk| serial_number(disk.id)),
            has_gpus: gpus.iter().any(|gpu| placement.gpus.contains(&gpu.address) && !gpu.functions.is_empty()),
            log_bytes: self.settings.log_bytes,
            now: self.clock.now(),
        };
        let mut keeper = self.ask_keeper(id, Request::Prepare).await?;
        async { keeper.send(&orders).await.and(keeper.answer().await) }.await.map_err(keeper_error)
    }

    pub(crate) async fn ask_keeper(&self, run: RunId, request: Request) -> Result<Channel> {
        // That nothing listens is not the keeper's own refusal, and may mend.
        let opened = self.link_under(run)?.open(run, Door::Port(PORT)).await;
        let mut keeper = opened.map_err(|_| Code::Unavailable.because("the workload cannot be reached"))?;
        let greeting = Greeting { token: self.credentials.secret_of(run.0), request };
        keeper.send(&greeting).await.map(|()| keeper).map_err(keeper_error)
    }

    /// Its volumes may have writes that are still in its memory.
    pub(crate) async fn let_runner_finish(&self, run: RunId) {
        let is_up = |it: &crate::Sightings| it.has_keeper(run) && it.state(run) == Some(State::Running);
        if is_up(&self.sightings.lock()) {
            let quit = async { self.ask_keeper(run, Request::Quit).await?.answer::<()>().await.map_err(keeper_error) };
            let _ = timeout(WRITES_OUT_WITHIN, quit).await;
        }
    }

    pub(crate) fn follow(&self, run: RunId) -> AbortOnDropHandle<()> {
        AbortOnDropHandle::new(tokio::spawn(follow(Weak::clone(&self.this), run)))
    }
}

/// Keeps up with what a runner's keeper says. One that stays silent on a host that answers is lost.
async fn follow(driver: Weak<Libvirt>, run: RunId) {
    let hear = |word| {
        let driver = driver.upgrade()?;
        driver.sightings.lock().hear_keeper(run, word);
        driver.changed.notify_one();
        Some(())
    };
    let mut deadline = Instant::now() + BOOTS_WITHIN;
    while Instant::now() < deadline {
        let Some(alive) = driver.upgrade().filter(|driver| !driver.is_for_workers(run)) else { return };
        if alive.link_under(run).is_ok_and(|link| !link.answers()) {
            deadline = deadline.max(Instant::now() + KEEPER_LOST_AFTER);
        }
        let asked = alive.ask_keeper(run, Request::Watch).await;
        drop(alive);
        if let Ok(mut keeper) = asked
            && let Ok(Ok(first)) = tokio::time::timeout_at(deadline, keeper.answer()).await
        {
            hear(first);
            while keeper.answer().await.ok().and_then(hear).is_some() {}
            deadline = Instant::now() + KEEPER_LOST_AFTER;
        }
        sleep(RETRY_INTERVAL).await;
    }
    hear(Phase::Ended(Finish::unstarted(Cause::Lost, "")));
}
