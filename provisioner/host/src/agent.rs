//! Making and removing guests. Everything here blocks, and can be cut short at any point and repeated.

mod watching;

use std::{
    collections::{HashMap, HashSet},
    path::Path,
    time::SystemTime,
};

use anser_host_protocol::{Button, DiskCopy, Gpu, Inventory, Outbound, Start, State};
use parking_lot::Mutex;
use tokio::sync::watch;
use uuid::Uuid;
use virt::{connect::Connect, domain::Domain, error::ErrorNumber, sys};

use self::watching::Glimpse;
use crate::{
    domain::{self, Blueprint},
    error::{Error, Result},
    inventory,
    ledger::{Ledger, Record, disks_of},
    network::Plan,
    reset,
    settings::Settings,
    storage::Storage,
    tools,
};

pub struct Agent {
    pub settings: Settings,
    pub storage: Storage,
    /// Tells that a report is due.
    pub changed: watch::Sender<()>,
    inventory: Inventory,
    ledger: Mutex<Ledger>,
    connection: Mutex<Option<Connect>>,
    /// The guests and disks that a call is working on.
    turns: Mutex<HashSet<Uuid>>,
    /// Held while the bridges are changed, and the firewall.
    wiring: Mutex<()>,
    walling: Mutex<()>,
    glimpses: Mutex<HashMap<Uuid, Glimpse>>,
    /// The guests that libvirt is being asked about.
    in_view: Mutex<HashSet<Uuid>>,
}

struct Turn<'a>(&'a Agent, Uuid);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.turns.lock().remove(&self.1);
    }
}

fn find(libvirt: &Connect, guest: Uuid) -> Result<Option<Domain>> {
    match libvirt.lookup_domain_by_name(&domain::name(guest)) {
        Err(error) if error.code().is(ErrorNumber::NoDomain) => Ok(None),
        outcome => Ok(Some(outcome?)),
    }
}

fn connect(uri: &str) -> Result<Connect> {
    Connect::open(Some(uri)).map_err(|error| Error::NoLibvirt(error.message().into()))
}

impl Agent {
    pub fn open(settings: Settings) -> Result<Self> {
        let (storage, inventory) =
            (Storage::open(settings.data_dir.clone())?, inventory::take(Path::new("/"), &settings));
        let ledger = tools::load::<Ledger>(&settings.data_dir.join("ledger.json"))?.unwrap_or_default().into();
        let (changed, connection, turns, wiring, walling, glimpses, in_view) = Default::default();
        Ok(Self {
            settings,
            storage,
            changed,
            inventory,
            ledger,
            connection,
            turns,
            wiring,
            walling,
            glimpses,
            in_view,
        })
    }

    /// It is made anew after libvirt has restarted.
    fn libvirt(&self) -> Result<Connect> {
        if let Some(alive) = self.connection.lock().clone().filter(|it| it.is_alive().unwrap_or(false)) {
            return Ok(alive);
        }
        connect(&self.settings.libvirt).inspect(|new| *self.connection.lock() = Some(new.clone()))
    }

    fn turn(&self, id: Uuid) -> Result<Turn<'_>> {
        let is_ours = self.turns.lock().insert(id);
        is_ours.then(|| Turn(self, id)).ok_or(Error::Busy("the guest or its disk"))
    }

    /// Nothing changes unless it is on disk.
    fn amend<T>(&self, change: impl FnOnce(&mut Ledger) -> Result<T>) -> Result<T> {
        let mut ledger = self.ledger.lock();
        let mut amended = ledger.clone();
        let outcome = change(&mut amended)?;
        if amended != *ledger {
            tools::save(&self.settings.data_dir.join("ledger.json"), &amended)?;
            *ledger = amended;
            self.changed.send_replace(());
        }
        Ok(outcome)
    }

    fn amend_record(&self, id: Uuid, change: impl FnOnce(&mut Record)) -> Result<()> {
        self.amend(|ledger| ledger.guests.get_mut(&id).map(change).ok_or(Error::NoGuest))
    }

    pub fn record(&self, id: Uuid) -> Result<Record> {
        self.ledger.lock().guests.get(&id).cloned().ok_or(Error::NoGuest)
    }

    pub fn domain(&self, guest: Uuid) -> Result<Domain> {
        self.record(guest).and_then(|_| find(&self.libvirt()?, guest))?.ok_or(Error::NoGuest)
    }

    pub fn set_outbound(&self, outbound: Outbound) -> Result<()> {
        self.amend(|ledger| {
            ledger.outbound = outbound;
            Ok(())
        })?;
        self.raise_firewall()
    }

    pub fn wire(&self) -> Result<()> {
        self.raise_firewall()?;
        let _alone = self.wiring.lock();
        let ledger = self.ledger.lock().clone();
        Plan(self.settings.network).make_bridges(&self.libvirt()?, &ledger)
    }

    /// It does not depend on libvirt, as guests run on without that.
    pub fn raise_firewall(&self) -> Result<()> {
        let _alone = self.walling.lock();
        let ledger = self.ledger.lock().clone();
        Ok(Plan(self.settings.network).load_rules(&ledger)?)
    }

    pub fn start(&self, Start { guest, seed }: Start) -> Result<()> {
        let (_guest, _disk, libvirt) = (self.turn(guest.id)?, self.turn(guest.root.id)?, self.libvirt()?);
        match self.record(guest.id) {
            Ok(begun) if begun.started_at.is_none() => self.tear_down(begun)?,
            Ok(_) => return Ok(()),
            Err(_) => {}
        }
        if !self.storage.has_disk(guest.root.id) && !self.storage.has_image(&guest.image) {
            return Err(Error::NeedsImage);
        }
        let new_disks = disks_of(&guest).map(|disk| disk.id).filter(|&disk| !self.storage.has_disk(disk)).collect();
        let record = self.amend(|ledger| ledger.admit(guest, &self.inventory.gpus, new_disks))?;
        let build = || {
            self.storage.furnish(&record.guest, &seed)?;
            self.wire()?;
            let Self { inventory, settings, storage, .. } = self;
            let xml = Blueprint { record: &record, inventory, settings, storage }.domain().to_string();
            libvirt.define_domain_xml_flags(&xml, sys::VIR_DOMAIN_DEFINE_VALIDATE)?.create()?;
            self.note(record.guest.id, State::Running);
            self.amend_record(record.guest.id, |record| record.started_at = Some(SystemTime::now()))
        };
        build().inspect_err(|_| {
            // The gateway's removal tries again.
            let _ = self.tear_down(record.clone()).inspect_err(|error| tracing::error!("{error}"));
        })
    }

    pub fn press(&self, guest: Uuid, button: Button) -> Result<()> {
        let domain = self.domain(guest)?;
        Ok(match button {
            Button::Power => domain.shutdown_flags(sys::VIR_DOMAIN_SHUTDOWN_ACPI_POWER_BTN),
            Button::Reboot => domain.reboot(sys::VIR_DOMAIN_REBOOT_ACPI_POWER_BTN),
            Button::Reset => domain.reset(),
        }?)
    }

    pub fn remove(&self, guest: Uuid) -> Result<()> {
        let _turn = self.turn(guest)?;
        self.record(guest).map_or(Ok(()), |record| self.tear_down(record))
    }

    /// The guest holds its GPUs until each is reset or quarantined.
    fn tear_down(&self, record: Record) -> Result<()> {
        let (id, gpus) = (record.guest.id, &record.guest.gpus);
        // Not saved, so that a guest can be removed from a disk that is full.
        self.ledger.lock().guests.entry(id).and_modify(|record| record.is_leaving = true);
        // On a connection of its own, which a hang cannot take from the others.
        let libvirt = connect(&self.settings.libvirt)?;
        let end = move || {
            let Some(domain) = find(&libvirt, id)? else { return Ok(()) };
            if domain.is_active()? {
                domain.destroy()?;
            }
            Ok::<_, Error>(
                domain.undefine_flags(sys::VIR_DOMAIN_UNDEFINE_KEEP_NVRAM | sys::VIR_DOMAIN_UNDEFINE_MANAGED_SAVE)?,
            )
        };
        let late = || Err(Error::NoLibvirt("it has not ended a guest in time".into()));
        if let Err(error) = reset::within(self.settings.reset_timeout, end).unwrap_or_else(late) {
            let reason = format!("its guest could not be ended: {error}");
            return gpus.iter().try_for_each(|gpu| self.quarantine(gpu, Some(reason.clone()))).and(Err(error));
        }
        for address in gpus {
            let failure = match self.gpu(address) {
                _ if self.ledger.lock().quarantine.contains_key(address) => continue,
                Some(gpu) => reset::reset(gpu, &self.settings),
                None => Some("it had gone when it was to be reset".into()),
            };
            self.quarantine(address, failure)?;
        }

        // Another guest may have begun to read a disk that this one made.
        let is_only_user = |disk: &Uuid| self.ledger.lock().users_of(*disk).count() == 1;
        let doomed: Vec<_> = record.doomed_disks().filter(is_only_user).collect();
        doomed.iter().try_for_each(|&disk| self.storage.remove_disk(disk))?;
        self.storage.remove_guest(id)?;
        self.glimpses.lock().remove(&id);
        self.amend(|ledger| {
            ledger.guests.remove(&id);
            ledger.leases.retain(|disk, _| !doomed.contains(disk));
            Ok(())
        })?;
        self.wire()
    }

    fn gpu(&self, address: &str) -> Option<&Gpu> {
        self.inventory.gpus.iter().find(|gpu| gpu.address == address)
    }

    /// Without a reason, it ends the quarantine.
    fn quarantine(&self, gpu: &str, reason: Option<String>) -> Result<()> {
        reason.iter().for_each(|reason| tracing::error!("the GPU {gpu} is quarantined, as {reason}"));
        self.amend(|ledger| {
            ledger.quarantine.remove(gpu);
            ledger.quarantine.extend(reason.map(|reason| (gpu.into(), reason)));
            Ok(())
        })
    }

    pub fn release(&self, address: &str) -> Result<()> {
        // Of two at once, the slower would reset a GPU that has a new guest by then.
        let _turn = self.turn(Uuid::nil())?;
        let address = crate::settings::pci_address(address).unwrap_or_else(|_| address.into());
        let gpu = self.gpu(&address).filter(|_| self.ledger.lock().quarantine.contains_key(&address));
        let gpu = gpu.ok_or_else(|| Error::Refused("no GPU at that address is quarantined".into()))?;
        if self.ledger.lock().holder_of(&address).is_some() {
            return Err(Error::Busy("the GPU"));
        }
        let failure = reset::reset(gpu, &self.settings);
        self.quarantine(&address, failure.clone())?;
        failure.map_or(Ok(()), |reason| Err(Error::Refused(format!("the GPU stays quarantined, as {reason}"))))
    }

    pub fn copy_disk(&self, DiskCopy { from, to }: DiskCopy) -> Result<()> {
        let _turns = (self.turn(from)?, self.turn(to)?);
        let user = |disk| self.ledger.lock().users_of(disk).next().map(|(record, _)| record.guest.id);
        if user(to).is_some() {
            return Err(Error::Busy("the disk"));
        }
        // Pausing has QEMU write out all that it holds.
        let running = user(from).map(|guest| self.domain(guest)).transpose()?;
        let running = running.filter(|domain| domain.is_active().unwrap_or(true));
        running.iter().try_for_each(Domain::suspend)?;
        let copy = self.storage.copy_root(from);
        running.iter().try_for_each(Domain::resume)?;
        Ok(self.storage.keep_as_root(copy?, to)?)
    }

    pub fn remove_disk(&self, id: Uuid) -> Result<()> {
        let _turn = self.turn(id)?;
        if self.ledger.lock().users_of(id).next().is_some() {
            return Err(Error::Busy("the disk"));
        }
        self.storage.remove_disk(id)?;
        self.amend(|ledger| {
            ledger.leases.remove(&id);
            Ok(())
        })
    }
}
