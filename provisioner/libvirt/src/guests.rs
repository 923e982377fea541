//! Having a host make and remove a guest, and standing in for the keeper that a tenant's own VM lacks.

use std::{sync::Arc, time::Duration};

use anser_base::{Code, Error, Result, RunId};
use anser_host_protocol::{BUSY, Button, Disk, Door, Firmware, Guest, Id, NEEDS_IMAGE, Press, Start, State};
use anser_keeper::Request;
use anser_provisioner::{Boot, BootImage, Channel, Resources, Run, placement::Placement};
use tokio::time::{Instant, sleep};

use crate::{
    Libvirt,
    link::{self, Link},
    seed,
};

/// A disk or a GPU may be on its way back from the guest before.
const BUSY_FOR: Duration = Duration::from_secs(30);
const BUSY_PAUSE: Duration = Duration::from_millis(100);
/// A guest that is still booting misses the power button.
const PRESS_INTERVAL: Duration = Duration::from_secs(2);

pub fn lasting(disk: &anser_provisioner::Disk) -> Disk {
    Disk { id: disk.id.0, size_bytes: disk.size_bytes, is_read_only: disk.is_read_only, is_lasting: true }
}

/// Without a keeper, and with only its root disk.
pub fn guest(
    run: (RunId, anser_base::TenantId),
    resources: &Resources,
    placement: &Placement,
    image: &BootImage,
    root: Disk,
) -> Result<Guest> {
    Ok(Guest {
        id: run.0.0,
        tenant: run.1.0,
        has_keeper: false,
        cpu_millis: resources.cpu_millis,
        memory_bytes: resources.memory_bytes,
        gpus: placement.gpus.clone(),
        image: image.sha256.clone().try_into().map_err(Error::internal)?,
        firmware: if image.needs_bios { Firmware::Bios } else { Firmware::Uefi },
        root,
        disks: Vec::new(),
    })
}

/// What is in use will come free.
pub fn worth_waiting_for(error: Error) -> Error {
    if error.code == Code::InUse { Code::Unavailable.because(error.message) } else { error }
}

impl Libvirt {
    pub(crate) fn link_under(&self, run: RunId) -> Result<Arc<Link>> {
        let host = self.sightings.lock().host_of(run);
        let link = host.and_then(|host| self.links.lock().get(&host).cloned());
        link.ok_or_else(|| Code::Unavailable.because("the workload is on no host"))
    }

    pub(crate) async fn start_vm(&self, run: &Run, boot: &Boot) -> Result<()> {
        let guest = guest((run.id, run.tenant), &run.resources, &run.placement, &boot.image, lasting(&boot.root))?;
        let guest = Guest { disks: run.disks.iter().map(lasting).collect(), ..guest };
        let start = Start { guest, seed: seed::for_cloud_init(boot, &run.disks) };
        self.start_guest(&run.placement, start).await.map_err(worth_waiting_for)
    }

    /// Returns once its host has reported it as started.
    pub(crate) async fn start_guest(&self, placement: &Placement, start: Start) -> Result<()> {
        let (link, run, image) = (self.link_named(&placement.machine)?, RunId(start.guest.id), &start.guest.image);
        let expect = |wait| (self.sightings.lock().expect(run, link.id, wait), self.changed.notify_one());
        let (mut deadline, mut has_waited, mut has_sent) = (Instant::now() + BUSY_FOR, false, false);
        loop {
            expect("booting");
            match link.client()?.start(start.clone()).await {
                Ok(_) => break,
                Err(status) if status.code() == BUSY && Instant::now() < deadline => sleep(BUSY_PAUSE).await,
                Err(status) if status.code() == NEEDS_IMAGE && !has_sent => {
                    expect("copying its image to its host");
                    // Whoever had the turn may have sent this very image.
                    let is_next = link.receiving.try_lock().is_ok();
                    let _turn = link.receiving.lock().await;
                    has_sent = is_next || std::mem::replace(&mut has_waited, true);
                    if has_sent {
                        link.send_image(image, &self.image_file(image).await?).await?;
                    }
                    deadline = Instant::now() + BUSY_FOR;
                }
                Err(status) => return Err(link::failure(status)),
            }
        }
        let is_reported = || self.sightings.lock().state(run).is_some_and(|state| state != State::Starting);
        let late = || Code::Unavailable.because("its host has not reported it");
        crate::until(link::SILENT_AFTER, is_reported).await.then_some(()).ok_or_else(late)
    }

    pub(crate) async fn remove_guest(&self, run: RunId) -> Result<()> {
        let Ok(link) = self.link_under(run) else { return Ok(()) };
        // Whatever the cause, it has to go in the end.
        let again = |status| Code::Unavailable.because(link::failure(status).message);
        link.client()?.remove(Id { id: run.0 }).await.map_err(again)?;
        // The same report tells whether its GPUs are quarantined, before they are placed again.
        let is_gone = || self.sightings.lock().state(run).is_none();
        crate::until(link::SILENT_AFTER, is_gone).await;
        self.sightings.lock().forget(run);
        Ok(())
    }

    pub(crate) async fn answer_for_vm(&self, run: RunId, request: Request) -> Result<Channel> {
        let link = self.link_under(run)?;
        let door = match request {
            Request::Connect(port) => Door::Port(port),
            Request::Console => Door::Console,
            Request::Screen => Door::Screen,
            Request::Reboot { is_hard } => {
                return press(&link, run, if is_hard { Button::Reset } else { Button::Reboot }).await;
            }
            Request::Terminate { grace_seconds } => {
                let (answer, deadline) =
                    (press(&link, run, Button::Power).await?, Instant::now() + Duration::from_secs(grace_seconds));
                tokio::spawn(async move {
                    sleep(PRESS_INTERVAL).await;
                    while Instant::now() < deadline && press(&link, run, Button::Power).await.is_ok() {
                        sleep(PRESS_INTERVAL).await;
                    }
                });
                return Ok(answer);
            }
            other => return Err(Error::internal(format_args!("a VM was asked for {other:?}"))),
        };
        link.open(run, door).await.map(Channel::after_consent)
    }
}

async fn press(link: &Link, guest: RunId, button: Button) -> Result<Channel> {
    link.client()?.press(Press { guest: guest.0, button }).await.map_err(link::failure)?;
    Ok(Channel::over(tokio::io::empty()).after_consent())
}
