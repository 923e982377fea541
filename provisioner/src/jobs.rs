//! Submitting a job.

use std::collections::BTreeMap;

use anser_base::{Name, Result, TenantId, Transaction};
use anser_tenants::Member;
use serde::{Deserialize, Serialize};

use crate::{
    Calls, Isolation, Kind, MAX_NODES, Provisioner, Setup, Workload,
    entity::workload,
    metrics::Patterns,
    placement::Pool,
    spec::{self, Demand, Spec, require},
    workloads::{Draft, MAX_SECONDS, name_or_new},
};

const MAX_RETRIES: u32 = 100;
const MAX_PRIORITY: i32 = 100;
/// With many machines, the loss of one is to be expected.
const DEFAULT_RETRIES_OF_GROUP: u32 = 3;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NewJob {
    pub name: Option<Name>,
    pub command: Vec<String>,
    /// Its SHA-256.
    pub archive: Option<String>,
    pub setup: Setup,
    pub time_limit_seconds: Option<u64>,
    pub retries: Option<u32>,
    pub priority: i32,
    pub is_preemptible: bool,
    pub nodes: Option<u32>,
    pub checkpoint_bytes: Option<u64>,
    pub metric_patterns: BTreeMap<String, String>,
    pub recipe: Option<RecipeUse>,
    pub calls: Option<Calls>,
}

/// A job that has this finds the recipes' code in its working folder.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RecipeUse {
    pub name: String,
    /// Of Anser.
    pub version: String,
    pub data: String,
}

pub(crate) struct JobDraft {
    pub draft: Draft,
    checkpoint_bytes: Option<u64>,
}

impl Provisioner {
    pub async fn submit_job(&self, by: &Member, job: NewJob) -> Result<Workload> {
        let job = self.draft_job(job)?;
        let admit = async |transaction: &Transaction| {
            let row = self.admit_job(transaction, by.tenant(), job).await?;
            self.audit_admission(transaction, by, &row).await.map(|()| row)
        };
        let row = self.billing.if_funded(by.tenant(), admit).await?;
        if row.demand.has_checkpoint {
            self.meter_storage(by.tenant()).await;
        }
        self.queued(row)
    }

    /// As far as that needs no database.
    pub fn check_job(&self, job: NewJob) -> Result<()> {
        self.draft_job(job).map(drop)
    }

    pub(crate) fn draft_job(&self, job: NewJob) -> Result<JobDraft> {
        let NewJob { name, command, archive, setup, time_limit_seconds, priority, is_preemptible, nodes, .. } = job;
        let retries = job.retries.unwrap_or(if nodes > Some(1) { DEFAULT_RETRIES_OF_GROUP } else { 0 });
        require(retries <= MAX_RETRIES && (-MAX_PRIORITY..=MAX_PRIORITY).contains(&priority), || {
            format!("a job has up to {MAX_RETRIES} retries, and a priority from -{MAX_PRIORITY} to {MAX_PRIORITY}")
        })?;
        require(time_limit_seconds.is_none_or(|seconds| (1..=MAX_SECONDS).contains(&seconds)), || {
            "a time limit must be from a second to a year".into()
        })?;
        require(nodes.is_none_or(|count| (1..=MAX_NODES).contains(&count)), || {
            format!("a job can have from 1 to {MAX_NODES} nodes")
        })?;
        require(nodes.is_none() || setup.resources.isolation == Isolation::Container, || {
            "a distributed job runs only in containers".into()
        })?;
        require(job.calls.is_none() || nodes.is_none() && setup.resources.isolation == Isolation::Container, || {
            "a batch runs on one node, in a container".into()
        })?;
        Patterns::compile(&job.metric_patterns)?;
        let checkpoint_bytes = match (job.checkpoint_bytes, nodes) {
            (Some(0), _) | (None, None) => None,
            (bytes, _) => Some(spec::disk_size("the checkpoint folder", bytes)?),
        };

        let (has_checkpoint, driver) = (checkpoint_bytes.is_some(), self.drivers.of(setup.resources.isolation));
        let has_disks = has_checkpoint || !setup.mounts.is_empty() || setup.environment.is_some();
        let is_together = has_disks && !driver.shares_volumes();
        let demand = Demand {
            priority,
            is_preemptible,
            retries,
            time_limit_seconds,
            nodes,
            is_together,
            has_checkpoint,
            calls: job.calls,
            ..Demand::default()
        };
        let spec = Spec {
            archive_sha256: archive.map(|sha256| sha256.to_ascii_lowercase()),
            recipe: job.recipe,
            metric_patterns: job.metric_patterns,
            ..Spec::of_command(command, setup)
        };
        let draft = self.draft(Kind::Job, name_or_new(name, Kind::Job)?, spec, demand)?;
        self.check_group_possible(&draft.demand).map(|()| JobDraft { draft, checkpoint_bytes })
    }

    fn check_group_possible(&self, demand: &Demand) -> Result<()> {
        if demand.node_count() == 1 {
            return Ok(());
        }
        let (machines, nodes) = (self.drivers.containers.machines(), demand.group());
        let fits = |nodes| Pool::new(&machines, &[], []).could_fit_group(&demand.resources, nodes);
        require(fits(nodes), || match fits(crate::placement::Nodes { is_together: false, ..nodes }) {
            true => format!(
                "no one machine has {}, and here a checkpoint folder, a volume or an environment cannot be on several; \
                 do without them, or ask the operator for ReadWriteMany storage",
                demand.need()
            ),
            false => format!("all the machines together lack room for {}", demand.need()),
        })
    }

    pub(crate) async fn admit_job(
        &self,
        transaction: &Transaction,
        tenant: TenantId,
        JobDraft { mut draft, checkpoint_bytes }: JobDraft,
    ) -> Result<workload::Model> {
        if let Some(sha256) = &draft.spec.archive_sha256 {
            draft.demand.archive = Some(self.claim_archive(transaction, tenant, sha256).await?);
        }
        let row = self.enqueue(transaction, tenant, draft).await?;
        if let Some(bytes) = checkpoint_bytes {
            self.attach_volume(transaction, &row, bytes).await?;
        }
        Ok(row)
    }
}
