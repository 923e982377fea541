//! Virtual machines that are a tenant's own, from the kernel up.

use std::net::IpAddr;

use anser_base::{Code, Error, Name, Result, Scoped, Transaction, Unscoped};
use anser_keeper::Request;
use anser_tenants::Member;
use base64::{Engine, prelude::BASE64_STANDARD};
use sea_orm::{ColumnTrait, QueryFilter, sea_query::Expr};
use serde::{Deserialize, Serialize};

use crate::{
    Boot, BootImage, Disk, Isolation, Kind, Provisioner, Setup, State, Workload,
    entity::status,
    spec::{self, Demand, Spec, require},
    volumes,
    workloads::{self, as_invalid},
};

const MIN_MEMORY_BYTES: u64 = 128 << 20;
const MAX_KEYS: usize = 64;
const MAX_KEY_BYTES: usize = 3000;
const MAX_USER_DATA_BYTES: usize = 64 << 10;
/// How often a VM that was lost with its host is started again unasked.
const RESTARTS: u32 = 3;
/// Of SSH's key formats.
const KEY_TYPES: [&str; 3] = ["ssh-", "ecdsa-", "sk-"];

pub struct NewVm {
    pub name: Option<Name>,
    pub image: String,
    /// Its resources, mounts and labels.
    pub setup: Setup,
    pub disk_bytes: Option<u64>,
    /// Each is the text of a `.pub` or an `authorized_keys` file.
    pub ssh_keys: Vec<String>,
    pub user_data: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct VmSpec {
    image: BootImage,
    pub disk_bytes: u64,
    ssh_keys: Vec<String>,
    /// Sealed, as it often holds secrets, and in Base64.
    user_data: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Vm {
    pub user: String,
    pub disk_bytes: u64,
    pub address: Option<IpAddr>,
}

impl VmSpec {
    pub fn view(self, address: Option<IpAddr>) -> Vm {
        Vm { user: self.image.user, disk_bytes: self.disk_bytes, address }
    }
}

impl Provisioner {
    pub async fn create_vm(&self, by: &Member, new: NewVm) -> Result<Workload> {
        let NewVm { name, image: image_name, mut setup, disk_bytes, ssh_keys, user_data } = new;
        require(!image_name.is_empty(), || "a VM needs an image; `anser images` lists them".into())?;
        let (name, image_name): (_, Name) = (workloads::name_or_new(name, Kind::Vm)?, image_name.parse()?);
        let (image, resources) = (self.drivers.vms.boot_image(&image_name).map_err(as_invalid)?, &mut setup.resources);
        (resources.isolation, setup.image) = (Isolation::Vm, Some(image_name.to_string()));
        require(resources.cpu_millis % 1000 == 0, || "a VM takes whole cores".into())?;
        require(!(1..MIN_MEMORY_BYTES).contains(&resources.memory_bytes), || "a VM needs 128 MiB of memory".into())?;
        require(disk_bytes.is_none_or(|bytes| bytes >= image.disk_bytes), || {
            format!("the image {image_name} needs a disk of {} bytes", image.disk_bytes)
        })?;
        let disk_bytes = spec::disk_size("a disk", disk_bytes)?.max(image.disk_bytes).next_multiple_of(1 << 20);
        require(user_data.as_ref().is_none_or(|text| text.len() <= MAX_USER_DATA_BYTES), || {
            format!("user data can have {} KiB", MAX_USER_DATA_BYTES >> 10)
        })?;
        let seal = |text: String| self.sealer.seal(text.into(), by.tenant().0.as_bytes());
        let user_data = user_data.map(seal).transpose()?.map(|sealed| BASE64_STANDARD.encode(sealed));

        let vm = Some(VmSpec { image, disk_bytes, ssh_keys: public_keys(&ssh_keys)?, user_data });
        let demand = Demand { retries: RESTARTS, ..Demand::default() };
        let draft = self.draft(Kind::Vm, name, Spec { setup, vm, ..Spec::default() }, demand)?;
        let admit = async |transaction: &Transaction| {
            let row = self.admit(transaction, by, draft).await?;
            self.attach_volume(transaction, &row, disk_bytes).await.map(|_| row)
        };
        let vm = self.queued(self.billing.if_funded(by.tenant(), admit).await?);
        self.meter_storage(by.tenant()).await;
        vm
    }

    /// It keeps its place, and its bill runs on. A hard one does not ask the guest.
    pub async fn reboot_vm(&self, by: &Member, name: &Name, is_hard: bool) -> Result<Workload> {
        let row = workloads::find(self.database.read(), by.tenant(), Kind::Vm, name).await?;
        let (State::Running, Some(run)) = (row.state, row.progress.run) else {
            return Err(Code::InUse.because(format!("the vm {name} is {}", row.state)));
        };
        let transaction = self.database.write().await?;
        self.tenants.audit(&transaction, by.actor(), "workload.reboot", name.as_str(), String::new()).await?;
        transaction.commit().await?;
        self.ask(Isolation::Vm, run, Request::Reboot { is_hard }).await?;
        self.view(row)
    }

    pub(crate) fn boot(&self, row: &status::Model, vm: VmSpec, root: Disk) -> Result<Boot> {
        let open = |text: String| {
            let sealed = BASE64_STANDARD.decode(text).map_err(Error::internal)?;
            String::from_utf8(self.sealer.open(sealed, row.tenant_id.0.as_bytes())?).map_err(Error::internal)
        };
        let user_data = vm.user_data.map(open).transpose()?;
        Ok(Boot { image: vm.image, root, name: row.name.clone(), ssh_keys: vm.ssh_keys, user_data })
    }

    pub(crate) async fn reseal_user_data(&self) -> Result<()> {
        use crate::entity::workload::{Column, Entity};

        for mut row in Entity::everywhere().filter(Column::Kind.eq(Kind::Vm)).all(self.database.read()).await? {
            let Some(text) = row.spec.vm.as_mut().and_then(|vm| vm.user_data.as_mut()) else { continue };
            let sealed = BASE64_STANDARD.decode(&text).map_err(Error::internal)?;
            *text = BASE64_STANDARD.encode(self.sealer.reseal(sealed, row.tenant_id.0.as_bytes())?);
            let update = Entity::update_of(row.tenant_id).filter(Column::Id.eq(row.id));
            update.col_expr(Column::Spec, Expr::val(row.spec)).exec(self.database.write_directly()).await?;
        }
        Ok(())
    }

    /// A VM that could not be made pays for no disk, and is tied to no host.
    pub(crate) async fn forget_unmade_disk(&self, row: &status::Model) -> Result<()> {
        if !row.will_run_again() {
            let transaction = self.database.write().await?;
            volumes::discard_those_of(&transaction, row.id).await?;
            transaction.commit().await?;
            self.meter_storage(row.tenant_id).await;
        }
        Ok(())
    }
}

/// Each as its type and its Base64. Comments are dropped, so nothing but those reaches a guest.
fn public_keys(files: &[String]) -> Result<Vec<String>> {
    let lines = files.iter().flat_map(|text| text.lines()).map(|line| line.trim_start_matches('\u{feff}').trim());
    let keys: Vec<_> =
        lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(public_key).collect::<Result<_>>()?;
    require(keys.len() <= MAX_KEYS, || format!("a VM can have {MAX_KEYS} SSH keys"))?;
    require(files.is_empty() || !keys.is_empty(), || "the SSH key is empty".into()).map(|()| keys)
}

fn public_key(line: &str) -> Result<String> {
    require(!line.contains("PRIVATE KEY") && !line.starts_with("PuTTY-User-Key"), || {
        "that SSH key is a private one; give the file that ends in .pub".into()
    })?;
    let mut words = line.split_whitespace();
    let (kind, encoded) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    // A key starts with the length of its type's name, and that name.
    let start = [&(kind.len() as u32).to_be_bytes(), kind.as_bytes()].concat();
    let is_key = KEY_TYPES.iter().any(|prefix| kind.starts_with(prefix))
        && kind.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-@.".contains(&byte))
        && encoded.len() <= MAX_KEY_BYTES
        && BASE64_STANDARD.decode(encoded).is_ok_and(|key| key.len() > start.len() && key.starts_with(&start));
    require(is_key, || "an SSH key is one line such as 'ssh-ed25519 AAAA...'; `ssh-keygen -i` converts others".into())?;
    Ok(format!("{kind} {encoded}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

    #[test]
    fn keys_are_read_as_people_save_them_and_nothing_else_of_the_file_is_kept() {
        let file = format!("\u{feff}# mine\r\n\r\n  {KEY} \"]\u{2028}runcmd: [reboot]\r\n{}", KEY.replace(' ', "\t"));

        assert_eq!(public_keys(&[file]).unwrap(), [KEY, KEY]);
    }

    #[test]
    fn what_is_no_public_key_is_refused_with_the_cause() {
        let refusal = |text: &str| public_keys(&[text.into()]).unwrap_err().message;

        assert!(refusal("-----BEGIN OPENSSH PRIVATE KEY-----\nAAAA").contains(".pub"));
        assert!(refusal("\n").contains("empty"));
        for text in [&KEY.replace("ssh-ed25519", "ssh-rsa"), &format!("command=\"x\" {KEY}"), &KEY[..KEY.len() - 1]] {
            assert!(refusal(text).contains("one line"), "{text}");
        }
    }
}
