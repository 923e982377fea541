//! Recipes: from a data file to a model that can be served. Each is an ordinary job that runs `anser_recipes`.

pub mod batch;

use std::collections::BTreeMap;

use anser_base::{Code, Error, Result};
use anser_provisioner::{NewJob, Packages, Provisioner, RecipeUse, Setup, Workload};
use anser_tenants::Member;
use serde::Deserialize;

/// Tar entries, with no end after them.
pub const CODE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/code.tar"));
const MAX_DATA_BYTES: usize = 1000;

/// An entry of `catalog.json`, which the Python code writes.
#[derive(Debug, Deserialize)]
pub struct Recipe {
    pub name: String,
    pub summary: String,
    requirements: Family,
    pub needs_target: bool,
    pub is_distributed: bool,
    pub options: Vec<RecipeOption>,
}

#[derive(Debug, Deserialize)]
pub struct RecipeOption {
    pub name: String,
    pub help: String,
    pub default: Option<String>,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Family {
    Tabular,
    Text,
    Images,
    Batch,
}

pub struct Training {
    /// A path in the job, or an `s3://` address.
    pub data: String,
    pub target: Option<String>,
    pub options: BTreeMap<String, String>,
    /// Whether the recipe's libraries are to be installed, unless the job names an environment.
    pub installs: bool,
    /// Without a command.
    pub job: NewJob,
}

pub fn catalog() -> Result<Vec<Recipe>> {
    serde_json::from_str(include_str!("../catalog.json")).map_err(Error::internal)
}

pub async fn train(provisioner: &Provisioner, by: &Member, name: &str, training: Training) -> Result<Workload> {
    let all = catalog()?;
    let recipe = all.iter().find(|recipe| recipe.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
        let names: Vec<_> = all.iter().map(|recipe| recipe.name.as_str()).collect();
        Code::NotFound.because(format!("there is no recipe '{name:.140}'; there are {}", names.join(", ")))
    })?;
    let (command, Training { data, installs, job, .. }) = (recipe.command(&training)?, training);
    let libraries = installs.then_some(recipe.requirements);
    submit(provisioner, by, NewJob { command, ..job }, (&recipe.name, data), libraries).await
}

impl Recipe {
    fn command(&self, Training { data, target, options, job, .. }: &Training) -> Result<Vec<String>> {
        let (name, refuse) = (&self.name, |why: String| Err(Code::InvalidRequest.because(why)));
        if !job.command.is_empty() {
            return refuse("a recipe has a command of its own".into());
        }
        if job.nodes > Some(1) && !self.is_distributed {
            return refuse(format!("{name} runs on one node only"));
        }
        let mut command = ["python3", "-m", "anser_recipes", name, &format!("--data={data}")].map(Into::into).to_vec();
        command.extend(target.iter().map(|column| format!("--target={column}")));
        for (given, value) in options {
            let option = given.trim_start_matches('-').to_ascii_lowercase().replace('_', "-");
            let known: Vec<_> = self.options.iter().map(|option| option.name.as_str()).collect();
            if !known.contains(&option.as_str()) {
                return refuse(format!("{name} has no option '{given:.140}'; it has {}", known.join(", ")));
            }
            command.push(format!("--{option}={value}"));
        }
        Ok(command)
    }
}

impl Family {
    fn label_requirements_and_gib(self) -> (&'static str, &'static str, u64) {
        match self {
            Self::Tabular => ("recipe-tabular", include_str!("../requirements/tabular.txt"), 3),
            Self::Text => ("recipe-text", include_str!("../requirements/text.txt"), 15),
            Self::Images => ("recipe-images", include_str!("../requirements/images.txt"), 15),
            Self::Batch => ("batch", include_str!("../requirements/batch.txt"), 1),
        }
    }
}

/// Gives a job the recipes' code, and unless it names an environment one with `libraries`, on its image as the base.
async fn submit(
    provisioner: &Provisioner,
    by: &Member,
    mut job: NewJob,
    (name, data): (&str, String),
    libraries: Option<Family>,
) -> Result<Workload> {
    if data.is_empty() || data.len() > MAX_DATA_BYTES {
        let why = format!("data must be a path or an s3:// address, of up to {MAX_DATA_BYTES} bytes");
        return Err(Code::InvalidRequest.because(why));
    }
    job.recipe = Some(RecipeUse { name: name.into(), version: env!("CARGO_PKG_VERSION").into(), data });
    if let Some(family) = libraries.filter(|_| job.setup.environment.is_none()) {
        provisioner.check_job(job.clone())?;
        let (label, requirements, gib) = family.label_requirements_and_gib();
        let packages = Packages { label, requirements, size_bytes: gib << 30, setup: &job.setup };
        provisioner.ensure_environment(by, &packages).await?;
        let environment = Some(packages.environment()?);
        job.setup = Setup { environment, image: None, image_secret: None, ..job.setup };
    }
    provisioner.submit_job(by, job).await
}
