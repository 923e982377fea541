//! The options that jobs and workspaces share.

use std::{collections::BTreeMap, path::PathBuf};

use anser_base::Sha256;
use anser_client::{
    Client, Error,
    types::{EnvironmentState, Isolation, Mount, NewEnvironment, Setup},
};
use anyhow::{Context, Result};
use bytesize::ByteSize;

use crate::cli::{
    deploy::{amount, label},
    read_text, word,
};

const MAX_REQUIREMENTS_BYTES: u64 = 256 << 10;

#[derive(clap::Args)]
pub struct Base {
    /// An OCI image [default: the server's]
    #[arg(long)]
    image: Option<String>,
    /// The secret that holds USER:PASSWORD for its registry
    #[arg(long, value_name = "SECRET", requires = "image")]
    image_secret: Option<String>,
    /// Python packages to install, once
    #[arg(long, short, value_name = "FILE")]
    requirements: Option<PathBuf>,
    /// A variable that holds a secret. Without a name of its own it has the secret's
    #[arg(long, value_name = "[VARIABLE=]SECRET")]
    secret: Vec<String>,
    /// container, or vm for a kernel of its own [default: the server's]
    #[arg(long, value_name = "KIND", value_parser = word::<Isolation>)]
    isolation: Option<Isolation>,
}

impl Base {
    pub fn environment(&self, name: String) -> Result<NewEnvironment> {
        let requirements =
            self.requirements.as_ref().map(|file| read_text(file, MAX_REQUIREMENTS_BYTES)).transpose()?;
        let (image, image_secret) = (self.image.clone(), self.image_secret.clone());
        Ok(NewEnvironment {
            name,
            image,
            image_secret,
            requirements,
            secrets: secrets(&self.secret),
            size_bytes: None,
            isolation: self.isolation,
        })
    }
}

pub fn secrets(given: &[String]) -> BTreeMap<String, String> {
    let pairs = given.iter().map(|text| text.split_once('=').unwrap_or((text, text)));
    pairs.map(|(variable, secret)| (variable.into(), secret.into())).collect()
}

#[derive(clap::Args)]
pub struct Options {
    /// [default: 1]
    #[arg(long, value_name = "CORES", value_parser = amount)]
    cpu: Option<f64>,
    /// [default: 2Gi]
    #[arg(long, value_name = "SIZE")]
    memory: Option<ByteSize>,
    /// A fraction of one GPU, or a whole number of them
    #[arg(long, value_name = "SHARE", value_parser = amount)]
    gpu: Option<f64>,
    /// [default: the first that the server offers]
    #[arg(long, value_name = "NAME")]
    gpu_type: Option<String>,
    /// Disk for the working folder, the output and /tmp [default: 10Gi]
    #[arg(long, value_name = "SIZE")]
    scratch: Option<ByteSize>,
    #[command(flatten)]
    base: Base,
    /// One that `anser environments` lists
    #[arg(long, value_name = "NAME", conflicts_with_all = ["image", "requirements"])]
    environment: Option<String>,
    /// A variable
    #[arg(long, short, value_name = "NAME=VALUE", value_parser = variable)]
    env: Vec<(String, String)>,
    /// A volume, by default at /volumes/NAME
    #[arg(long, short, value_name = "NAME[:PATH][:ro]", value_parser = mount)]
    volume: Vec<Mount>,
    /// By which usage can be grouped, such as team=search
    #[arg(long, value_name = "NAME=VALUE", value_parser = label)]
    label: Vec<(String, String)>,
}

impl Options {
    pub async fn into_setup(self, client: &Client) -> Result<Setup> {
        let (secrets, mut environment) = (secrets(&self.base.secret), self.environment);
        let (mut image, mut image_secret) = (self.base.image.clone(), self.base.image_secret.clone());
        if self.base.requirements.is_some() {
            (environment, image, image_secret) = (Some(environment_for(client, &self.base).await?), None, None);
        }
        Ok(Setup {
            cpu: self.cpu,
            memory_bytes: self.memory.map(|size| size.as_u64()),
            gpu: self.gpu,
            gpu_type: self.gpu_type,
            isolation: self.base.isolation,
            scratch_bytes: self.scratch.map(|size| size.as_u64()),
            image,
            image_secret,
            environment,
            variables: self.env.into_iter().collect(),
            secrets,
            volumes: self.volume,
            labels: self.label.into_iter().collect(),
        })
    }
}

/// Named for what it is made from, so that the same is found again. One whose build failed is tried afresh.
async fn environment_for(client: &Client, base: &Base) -> Result<String> {
    let mut new = base.environment(String::new())?;
    // The job's other secrets are not for packages' install scripts.
    let is_named =
        |variable: &str| new.requirements.as_ref().is_some_and(|text| text.contains(&format!("${{{variable}}}")));
    new.secrets.retain(|variable, _| variable.starts_with("PIP_") || is_named(variable));
    let lines: Vec<_> =
        new.requirements.iter().flat_map(|text| text.lines()).map(str::trim).filter(|line| !line.is_empty()).collect();
    let hash = Sha256::of(&[new.image.as_deref().unwrap_or_default().as_bytes(), b"\n", lines.join("\n").as_bytes()]);
    let tier = new.isolation.map(|it| format!("-{}", crate::cli::output::word(it))).unwrap_or_default();
    new.name = format!("requirements-{}{tier}", hex::encode(&hash[..8]));
    if client.environment(&new.name).await.is_ok_and(|old| old.state == EnvironmentState::Failed) {
        client.delete_environment(&new.name).await?;
    }
    match client.create_environment(&new).await {
        Ok(_) => eprintln!(
            "Building the environment {0}; `anser environments logs {0} --follow` shows how that goes.",
            new.name
        ),
        Err(Error::Refused { code: Some(code), .. }) if code == "already_exists" => {}
        Err(error) => return Err(error.into()),
    }
    Ok(new.name)
}

pub fn mount(text: &str) -> Result<Mount> {
    let (text, read_only) = text.strip_suffix(":ro").map_or((text.trim_end_matches(":rw"), false), |text| (text, true));
    let (volume, path) = text.split_once(':').map_or((text, None), |(volume, path)| (volume, Some(path.into())));
    Ok(Mount { volume: volume.into(), path, read_only })
}

pub fn variable(text: &str) -> Result<(String, String)> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).context("write NAME=VALUE")
}
