//! From what a tenant has asked for to what a driver is told.

use std::collections::BTreeMap;

use anser_base::{Result, RunId, TenantId};
use anser_keeper::HOME;

use crate::{
    Image, Kind, Provisioner, Run, Setup,
    entity::{environment, volume},
    environments::FOLDER,
};

/// An environment, and the volume that has its packages.
pub(crate) type Prepared = (environment::Model, Option<volume::Model>);

impl Provisioner {
    /// Looks up the image and the secrets. The run has no place yet, and no disk but its environment's.
    pub(crate) async fn run_of(
        &self,
        (id, tenant, kind): (RunId, TenantId, Kind),
        mut command: Vec<String>,
        setup: Setup,
        environment: Option<Prepared>,
    ) -> Result<Run> {
        let (reader, mut disks) = (self.database.read(), Vec::new());
        let mut reference = setup.image.or_else(|| self.settings.default_image.clone());
        let mut login = setup.image_secret.map(|name| (tenant, name));
        if let Some((environment, packages)) = environment {
            (reference, login) =
                (environment.image, environment.image_secret.map(|name| (environment.tenant_id, name)));
            if let Some(packages) = packages {
                disks.push(packages.at(FOLDER, true));
                // Only from within is the image's own PATH known. What was built with a shell has one.
                let first_on_path = format!("export VIRTUAL_ENV={FOLDER} PATH={FOLDER}/bin:$PATH; exec \"$@\"");
                command.splice(..0, ["sh".into(), "-c".into(), first_on_path, "anser".into()]);
            }
        }
        let login = match login {
            Some((owner, secret)) => Some(self.reveal(reader, owner, &secret).await?),
            None => None,
        };

        let mut variables: BTreeMap<_, _> = [("HOME", HOME), ("USER", "anser"), ("PYTHONUNBUFFERED", "1")]
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .into();
        // Libraries would start a thread for each of the machine's cores.
        variables.insert("OMP_NUM_THREADS".into(), setup.resources.cpu_millis.div_ceil(1000).to_string());
        variables.extend(setup.variables);
        for (variable, secret) in setup.secrets {
            variables.insert(variable, self.reveal(reader, tenant, &secret).await?);
        }
        // NVIDIA's container runtime hands out devices by these.
        variables.retain(|name, _| !name.starts_with("NVIDIA_") && name != "CUDA_VISIBLE_DEVICES");
        Ok(Run {
            id,
            tenant,
            quota: self.tenants.limits_of(tenant)?,
            kind: Some(kind),
            command,
            variables,
            image: reference.map(|reference| Image { reference, login }),
            resources: setup.resources,
            is_unreserved: false,
            placement: Default::default(),
            scratch_bytes: setup.scratch_bytes.unwrap_or_default(),
            disks,
            group: None,
            boot: None,
        })
    }
}
