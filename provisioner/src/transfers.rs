//! Files on their way into and out of a volume. A keeper moves them, as the gateway never reads a tenant's disk.

use std::{io, sync::Arc};

use anser_base::{Code, Name, Result, RunId, TenantId};
use anser_keeper::Request;
use bytes::Bytes;
use futures_util::{Stream, StreamExt};

use crate::{
    Channel, Isolation, Provisioner, Run, Standing, entity::volume, keeper_error, placement::Placement, volumes::find,
};

const MAX_PATH_BYTES: usize = 1000;

/// A keeper on a volume. Once this is dropped, the reconciler takes it for an orphan and removes it.
pub(crate) struct Errand(Arc<Provisioner>, RunId);

impl Drop for Errand {
    fn drop(&mut self) {
        self.0.errands.lock().remove(&self.1);
        self.0.wanted.notify_one();
    }
}

impl Provisioner {
    /// Unpacks a tar archive into the folder `path`.
    pub async fn put_files(
        self: &Arc<Self>,
        tenant: TenantId,
        name: &Name,
        path: String,
        archive: impl Stream<Item = io::Result<Bytes>>,
    ) -> Result<()> {
        let (row, _permit) = (find(self.database.read(), tenant, name).await?, self.transfer_permit(tenant)?);
        let (_errand, mut channel) = self.send_on_errand(&row, Request::Put(checked(path)?)).await?;
        // Where the driver cannot hold a volume to its size, this at least holds each upload to it.
        let mut room = row.size_bytes.cast_unsigned();
        let counted = archive.map(|chunk| {
            let full =
                || io::Error::other(Code::TooLarge.because(format!("the archive is larger than the volume {name}")));
            chunk.and_then(|chunk| {
                room.checked_sub(chunk.len() as u64).map(|left| room = left).map(|()| chunk).ok_or_else(full)
            })
        });
        channel.send_stream(counted).await.map_err(keeper_error)
    }

    /// A tar archive of the file or folder at `path`.
    pub async fn get_files(
        self: &Arc<Self>,
        tenant: TenantId,
        name: &Name,
        path: String,
    ) -> Result<impl Stream<Item = io::Result<Bytes>> + use<>> {
        let (row, permit) = (find(self.database.read(), tenant, name).await?, self.transfer_permit(tenant)?);
        let files = self.read_volume(&row, checked(path)?).await?;
        Ok(files.inspect(move |_| _ = &permit))
    }

    pub(crate) async fn read_volume(
        self: &Arc<Self>,
        row: &volume::Model,
        path: String,
    ) -> Result<impl Stream<Item = io::Result<Bytes>> + use<>> {
        let (errand, mut channel) = self.send_on_errand(row, Request::Get(path.clone())).await?;
        channel.answer::<()>().await.map_err(|error| match keeper_error(error) {
            error if error.code == Code::InvalidRequest => {
                Code::NotFound.because(format!("cannot read '{path}' in the volume: {error}"))
            }
            error => error,
        })?;
        Ok(channel.into_stream().inspect(move |_| _ = &errand))
    }

    pub(crate) async fn send_on_errand(
        self: &Arc<Self>,
        row: &volume::Model,
        request: Request,
    ) -> Result<(Errand, Channel)> {
        let (driver, mut placement) = (self.drivers.of(row.isolation), Placement::default());
        driver.check_usable()?;
        if row.isolation == Isolation::Vm {
            let open = driver.machines().into_iter().filter(|machine| machine.standing == Standing::Open);
            let largest = open.max_by_key(|machine| (machine.gpus.len(), machine.memory_bytes));
            let machine = row.machine.clone().or(largest.map(|machine| machine.name));
            placement.machine = machine.ok_or_else(|| Code::Unavailable.because("no host for VMs is open"))?;
            self.house(row, &placement.machine).await?;
        }
        let errand = Errand(Arc::clone(self), RunId::generate());
        self.errands.lock().insert(errand.1);
        let (command, variables, resources) = Default::default();
        let run = Run {
            id: errand.1,
            tenant: row.tenant_id,
            quota: self.tenants.limits_of(row.tenant_id)?,
            kind: None,
            command,
            variables,
            image: None,
            resources,
            is_unreserved: false,
            placement,
            scratch_bytes: 0,
            disks: vec![row.at("/volume", row.isolation == Isolation::Vm && matches!(request, Request::Get(_)))],
            group: None,
            boot: None,
        };
        driver.start(&run).await?;
        Ok((errand, driver.open(run.id, request).await?))
    }
}

fn checked(path: String) -> Result<String> {
    let path = path.trim_start_matches('/');
    match anser_keeper::files::within("".as_ref(), path) {
        Ok(_) if path.len() <= MAX_PATH_BYTES => Ok(path.into()),
        _ => {
            Err(Code::InvalidRequest
                .because(format!("a path in a volume has no '..', and up to {MAX_PATH_BYTES} bytes")))
        }
    }
}
