//! Batch inference: a job that reads a file's rows, has the gateway run them on an endpoint, and writes the results.

use anser_base::{Code, Result};
use anser_provisioner::{NewJob, Provisioner, Workload};
use anser_tenants::Member;

use crate::Family;

/// Where the job waits for the gateway.
pub const PORT: u16 = 7601;
const MAX_ROWS_PER_REQUEST: u32 = 1 << 16;
const JSON_LINES: [&str; 3] = [".jsonl", ".ndjson", ".json"];

pub struct Batch {
    /// A path in the job, or an `s3://` address.
    pub data: String,
    /// Absent for results in the form of the data.
    pub writes_parquet: Option<bool>,
    pub keep: Vec<String>,
    pub rows_per_request: Option<u32>,
    pub installs: bool,
    /// With what it calls, and without a command.
    pub job: NewJob,
}

pub async fn submit(provisioner: &Provisioner, by: &Member, batch: Batch) -> Result<Workload> {
    let Batch { data, writes_parquet, keep, rows_per_request, installs, mut job } = batch;
    if !job.command.is_empty() {
        return Err(Code::InvalidRequest.because("a batch has a command of its own"));
    }
    if rows_per_request.is_some_and(|rows| !(1..=MAX_ROWS_PER_REQUEST).contains(&rows)) {
        return Err(Code::InvalidRequest.because(format!("rows_per_request must be from 1 to {MAX_ROWS_PER_REQUEST}")));
    }
    job.command = ["python3", "-m", "anser_recipes.batch", &format!("--data={data}")].map(Into::into).to_vec();
    job.command.extend(writes_parquet.map(|it| format!("--format={}", if it { "parquet" } else { "jsonl" })));
    job.command.extend(keep.iter().map(|column| format!("--keep={column}")));
    job.command.extend(rows_per_request.map(|rows| format!("--rows-per-request={rows}")));

    let name = data.to_ascii_lowercase();
    let is_json = JSON_LINES.iter().any(|end| name.trim_end_matches(".gz").ends_with(end));
    let needs_library = !is_json || name.starts_with("s3://") || writes_parquet == Some(true);
    crate::submit(provisioner, by, job, ("batch", data), (installs && needs_library).then_some(Family::Batch)).await
}
