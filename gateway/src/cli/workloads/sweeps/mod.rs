mod space;

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    time::Duration,
};

use anser_client::{
    Client,
    types::{NewJob, NewSweep, Sweep, SweepGoal, SweepMethod, SweepParameter, SweepState, Trial, TrialState},
};
use anyhow::{Context, Result, ensure};

use super::{files::Packed, follow::patiently, jobs};
use crate::cli::{
    output::{self, Newest, Output, printable},
    read_text, word,
};

const MAX_SCRIPT_BYTES: u64 = 2 << 20;
const MAX_SPACE_BYTES: u64 = 1 << 20;
const POLL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Start {
    /// A Python script with argparse or click options. It is read, and not run here
    script: PathBuf,
    /// The metric to make large. With neither this nor --minimize, it only proposes a search space
    #[arg(long, visible_alias = "maximise", value_name = "METRIC")]
    maximize: Option<String>,
    /// The metric to make small
    #[arg(long, visible_alias = "minimise", value_name = "METRIC", conflicts_with = "maximize")]
    minimize: Option<String>,
    /// The search space, which is proposed if the file is not there [default: SCRIPT's name with .sweep.toml]
    #[arg(long, value_name = "FILE")]
    space: Option<PathBuf>,
    /// grid, random or tpe [default: tpe]
    #[arg(long, value_parser = word::<SweepMethod>)]
    method: Option<SweepMethod>,
    /// [default: 20, or all of a grid]
    #[arg(long, value_name = "N")]
    trials: Option<u32>,
    /// How many run at once [default: 2]
    #[arg(long, value_name = "N")]
    parallel: Option<u32>,
    /// The most that all the trials' time may cost
    #[arg(long, value_name = "AMOUNT")]
    budget: Option<String>,
    /// Let weak trials run to their end
    #[arg(long)]
    no_early_stopping: bool,
    /// Do not try the script's own defaults first
    #[arg(long)]
    no_baseline: bool,
    #[arg(long, value_name = "N")]
    seed: Option<u32>,
    /// [default: made up]
    #[arg(long)]
    name: Option<String>,
    /// Print the sweep's name, and do not wait for it
    #[arg(long, short)]
    detach: bool,
    /// What to upload, less what .gitignore and .anserignore name
    #[arg(long, value_name = "DIR", default_value = ".")]
    folder: PathBuf,
    #[command(flatten)]
    job: jobs::Options,
    /// For the script, in every trial
    #[arg(last = true)]
    arguments: Vec<String>,
}

impl Start {
    /// It needs no server to propose a space.
    pub async fn run(self, client: impl FnOnce() -> Result<Client>, out: Output) -> Result<()> {
        let file = self.space.clone().unwrap_or_else(|| self.script.with_extension("sweep.toml"));
        let (text, mut space) = self.space_in(&file)?;
        let goal =
            self.maximize.map(|it| (it, SweepGoal::Maximize)).or(self.minimize.map(|it| (it, SweepGoal::Minimize)));
        let Some((metric, goal)) = goal else {
            let next = format!("Edit {}, then add --maximize METRIC or --minimize METRIC to start.", file.display());
            return out.show(&serde_json::json!({"file": file.to_string_lossy(), "space": space}), |_| {
                format!("{text}\n{next}")
            });
        };
        space.retain(|it| !self.arguments.iter().any(|fixed| fixed.split('=').next() == Some(&it.option)));
        ensure!(!space.is_empty(), "{} has no option to vary; add one, or take the # from one", file.display());

        let (client, folder) =
            (&client()?, self.folder.canonicalize().with_context(|| self.folder.display().to_string())?);
        let script = self.script.canonicalize().with_context(|| self.script.display().to_string())?;
        let script =
            script.strip_prefix(&folder).context("the script is not within the folder to upload; give --folder")?;
        let command = ["python3".into(), format!("./{}", script.display())].into_iter().chain(self.arguments).collect();
        let archive = Some(Packed::project(&folder)?.send(client).await?);
        let job = NewJob { command, archive, ..self.job.into_job(client).await? };
        let (early_stopping, baseline) = (Some(!self.no_early_stopping), Some(!self.no_baseline));
        let Self { name, method, trials, parallel, budget, seed, .. } = self;
        let new = NewSweep {
            name,
            job,
            space,
            metric,
            goal,
            method,
            trials,
            parallel,
            budget,
            early_stopping,
            baseline,
            seed,
        };
        let sweep = client.create_sweep(&new).await?;
        if self.detach {
            return out.show(&sweep, |sweep| sweep.name.clone());
        }
        eprintln!("anser: the sweep {0} goes on after Ctrl-C; `anser sweeps cancel {0}` stops it", sweep.name);
        follow(client, &sweep.name, out).await
    }

    fn space_in(&self, file: &Path) -> Result<(String, Vec<SweepParameter>)> {
        if !file.exists() {
            let options = anser_script::options(&read_text(&self.script, MAX_SCRIPT_BYTES)?);
            ensure!(
                !options.is_empty(),
                "{} has no argparse or click options of its own; write a search space in {}",
                self.script.display(),
                file.display()
            );
            std::fs::write(file, anser_script::propose(&options))
                .with_context(|| format!("cannot write {}", file.display()))?;
            eprintln!("anser: proposed a search space in {}", file.display());
        }
        let text = read_text(file, MAX_SPACE_BYTES)?;
        let space = space::parse(&text).with_context(|| file.display().to_string())?;
        Ok((text, space))
    }
}

async fn follow(client: &Client, name: &str, out: Output) -> Result<()> {
    let mut told = HashSet::new();
    loop {
        let sweep = patiently(async || client.sweep(name).await).await?;
        if told.len() < sweep.ended_trials as usize {
            for trial in patiently(async || client.trials(name).await).await? {
                if !matches!(trial.state, TrialState::Queued | TrialState::Running) && told.insert(trial.number) {
                    eprintln!("{}", printable(&row(&trial).join("  ")));
                }
            }
        }
        if sweep.state.has_ended() {
            out.show(&sweep, describe)?;
            let reason = sweep.reason.unwrap_or_else(|| output::word(sweep.state));
            ensure!(sweep.state == SweepState::Succeeded, "the sweep {name} has not succeeded: {reason}");
            eprintln!("anser: `anser deploy sweep://{name}` serves the best trial's model");
            return Ok(());
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

fn values(trial: &Trial) -> String {
    let values: Vec<_> = trial.values.iter().map(|(option, value)| format!("{option}={value}")).collect();
    if values.is_empty() { "the defaults".into() } else { values.join(" ") }
}

fn row(it: &Trial) -> [String; 6] {
    let score = it.score.map(|score| score.to_string()).unwrap_or_default();
    [it.job.clone(), output::word(it.state), score, it.cost.clone(), values(it), it.reason.clone().unwrap_or_default()]
}

fn best(sweep: &Sweep) -> String {
    sweep.best.iter().flat_map(|best| best.score).map(|score| format!("{} {score}", sweep.metric)).collect()
}

fn describe(it: &Sweep) -> String {
    let budget = it.budget.iter().map(|budget| format!(" of {budget}")).collect::<String>();
    let fields = [
        ("Name", Some(it.name.clone())),
        ("State", Some(output::word(it.state))),
        ("Reason", it.reason.clone()),
        ("Command", Some(it.command.join(" "))),
        ("Search", Some(format!("{} {} by {}", output::word(it.goal), it.metric, output::word(it.method)))),
        ("Trials", Some(format!("{} of {} have ended", it.ended_trials, it.trials))),
        ("Spent", Some(format!("{}{budget} {}", it.spent, it.currency))),
        ("Best", it.best.as_ref().map(|trial| format!("{}, with {}\n{}", trial.job, best(it), values(trial)))),
    ];
    output::fields(fields.into_iter().filter_map(|(name, value)| Some((name, value?))))
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the sweeps, newest first
    List(Newest),
    /// Show a sweep, and its best trial
    Show {
        name: String,
        /// Wait until it has ended
        #[arg(long, short)]
        follow: bool,
    },
    /// List a sweep's trials
    Trials { name: String },
    /// Stop a sweep and its trials
    Cancel { name: String },
    /// Delete a sweep that has ended, with its trials' jobs
    Delete { name: String },
}

impl Command {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        match self {
            Self::List(newest) => {
                let sweeps = newest.fetch(async |page| client.sweeps(page).await).await?;
                out.list(sweeps, ["NAME", "STATE", "TRIALS", "BEST", "SPENT", "CREATED"], |it| {
                    let (trials, created) =
                        (format!("{}/{}", it.ended_trials, it.trials), output::time(&it.created_at));
                    [it.name.clone(), output::word(it.state), trials, best(it), it.spent.clone(), created]
                })
            }
            Self::Show { name, follow: true } => follow(client, &name, out).await,
            Self::Show { name, .. } => out.show(&client.sweep(&name).await?, describe),
            Self::Trials { name } => {
                out.list(client.trials(&name).await?, ["JOB", "STATE", "SCORE", "COST", "OPTIONS", "REASON"], row)
            }
            Self::Cancel { name } => out.show(&client.cancel_sweep(&name).await?, |it| match it.state.has_ended() {
                true => format!("{name} has ended already."),
                false => format!("Cancelling {name}."),
            }),
            Self::Delete { name } => {
                client.delete_sweep(&name).await?;
                out.done(format!("Deleted {name}."))
            }
        }
    }
}
