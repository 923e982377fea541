//! The keeper of a VM that runs one workload for the libvirt driver.
//!
//! It makes a sandbox within the VM, so that a workload finds all as it does on a host, and passes the
//! gateway's requests on to that sandbox's keeper. The VM's disks and firewall are the host's to provide.

use std::{
    fs::{self, File},
    io,
    net::Ipv4Addr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anser_base::{Code, Error, Result, RunId};
use anser_keeper::{Charter, Greeting, PORT, Request, USER_ID, pod};
use anser_outbound::{IpNet, Outbound, Policy, Reach};
use anser_provisioner::{Channel, Driver, Orders, Phase};
use rustix::{mount::MountFlags, time::ClockId};
use tokio::{
    net::TcpListener,
    sync::{OnceCell, watch},
};

use crate::{Card, Sandbox, Settings};

const GREETING_TIMEOUT: Duration = Duration::from_secs(30);

struct Runner {
    token: String,
    sandbox: OnceCell<Result<(Arc<Sandbox>, RunId)>>,
    phase: watch::Sender<Phase>,
}

/// `charter` is the seed's user data. Call it as root.
pub fn keep(charter: &Path) -> io::Result<()> {
    let Charter { token, own_disk, is_for_workers } = serde_json::from_slice(&fs::read(charter)?)?;
    fs::create_dir_all(pod::STATE)?;
    rustix::mount::mount(device(&own_disk)?, pod::STATE, "ext4", MountFlags::NODEV, c"noinit_itable")?;
    // The VM is little larger than the workload's limit, so its kernel would refuse address space that a host grants,
    // and a workload that wants too much would fail without being seen to run out of memory.
    fs::write("/proc/sys/vm/overcommit_memory", "1")?;
    if is_for_workers {
        return pod::keep_with(token);
    }
    let phase = watch::Sender::new(Phase::Waiting("starting".into()));
    let runner = Arc::new(Runner { token, sandbox: OnceCell::new(), phase });
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, PORT)).await?;
        loop {
            if let Ok((socket, _)) = listener.accept().await {
                let _ = socket.set_nodelay(true);
                tokio::spawn(Arc::clone(&runner).answer(Channel::over(socket)));
            }
        }
    })
}

fn device(serial_number: &str) -> io::Result<PathBuf> {
    let has_it =
        |disk: &fs::DirEntry| fs::read(disk.path().join("serial")).is_ok_and(|it| it == serial_number.as_bytes());
    let disk = fs::read_dir("/sys/block")?.flatten().find(has_it);
    Ok(Path::new("/dev").join(disk.ok_or_else(|| io::Error::other("a disk is missing"))?.file_name()))
}

impl Runner {
    async fn answer(self: Arc<Self>, mut gateway: Channel) -> io::Result<()> {
        let greeting: Greeting = tokio::time::timeout(GREETING_TIMEOUT, gateway.receive()).await??;
        let sandbox = self.sandbox.get().and_then(|made| made.as_ref().ok());
        let outcome = match (greeting.has_token(&self.token), greeting.request, sandbox) {
            (false, ..) => Err("the token is not this workload's".into()),
            (_, Request::Ping, _) => Ok(()),
            (_, Request::Prepare, _) => {
                let orders = gateway.receive().await?;
                let made = self.sandbox.get_or_init(|| self.prepare(orders)).await;
                made.as_ref().map(drop).map_err(ToString::to_string)
            }
            (_, Request::Watch, _) => {
                let mut phases = self.phase.subscribe();
                loop {
                    let phase = phases.borrow_and_update().clone();
                    gateway.send(&Ok::<_, ()>(phase)).await?;
                    phases.changed().await.map_err(io::Error::other)?;
                }
            }
            (_, Request::Quit, Some((sandbox, run))) => {
                let removed = sandbox.remove(*run).await;
                rustix::fs::sync();
                removed.map_err(|error| error.message)
            }
            (_, request, Some((sandbox, run))) => {
                let keeper = Driver::open(&**sandbox, *run, request).await.map_err(io::Error::other)?;
                let [mut one, mut other] = [gateway, keeper].map(|it| tokio::io::join(it.reader, it.writer));
                return tokio::io::copy_bidirectional(&mut one, &mut other).await.map(drop);
            }
            (_, _, None) => Err("it has no workload yet".into()),
        };
        gateway.send(&outcome).await
    }

    async fn prepare(&self, orders: Orders) -> Result<(Arc<Sandbox>, RunId)> {
        let Orders { mut run, volumes, scratch, has_gpus, log_bytes, now } = orders;
        // The clock that a VM starts with is right only to the second, and the workload's times are billed.
        let time = rustix::time::Timespec { tv_sec: now.timestamp(), tv_nsec: now.timestamp_subsec_nanos().into() };
        rustix::time::clock_settime(ClockId::Realtime, time).map_err(Error::internal)?;
        let no_driver = |error| Code::InvalidRequest.because(format!("its VM has no driver for its GPUs ({error})"));
        let cards = if has_gpus { Card::discover().map_err(no_driver)? } else { Vec::new() };
        run.placement.gpus = cards.iter().map(|card| card.id.clone()).collect();
        let settings = Settings {
            program: File::open("/proc/self/exe")?,
            data_folder: pod::STATE.into(),
            cpu_millis: None,
            memory_bytes: None,
            paths: Vec::new(),
            uid: USER_ID,
            cards,
            gpu_reset_command: None,
            reach: Reach { public: false, ranges: Vec::new() },
            shares_network: true,
            is_for_workers_only: false,
            log_bytes,
        };
        let anywhere = Outbound::new(Policy { allowed: vec![IpNet::default()] });
        let sandbox = Arc::new(Sandbox::open(settings, anywhere).await?);

        // The sandbox takes a disk that exists as it finds it.
        let places = run.disks.iter().map(|disk| sandbox.volume_at(disk.id)).zip(volumes);
        for (place, serial_number) in places.chain(scratch.map(|it| (sandbox.scratch_of(run.id), it))) {
            place.parent().map_or(Ok(()), fs::create_dir_all)?;
            std::os::unix::fs::symlink(device(&serial_number)?, place)?;
        }
        let (watched, phase, id) = (Arc::clone(&sandbox), self.phase.clone(), run.id);
        tokio::spawn(async move {
            loop {
                watched.changed().await;
                watched.observe().and_then(|mut runs| runs.remove(&id)).map(|new| phase.send_replace(new));
            }
        });
        sandbox.start(&run).await.map(|()| (sandbox, id))
    }
}
