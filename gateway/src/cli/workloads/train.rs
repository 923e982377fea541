use std::path::Path;

use anser_base::Name;
use anser_client::{
    Client,
    types::{NewJob, Recipe, TrainedModel, Training},
};
use anyhow::{Context, Result, ensure};

use super::{files::Packed, jobs, setup};
use crate::cli::{
    deploy,
    output::{self, Output},
};

/// In the job's working folder.
const UPLOAD: &str = "data";

#[derive(clap::Args)]
pub struct Args {
    /// `anser recipes` lists them
    recipe: String,
    /// A file or a folder to upload, a path on a --volume, or s3://BUCKET/KEY
    #[arg(long, value_name = "FILE")]
    data: String,
    /// The column to predict
    #[arg(long, value_name = "COLUMN")]
    target: Option<String>,
    /// One of the recipe's options, which `anser recipes RECIPE` lists
    #[arg(long, value_name = "OPTION=VALUE", value_parser = setup::variable)]
    set: Vec<(String, String)>,
    /// Serve the model as this endpoint
    #[arg(long, value_name = "NAME", conflicts_with = "detach")]
    deploy: Option<Name>,
    /// The image has the recipe's libraries already
    #[arg(long)]
    no_install: bool,
    /// Of the job [default: made up]
    #[arg(long)]
    name: Option<String>,
    /// Print the job's name, and do not wait for it
    #[arg(long, short)]
    detach: bool,
    #[command(flatten)]
    job: jobs::Options,
}

impl Args {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let mut job = NewJob { name: self.name, ..self.job.into_job(client).await? };
        let data = place_data(client, self.data, &mut job).await?;
        let (options, install) = (self.set.into_iter().collect(), Some(!self.no_install));
        let training = Training { data, target: self.target, options, install, job };
        let quiet = self.deploy.is_some();
        let job = jobs::see_through(client.train(&self.recipe, &training), client, self.detach, quiet, out).await?;
        match self.deploy {
            Some(name) => {
                let model = TrainedModel { model: name.to_string(), ..TrainedModel::default() };
                deploy::from_job(client, &job.name, &model, Default::default(), out).await
            }
            None => Ok(()),
        }
    }
}

/// Uploads `data` with the job, unless that can reach it anyway. Returns what the job is to call it.
pub async fn place_data(client: &Client, mut data: String, job: &mut NewJob) -> Result<String> {
    let is_mounted = |mount: &anser_client::types::Mount| {
        Path::new(&data).starts_with(mount.path.clone().unwrap_or_else(|| format!("/volumes/{}", mount.volume)))
    };
    if !data.starts_with("s3://") && !job.setup.volumes.iter().any(is_mounted) {
        let hint = if data.starts_with("/volumes/") { "; for a volume, give --volume too" } else { "" };
        ensure!(Path::new(&data).exists(), "there is no file or folder {data}{hint}");
        let name = std::path::absolute(&data)?.file_name().map(|it| it.to_string_lossy().into_owned());
        let place = format!("{UPLOAD}/{}", name.as_deref().unwrap_or(UPLOAD));
        job.archive = Some(Packed::under(&place, data.as_ref())?.send(client).await?);
        data = place;
    }
    Ok(data)
}

pub async fn show_recipes(client: &Client, name: Option<String>, out: Output) -> Result<()> {
    let recipes = client.recipes().await?;
    let Some(name) = name else {
        return out.list(recipes, ["NAME", "TRAINS"], |it| [it.name.clone(), it.summary.clone()]);
    };
    let recipe = recipes.iter().find(|recipe| recipe.name.eq_ignore_ascii_case(&name));
    out.show(recipe.with_context(|| format!("there is no recipe {name}"))?, |Recipe { summary, options, .. }| {
        let rows = options.iter().map(|it| [it.name.clone(), it.default.clone().unwrap_or_default(), it.help.clone()]);
        format!("{summary}\n\n{}", output::table(["OPTION", "DEFAULT", "MEANING"], rows))
    })
}
