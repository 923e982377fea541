//! Recipes: from a data file to a model that can be served. Each is an ordinary job that runs `anser_recipes`.

use std::collections::BTreeMap;

use anser_base::{Code, Error, Name, Result, Sha256};
use anser_provisioner::{NewEnvironment, NewJob, Provisioner, Readiness, RecipeUse, Setup, Workload};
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
    let (command, Training { data, installs, mut job, .. }) = (recipe.command(&training)?, training);
    job.command = command;
    job.recipe = Some(RecipeUse { name: recipe.name.clone(), version: env!("CARGO_PKG_VERSION").into(), data });
    if installs && job.setup.environment.is_none() {
        provisioner.check_job(job.clone())?;
        job.setup.environment = Some(environment(provisioner, by, recipe.requirements, &mut job.setup).await?);
    }
    provisioner.submit_job(by, job).await
}

impl Recipe {
    fn command(&self, Training { data, target, options, job, .. }: &Training) -> Result<Vec<String>> {
        let (name, refuse) = (&self.name, |why: String| Err(Code::InvalidRequest.because(why)));
        if data.is_empty() || data.len() > MAX_DATA_BYTES {
            return refuse(format!("data must be a path or an s3:// address, of up to {MAX_DATA_BYTES} bytes"));
        }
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

/// Named for what it is made from, so that the same is found again. It takes over the job's image as its base.
async fn environment(provisioner: &Provisioner, by: &Member, family: Family, setup: &mut Setup) -> Result<Name> {
    let (label, requirements, gib) = match family {
        Family::Tabular => ("tabular", include_str!("../requirements/tabular.txt"), 3),
        Family::Text => ("text", include_str!("../requirements/text.txt"), 15),
        Family::Images => ("images", include_str!("../requirements/images.txt"), 15),
    };
    let (image, image_secret, isolation) = (setup.image.take(), setup.image_secret.take(), setup.resources.isolation);
    let base = format!("{isolation} {}\n", image.as_deref().unwrap_or_default());
    let name: Name =
        format!("recipe-{label}-{}", hex::encode(&Sha256::of(&[base.as_bytes(), requirements.as_bytes()])[..4]))
            .parse()?;
    if provisioner.environment(by.tenant(), &name).await.is_ok_and(|old| matches!(old.readiness, Readiness::Failed(_)))
    {
        provisioner.delete_environment(by, &name).await?;
    }
    // The job's other secrets are not for packages' install scripts.
    let secrets = setup.secrets.clone().into_iter().filter(|(variable, _)| variable.starts_with("PIP_")).collect();
    let (requirements, size_bytes) = (Some(requirements.into()), Some(gib << 30));
    let new = NewEnvironment { name: name.clone(), image, image_secret, requirements, secrets, size_bytes, isolation };
    match provisioner.create_environment(by, new).await {
        Err(error) if error.code != Code::AlreadyExists => Err(error),
        _ => Ok(name),
    }
}
