//! Copies of a VM's disk. Each is a volume on the same host, and is billed at the disk's size.

use anser_base::{Code, Error, Name, Page, PageRequest, Result, Scoped, TenantId, Unscoped};
use anser_tenants::Member;
use sea_orm::{ColumnTrait, ConnectionTrait, Order, QueryFilter};

use crate::{
    Kind, Provisioner, State, Volume,
    entity::{
        volume::{self, Column},
        workload,
    },
    spec::require,
    volumes::{self, NewVolume, Purpose},
    workloads,
};

const MAX_NAME_BYTES: usize = 64;

/// A snapshot's row is named for its VM's id, a dot, and the tenant's name for it.
fn row_name(vm: &workload::Model, snapshot: &Name) -> Result<Name> {
    require(snapshot.as_str().len() <= MAX_NAME_BYTES, || {
        format!("a snapshot's name can have {MAX_NAME_BYTES} characters")
    })?;
    format!("{}.{snapshot}", vm.id).parse()
}

fn view(row: volume::Model) -> Volume {
    let name = row.name.as_str().split_once('.').and_then(|(_, name)| name.parse().ok());
    Volume { name: name.unwrap_or_else(|| row.name.clone()), ..row.into() }
}

async fn find(from: &impl ConnectionTrait, vm: &workload::Model, name: &Name) -> Result<volume::Model> {
    let found = volumes::lookup(from, vm.tenant_id, Purpose::Snapshot, &row_name(vm, name)?).await?;
    found.ok_or_else(|| Error::not_found("snapshot", name))
}

/// With its machine.
async fn disk_of(from: &impl ConnectionTrait, vm: &workload::Model) -> Result<(String, volume::Model)> {
    let disk = volumes::own(from, vm.tenant_id, vm.id).await?.filter(|_| vm.state != State::Starting);
    let housed = disk.and_then(|disk| Some((disk.machine.clone()?, disk)));
    housed.ok_or_else(|| Code::InUse.because(format!("the vm {} has yet to start", vm.name)))
}

impl Provisioner {
    /// A running VM is paused meanwhile, and its snapshot is what a loss of power would leave.
    pub async fn create_snapshot(&self, by: &Member, vm: &Name, name: &Name) -> Result<Volume> {
        let (_permit, transaction) = (self.transfer_permit(by.tenant())?, self.database.write().await?);
        self.tenants.lock_limits(&transaction, by.tenant()).await?;
        let vm = workloads::find(&transaction, by.tenant(), Kind::Vm, vm).await?;
        let ((machine, disk), row_name) = (disk_of(&transaction, &vm).await?, row_name(&vm, name)?);
        if volumes::lookup(&transaction, by.tenant(), Purpose::Snapshot, &row_name).await?.is_some() {
            return Err(Error::already_exists("snapshot", name));
        }
        let (size_bytes, isolation) = (disk.size_bytes.cast_unsigned(), disk.isolation);
        let new = NewVolume { purpose: Purpose::Copying, name: row_name, size_bytes, isolation, machine: disk.machine };
        let row = self.add_volume(&transaction, by.tenant(), new).await?;
        self.tenants.audit(&transaction, by.actor(), "snapshot.create", vm.name.as_str(), name.to_string()).await?;
        transaction.commit().await?;

        let copied = self.drivers.vms.copy_disk(&machine, disk.id, row.id).await;
        let transaction = self.database.write().await?;
        self.tenants.lock_limits(&transaction, by.tenant()).await?;
        // Unless its VM has been deleted meanwhile.
        if volumes::lookup(&transaction, by.tenant(), Purpose::Copying, &row.name).await?.is_some() {
            match copied {
                Ok(()) => volumes::relabel(&transaction, &row, Purpose::Snapshot, row.name.clone()).await?,
                Err(_) => volumes::discard(&transaction, &row).await?,
            }
        }
        transaction.commit().await?;
        self.meter_storage(by.tenant()).await;
        copied.map(|()| view(row))
    }

    /// Those that an earlier gateway did not finish.
    pub(crate) async fn discard_half_made_snapshots(&self) -> Result<()> {
        let unfinished = volume::Entity::everywhere().filter(Column::Purpose.eq(Purpose::Copying));
        for row in unfinished.all(self.database.read()).await? {
            volumes::discard(self.database.write_directly(), &row).await?;
            self.meter_storage(row.tenant_id).await;
        }
        Ok(())
    }

    pub async fn list_snapshots(&self, tenant: TenantId, vm: &Name, page: &PageRequest) -> Result<Page<Volume>> {
        let vm = workloads::find(self.database.read(), tenant, Kind::Vm, vm).await?;
        let rows = volume::Entity::of(tenant).filter(Column::Purpose.eq(Purpose::Snapshot));
        let rows = rows.filter(Column::Name.starts_with(vm.id.to_string()));
        Ok(page.fetch::<anser_base::VolumeId, _>(self.database.read(), rows, Column::Id, Order::Asc).await?.map(view))
    }

    /// Puts a stopped VM's disk back as it was. The snapshot stays.
    pub async fn restore_snapshot(&self, by: &Member, vm: &Name, name: &Name) -> Result<Volume> {
        let (_permit, transaction) = (self.transfer_permit(by.tenant())?, self.database.write().await?);
        let vm = workloads::find(&transaction, by.tenant(), Kind::Vm, vm).await?;
        let snapshot = find(&transaction, &vm, name).await?;
        if vm.state.is_active() {
            return Err(Code::InUse.because(format!("the vm {} is {}; stop it first", vm.name, vm.state)));
        }
        let (machine, disk) = disk_of(&transaction, &vm).await?;
        self.tenants.audit(&transaction, by.actor(), "snapshot.restore", vm.name.as_str(), name.to_string()).await?;
        transaction.commit().await?;
        self.drivers.vms.copy_disk(&machine, snapshot.id, disk.id).await.map(|()| view(snapshot))
    }

    pub async fn delete_snapshot(&self, by: &Member, vm: &Name, name: &Name) -> Result<()> {
        let transaction = self.database.write().await?;
        let vm = workloads::find(&transaction, by.tenant(), Kind::Vm, vm).await?;
        volumes::discard(&transaction, &find(&transaction, &vm, name).await?).await?;
        self.tenants.audit(&transaction, by.actor(), "snapshot.delete", vm.name.as_str(), name.to_string()).await?;
        transaction.commit().await?;
        self.wanted.notify_one();
        self.meter_storage(by.tenant()).await;
        Ok(())
    }
}
