use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::NewJob;

/// What a job has reported in its log.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct JobMetrics {
    pub metrics: Vec<JobMetric>,
    /// The options in its command, and those that it has logged.
    pub parameters: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct JobMetric {
    pub name: String,
    /// Null if that was not a finite number, or is beyond what the log has kept.
    pub last: Option<f64>,
    /// Up to 1000, evenly thinned out.
    pub points: Vec<JobMetricPoint>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
pub struct JobMetricPoint {
    pub step: u64,
    pub value: f64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TrainedModel {
    /// It is created if it is new.
    pub model: String,
    /// A folder or a file within the job's output. The default is all of it.
    pub path: Option<String>,
    pub program: Option<super::Program>,
}

/// What is behind a model's version. It stays when the job is deleted.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Lineage {
    pub job: String,
    pub job_id: String,
    pub sweep: Option<String>,
    pub command: Vec<String>,
    /// `sha256:HASH` of the uploaded folder's archive, or `recipe:NAME@VERSION`.
    pub code: Option<String>,
    pub image: Option<String>,
    pub environment: Option<String>,
    /// Each `volume:NAME`, and for a recipe its data's place and the `sha256:HASH` of its upload.
    pub data: Vec<String>,
    pub parameters: BTreeMap<String, String>,
    /// The last value of each.
    pub metrics: BTreeMap<String, f64>,
}

/// An option that a sweep varies. It has `low` and `high`, or `values`, or `switch`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SweepParameter {
    /// As the script takes it, such as `--lr`.
    pub option: String,
    pub low: Option<f64>,
    pub high: Option<f64>,
    /// Whether the range is searched on a log scale.
    #[serde(default)]
    pub log: bool,
    /// Whether it takes only whole numbers.
    #[serde(default)]
    pub integer: bool,
    pub values: Option<Vec<String>>,
    /// Whether it is a flag, which is given or left out.
    #[serde(default)]
    pub switch: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SweepGoal {
    Minimize,
    Maximize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SweepMethod {
    /// Every combination, with three points of each range.
    Grid,
    Random,
    /// Guided by the trials so far.
    Tpe,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSweep {
    /// The default is made up.
    pub name: Option<String>,
    /// Each trial is this job, with its options after the command. It has no name.
    pub job: NewJob,
    pub space: Vec<SweepParameter>,
    /// A trial's score is the last value of this.
    pub metric: String,
    pub goal: SweepGoal,
    /// The default is `tpe`.
    pub method: Option<SweepMethod>,
    /// The default is 20, or all of a grid.
    pub trials: Option<u32>,
    /// How many run at once. The default is 2.
    pub parallel: Option<u32>,
    /// The most that all the trials' time may cost.
    pub budget: Option<String>,
    /// Whether weak trials are stopped. The default is true.
    pub early_stopping: Option<bool>,
    /// Whether the first trial is the command as it is. The default is true.
    pub baseline: Option<bool>,
    pub seed: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SweepState {
    Running,
    Stopping,
    /// At least one trial has.
    Succeeded,
    Failed,
    Cancelled,
}

impl SweepState {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Running | Self::Stopping)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Sweep {
    pub name: String,
    pub state: SweepState,
    /// What it waits for, or why it has ended before its last trial, for people.
    pub reason: Option<String>,
    pub command: Vec<String>,
    pub space: Vec<SweepParameter>,
    pub metric: String,
    pub goal: SweepGoal,
    pub method: SweepMethod,
    /// The most that it will start.
    pub trials: u32,
    pub started_trials: u32,
    pub ended_trials: u32,
    pub parallel: u32,
    pub seed: u32,
    pub currency: String,
    pub budget: Option<String>,
    /// The sum of the trials' costs.
    pub spent: String,
    /// Among those that have succeeded.
    pub best: Option<Trial>,
    pub created_at: DateTime<Utc>,
    pub ended_at: Option<DateTime<Utc>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TrialState {
    Queued,
    Running,
    Succeeded,
    /// It was stopped early, for being weak.
    Pruned,
    Failed,
    Cancelled,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Trial {
    /// From 1.
    pub number: u32,
    pub job: String,
    pub state: TrialState,
    /// Why it has failed, for people.
    pub reason: Option<String>,
    /// By their options. Empty for the baseline.
    pub values: BTreeMap<String, String>,
    pub score: Option<f64>,
    /// Of its time, at the highest of the plan's tiers.
    pub cost: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Recipe {
    pub name: String,
    pub summary: String,
    /// Whether a table's column must be named as the one to predict.
    pub needs_target: bool,
    /// Whether it can run on several nodes.
    pub distributed: bool,
    pub options: Vec<RecipeOption>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RecipeOption {
    pub name: String,
    pub help: String,
    pub default: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Training {
    /// A path within the job's archive, a path on one of its volumes, or an `s3://` address.
    pub data: String,
    /// The column to predict.
    pub target: Option<String>,
    #[serde(default)]
    pub options: BTreeMap<String, String>,
    /// Whether the recipe's libraries are installed, unless the job names an environment. The default is true.
    pub install: Option<bool>,
    /// It has no command.
    #[serde(default)]
    pub job: NewJob,
}
