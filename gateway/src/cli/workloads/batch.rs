use std::path::{Path, PathBuf};

use anser_client::{
    Client,
    types::{Batch, BatchFormat, NewJob},
};
use anyhow::{Context, Result};

use super::{files, jobs, train::place_data};
use crate::cli::{output::Output, word};

#[derive(clap::Args)]
pub struct Args {
    endpoint: String,
    /// A file or a folder to upload, a path on a --volume, or s3://BUCKET/KEY
    #[arg(long, value_name = "FILE")]
    data: String,
    /// Save the results here [default: keep them as the job's output]
    #[arg(long, short, value_name = "FILE", conflicts_with = "detach")]
    output: Option<PathBuf>,
    /// jsonl or parquet, for the results [default: as --output is named, or else as the data]
    #[arg(long, value_parser = word::<BatchFormat>)]
    format: Option<BatchFormat>,
    /// A column to copy to the results
    #[arg(long, value_name = "COLUMN")]
    keep: Vec<String>,
    /// [default: the job's choice]
    #[arg(long, value_name = "N")]
    rows_per_request: Option<u32>,
    /// The image has pyarrow already, which Parquet and S3 need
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
        // Before a long upload, and a longer run.
        client.signature(&self.endpoint).await?;
        let scratch = self.output.as_deref().map(scratch_beside).transpose()?;
        let mut job = NewJob { name: self.name, ..self.job.into_job(client).await? };
        let batch = Batch {
            data: place_data(client, self.data, &mut job).await?,
            format: self.format.or_else(|| format_of(self.output.as_deref()?)),
            keep: self.keep,
            rows_per_request: self.rows_per_request,
            install: Some(!self.no_install),
            job,
        };
        let job = jobs::see_through(client.run_batch(&self.endpoint, &batch), client, self.detach, true, out).await?;
        let message = match self.output.zip(scratch) {
            _ if self.detach => return Ok(()),
            Some((file, scratch)) => {
                files::unpack(client.job_output(&job.name).await?, scratch.path()).await?;
                let mut names = ["results.jsonl", "results.parquet"].into_iter().map(|name| scratch.path().join(name));
                let results = names.find(|path| path.symlink_metadata().is_ok_and(|it| it.is_file()));
                std::fs::rename(results.context("the job has written no results")?, &file)?;
                format!("Saved in {}.", file.display())
            }
            None => format!("The results are kept: `anser jobs download {}`.", job.name),
        };
        out.show(&job, |_| message)
    }
}

fn scratch_beside(file: &Path) -> Result<tempfile::TempDir> {
    anyhow::ensure!(!file.is_dir(), "{} is a folder; name a file", file.display());
    let folder = std::path::absolute(file)?.with_file_name("");
    tempfile::tempdir_in(folder).with_context(|| format!("cannot write {}", file.display()))
}

fn format_of(file: &Path) -> Option<BatchFormat> {
    match &*file.extension()?.to_string_lossy().to_ascii_lowercase() {
        "parquet" | "pq" => Some(BatchFormat::Parquet),
        "jsonl" | "ndjson" | "json" => Some(BatchFormat::Jsonl),
        _ => None,
    }
}
