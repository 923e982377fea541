//! Runs virtual machines on the hypervisors that have joined, each through its `anser-host`.
//!
//! A tenant's own VM boots its image, and the driver answers in a keeper's place. A job, a workspace or a model
//! worker gets a *runner*: a VM from the image [`RUNNER`], whose keeper does within it what the sandbox driver
//! or a pod's keeper does on a host.

mod credentials;
mod entity;
mod guests;
mod hosts;
mod images;
mod link;
mod migration;
mod runners;
mod seed;
mod sightings;
mod workers;

use std::{
    collections::{BTreeMap, HashMap},
    net::IpAddr,
    sync::{Arc, Weak},
    time::Duration,
};

use anser_base::{Blobs, Clock, Code, Database, HostId, Name, Result, RunId, TenantId, VolumeId};
use anser_host_protocol::{DiskCopy, Door, Id};
pub use anser_host_protocol::{Gpu, Inventory, NumaNode, join};
use anser_keeper::Request;
use anser_outbound::Reach;
use anser_provisioner::{
    BootImage, Channel, Driver, Exit, Hardware, Hypervisors, Machine, Phase, Run, Worker, placement::Placement,
};
use anser_tenants::{Limits, Tenants};
pub use hosts::{Host, Intent};
pub use images::{Image, NewImage, RUNNER};
pub use migration::SCHEMA;
use parking_lot::Mutex;
use tokio::{io::AsyncRead, sync::Notify};

use self::{credentials::Credentials, link::Link, sightings::Sightings};

/// How long a new leader waits for word from the hosts, so that endpoints in VMs find them open.
const FIRST_REPORTS_WITHIN: Duration = Duration::from_secs(2);

pub struct Settings {
    pub reach: Reach,
    pub log_bytes: u64,
}

pub struct Services {
    pub database: Database,
    pub clock: Clock,
    pub blobs: Blobs,
    pub tenants: Arc<Tenants>,
}

pub struct Libvirt {
    this: Weak<Self>,
    database: Database,
    clock: Clock,
    blobs: Blobs,
    tenants: Arc<Tenants>,
    settings: Settings,
    credentials: Credentials,
    links: Mutex<BTreeMap<HostId, Arc<Link>>>,
    images: Mutex<BTreeMap<Name, entity::image::Model>>,
    /// Held while the tables of hosts and images are changed, and the two above follow.
    changing: tokio::sync::Mutex<()>,
    sightings: Mutex<Sightings>,
    lodgers: Mutex<HashMap<RunId, workers::Lodger>>,
    changed: Notify,
}

impl Libvirt {
    /// It knows no host and no image until it leads.
    pub async fn open(services: Services, settings: Settings) -> Result<Arc<Self>> {
        let Services { database, clock, blobs, tenants } = services;
        let credentials = Credentials::new(&tenants.keyring)?;
        database.upgrade(&[SCHEMA]).await?;
        let (links, images, changing, sightings, lodgers, changed) = Default::default();
        Ok(Arc::new_cyclic(|this| Self {
            this: Weak::clone(this),
            database,
            clock,
            blobs,
            tenants,
            settings,
            credentials,
            links,
            images,
            changing,
            sightings,
            lodgers,
            changed,
        }))
    }
}

/// Whether `holds` has come true in time.
async fn until(time: Duration, holds: impl Fn() -> bool) -> bool {
    let wait = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(time, wait).await.is_ok()
}

#[async_trait::async_trait]
impl Driver for Libvirt {
    fn hardware(&self) -> Hardware {
        let kinds: std::collections::BTreeSet<_> =
            self.machines().into_iter().flat_map(|machine| machine.gpus).map(|gpu| gpu.kind).collect();
        Hardware { processor: "a VM's CPU".into(), gpu_types: kinds.into_iter().collect(), is_remote: true }
    }

    fn machines(&self) -> Vec<Machine> {
        self.joined().iter().map(|link| link.machine()).collect()
    }

    fn check_usable(&self) -> Result<()> {
        self.check_hosts().and_then(|()| self.runner_image()).map(drop)
    }

    fn observe(&self) -> Option<HashMap<RunId, Phase>> {
        let mut phases = self.sightings.lock().phases();
        for lodger in self.lodgers.lock().values() {
            phases.remove(&lodger.runner);
        }
        Some(phases)
    }

    async fn changed(&self) {
        self.changed.notified().await;
    }

    async fn start(&self, run: &Run) -> Result<()> {
        match &run.boot {
            Some(boot) => self.start_vm(run, boot).await,
            None => self.start_runner(run).await,
        }
    }

    async fn open(&self, run: RunId, request: Request) -> Result<Channel> {
        let has_keeper = self.sightings.lock().has_keeper(run);
        if has_keeper { self.ask_keeper(run, request).await } else { self.answer_for_vm(run, request).await }
    }

    async fn log(&self, run: RunId, skip: u64) -> Result<Box<dyn AsyncRead + Send + Unpin>> {
        let has_keeper = self.sightings.lock().has_keeper(run);
        let Channel { reader, writer } = match has_keeper {
            true => self.ask_keeper(run, Request::Log(skip)).await?,
            false => self.link_under(run)?.open(run, Door::Log(skip)).await?,
        };
        Ok(Box::new(tokio::io::join(reader, writer)))
    }

    async fn remove(&self, run: RunId) -> Result<()> {
        self.let_runner_finish(run).await;
        self.remove_guest(run).await
    }

    async fn remove_volume(&self, _: TenantId, volume: VolumeId, machine: Option<&str>) -> Result<()> {
        let Some(link) = machine.and_then(|machine| self.link_named(machine).ok()) else { return Ok(()) };
        link.client()?.remove_disk(Id { id: volume.0 }).await.map(drop).map_err(link::failure)
    }

    async fn start_worker(&self, worker: Worker, placement: &Placement, _: Limits) -> Result<Channel> {
        self.lodge(worker, placement).await
    }

    async fn stop_worker(&self, id: RunId) -> Option<Exit> {
        self.evict(id).await
    }

    async fn lead(&self) -> Result<()> {
        // There may be none.
        let _ = tokio::fs::remove_dir_all(self.drafts()).await;
        // Those of an earlier term are no guide to what the bucket should lose.
        self.images.lock().clear();
        self.load_images().await?;
        self.load_hosts().await?;
        until(FIRST_REPORTS_WITHIN, || self.joined().iter().all(|link| link.answers())).await;
        Ok(())
    }

    fn step_down(&self) {
        self.links.lock().clear();
        self.sightings.lock().keep_those_on(|_| false);
    }
}

#[async_trait::async_trait]
impl Hypervisors for Libvirt {
    fn boot_image(&self, name: &Name) -> Result<BootImage> {
        self.check_hosts()?;
        let image = self.images.lock().get(name).filter(|_| name.as_str() != RUNNER).map(BootImage::from);
        image.ok_or_else(|| Code::NotFound.because(format!("there is no image {name}; `anser images` lists them")))
    }

    fn address(&self, run: RunId) -> Option<IpAddr> {
        self.sightings.lock().address(run)
    }

    async fn copy_disk(&self, machine: &str, from: VolumeId, to: VolumeId) -> Result<()> {
        let mut client = self.link_named(machine)?.client()?;
        client.copy_disk(DiskCopy { from: from.0, to: to.0 }).await.map(drop).map_err(link::failure)
    }
}
