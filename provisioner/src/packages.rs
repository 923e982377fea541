//! Environments that are made on demand. Each is named for what it is made from, so that the same is found again.

use std::collections::BTreeMap;

use anser_base::{Code, Name, Result, Sha256, TenantId};
use anser_tenants::Member;

use crate::{NewEnvironment, Provisioner, Readiness, Setup, environments, logs};

pub struct Packages<'a> {
    /// How the environment's name starts.
    pub label: &'a str,
    pub requirements: &'a str,
    pub size_bytes: u64,
    /// Of what needs them. Its image is their base.
    pub setup: &'a Setup,
}

impl Packages<'_> {
    pub fn environment(&self) -> Result<Name> {
        let Setup { resources, image, image_secret, variables, secrets, .. } = self.setup;
        // Where the packages come from counts too, or a key that can only deploy could choose them for another's code.
        let sources = (self.those_for_pip(variables), self.those_for_pip(secrets));
        let all = serde_json::json!([resources.isolation, image, image_secret, self.requirements, sources]).to_string();
        format!("{}-{}", self.label, hex::encode(&Sha256::of(&[all.as_bytes()])[..16])).parse()
    }

    /// The others are not for packages' install scripts.
    fn those_for_pip<T: Clone>(&self, variables: &BTreeMap<String, T>) -> BTreeMap<String, T> {
        let is_for_pip = |name: &str| name.starts_with("PIP_") || self.requirements.contains(&format!("${{{name}}}"));
        variables.clone().into_iter().filter(|(name, _)| is_for_pip(name)).collect()
    }
}

impl Provisioner {
    /// One whose build has failed is tried afresh.
    pub async fn ensure_environment(&self, by: &Member, packages: &Packages<'_>) -> Result<()> {
        let (name, setup) = (packages.environment()?, packages.setup);
        match self.environment(by.tenant(), &name).await.map(|old| old.readiness) {
            Ok(Readiness::Failed(_)) => self.delete_environment(by, &name).await?,
            Ok(_) => return Ok(()),
            Err(_) => {}
        }
        let new = NewEnvironment {
            name,
            image: setup.image.clone(),
            image_secret: setup.image_secret.clone(),
            requirements: Some(packages.requirements.into()),
            variables: packages.those_for_pip(&setup.variables),
            secrets: packages.those_for_pip(&setup.secrets),
            size_bytes: Some(packages.size_bytes),
            isolation: setup.resources.isolation,
        };
        match self.create_environment(by, new).await {
            Err(error) if error.code != Code::AlreadyExists => Err(error),
            _ => Ok(()),
        }
    }

    pub(crate) async fn is_built(&self, tenant: TenantId, name: &Name) -> Result<bool> {
        let id = environments::find(self.database.read(), tenant, name).await?.id;
        let readiness = self.readiness(id).await?;
        let Readiness::Failed(reason) = readiness else { return Ok(readiness == Readiness::Ready) };
        let log = tokio::fs::read(self.blobs.fetch(&logs::path(tenant, id)).await?).await.unwrap_or_default();
        Err(Code::DeployFailed.because(with_last_lines(&reason, &log)))
    }
}

/// Why a command has failed, and the end of its log, fit to show.
pub fn with_last_lines(reason: &str, log: &[u8]) -> String {
    const MAX_BYTES: usize = 2000;

    let end = String::from_utf8_lossy(&log[log.len().saturating_sub(MAX_BYTES)..]);
    let whole_lines = end.split_once('\n').filter(|(_, rest)| log.len() > MAX_BYTES && !rest.trim().is_empty());
    match whole_lines.map_or(&*end, |(_, rest)| rest).trim().replace(|c: char| c.is_control() && c != '\n', " ") {
        lines if lines.is_empty() => format!("{reason}; it printed nothing"),
        lines => format!("{reason}; its log ends:\n{lines}"),
    }
}
