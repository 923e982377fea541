//! Metrics, sweeps and recipes.

use reqwest::Method;

use crate::{
    Client,
    transport::{Result, parse},
    types::*,
};

impl Client {
    pub async fn job_metrics(&self, job: &str) -> Result<JobMetrics> {
        self.get(&["jobs", job, "metrics"]).await
    }

    /// Makes what a job has written a model's next version.
    pub async fn keep_job_model(&self, job: &str, model: &TrainedModel) -> Result<ModelVersion> {
        self.write(Method::POST, &["jobs", job, "model"], model).await
    }

    pub async fn create_sweep(&self, sweep: &NewSweep) -> Result<Sweep> {
        self.write(Method::POST, &["sweeps"], sweep).await
    }

    /// Newest first.
    pub async fn sweeps(&self, page: &PageQuery) -> Result<List<Sweep>> {
        self.page(&["sweeps"], page).await
    }

    pub async fn sweep(&self, name: &str) -> Result<Sweep> {
        self.get(&["sweeps", name]).await
    }

    pub async fn trials(&self, sweep: &str) -> Result<Vec<Trial>> {
        self.all(&["sweeps", sweep, "trials"]).await
    }

    pub async fn cancel_sweep(&self, name: &str) -> Result<Sweep> {
        parse(self.manage(Method::POST, &["sweeps", name, "cancel"])?).await
    }

    pub async fn delete_sweep(&self, name: &str) -> Result<()> {
        self.delete(&["sweeps", name]).await
    }

    pub async fn recipes(&self) -> Result<Vec<Recipe>> {
        self.get::<List<_>>(&["recipes"]).await.map(|list| list.items)
    }

    pub async fn train(&self, recipe: &str, training: &Training) -> Result<Workload> {
        self.write(Method::POST, &["recipes", recipe, "jobs"], training).await
    }
}
