//! The slow steps of a run. Each can be repeated, and cut short at any point.

use std::{io, sync::Arc, time::Duration};

use anser_base::{Code, Error, Result, RunId, Scoped, WorkloadId};
use anser_keeper::{Activity, CHECKPOINT, HOME, OUTPUT, Request};
use bytes::Bytes;
use futures_util::{
    StreamExt, TryStreamExt,
    future::{OptionFuture, join_all, try_join_all},
    stream,
};
use sea_orm::{ColumnTrait, QueryFilter};

use crate::{
    Group, Isolation, Kind, Pace, PoolExtras, Provisioner, Run,
    entity::{status::Model as Row, volume, workload},
    environments, keeper_error, node_id,
    spec::Spec,
    volumes, workloads,
};

/// A keeper may be its tenant's to stall.
const PATIENCE: Duration = Duration::from_secs(30);
const SLOWEST_OUTPUT_BYTES_PER_SECOND: u32 = 1 << 20;
const EMPTY_ARCHIVE_BYTES: u64 = 1024;
const OUTPUT_TRIES: u32 = 3;
/// Of a core, in thousandths.
const BUSY_CPU_MILLIS: u64 = 50;

async fn within<T>(time: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(time, work)
        .await
        .map_err(|_| Code::Unavailable.because("the workload did not answer in time"))?
}

impl Provisioner {
    async fn spec_of(&self, row: &Row) -> Result<Spec> {
        let whole = workload::Entity::of(row.tenant_id)
            .filter(workload::Column::Id.eq(row.id))
            .one(self.database.read())
            .await?;
        Ok(whole.ok_or_else(|| Error::not_found("workload", row.id))?.spec)
    }

    pub(super) async fn launch(self: &Arc<Self>, row: &Row, id: RunId) -> Result<()> {
        let driver = self.drivers.of(row.isolation());
        let spec = self.spec_of(row).await?;
        let code = Bytes::from_static(if spec.recipe.is_some() { self.settings.recipe_code } else { &[] });
        driver.start(&self.resolve(row, id, spec).await?).await?;
        if row.kind == Kind::Vm {
            return Ok(());
        }
        let begin = async |node: RunId| {
            let (mut keeper, code) = (driver.open(node, Request::Begin).await?, stream::iter([Ok(code.clone())]));
            match (keeper.answer().await.map_err(keeper_error)?, row.demand.archive) {
                (false, _) => Ok(()),
                (true, Some(archive)) => keeper.send_stream(code.chain(self.read_archive(archive).await?)).await,
                (true, None) => keeper.send_stream(code).await,
            }
            .map_err(keeper_error)
        };
        try_join_all((0..row.demand.node_count()).map(|rank| begin(node_id(id, rank)))).await.map(drop)
    }

    async fn resolve(self: &Arc<Self>, row: &Row, id: RunId, spec: Spec) -> Result<Run> {
        let (Spec { mut command, mut setup, vm, .. }, tenant, reader) = (spec, row.tenant_id, self.database.read());
        let (mut disks, machine) = (Vec::new(), &row.progress.placement.machine);
        for (mount, &volume) in setup.mounts.iter().zip(&row.demand.volumes) {
            let found = volume::Entity::of(tenant).filter(volume::Column::Id.eq(volume)).one(reader).await?;
            let found = found.ok_or_else(|| Error::not_found("volume", &mount.volume))?;
            self.house(&found, machine).await?;
            disks.push(found.at(&mount.path, mount.is_read_only));
        }
        let mut boot = None;
        if let Some(own) = volumes::own(reader, tenant, row.id).await? {
            self.house(&own, machine).await?;
            match vm {
                Some(vm) => boot = Some(self.boot(row, vm, own.at("/", false))?),
                None if row.kind == Kind::Job => disks.push(own.at(CHECKPOINT, false)),
                None => disks.push(own.at(if row.kind == Kind::Build { environments::FOLDER } else { HOME }, false)),
            }
        }

        let environment =
            match OptionFuture::from(row.demand.environment.map(|id| self.prepare_environment(tenant, id, machine)))
                .await
            {
                // It was shared, and is no longer. The home folder must stay within reach.
                Some(Err(error)) if error.code == Code::NotFound && row.kind == Kind::Workspace => {
                    let notice = "echo 'anser: its environment is gone, so it has the default'; exec \"$@\"";
                    command.splice(..0, ["sh", "-c", notice, "anser"].map(Into::into));
                    None
                }
                outcome => outcome.transpose()?,
            };
        let (extras, pool) = (&self.settings.pool_extras, row.demand.resources.gpu_type.as_ref());
        let group = row.demand.nodes.map(|_| Group {
            placements: row.progress.nodes().map(|(_, placement)| placement.clone()).collect(),
            is_together: row.demand.is_together,
            devices: PoolExtras::of(&extras.devices, pool),
        });
        for (name, value) in group.iter().flat_map(|_| PoolExtras::of(&extras.variables, pool)) {
            setup.variables.entry(name).or_insert(value);
        }
        setup.resources = row.demand.resources.clone();
        let mut run = self.run_of((id, tenant, row.kind), command, setup, environment).await?;
        let ours = [
            ("ANSER_OUTPUT", OUTPUT.into()),
            ("ANSER_JOB", row.name.to_string()),
            ("ANSER_ATTEMPT", row.progress.attempts.to_string()),
        ];
        run.variables.extend(ours.map(|(name, value)| (name.into(), value)));
        run.variables.extend(row.demand.has_checkpoint.then(|| ("ANSER_CHECKPOINT".into(), CHECKPOINT.into())));
        disks.append(&mut run.disks);
        Ok(Run { placement: row.progress.placement.clone(), disks, group, boot, ..run })
    }

    pub(super) async fn terminate(&self, isolation: Isolation, nodes: &[RunId]) -> Result<()> {
        let request = Request::Terminate { grace_seconds: self.settings.stop_grace.as_secs() };
        let each = nodes.iter().map(|&node| within(PATIENCE, self.ask(isolation, node, request.clone())));
        join_all(each).await.into_iter().try_for_each(|outcome| outcome.map(drop))
    }

    /// Takes the rest of the log and the output, and removes the run. Returns the output's size.
    ///
    /// `ended` has the ranks of the nodes whose commands have run to an end.
    pub(super) async fn finish(&self, row: &Row, run: RunId, ended: &[u32]) -> Result<u64> {
        let (has_ended, nodes) = (ended.contains(&0), row.demand.node_count());
        // The last leader may have got halfway.
        let (tenant, output) = (row.tenant_id, self.blobs.fetch(&workloads::output_path(row.tenant_id, row.id)).await?);
        if nodes > 1 {
            let _ = within(PATIENCE, self.finish_node_logs(row, run, ended)).await;
        } else if has_ended {
            let _ = within(PATIENCE, self.copy_log(row, run)).await;
        }
        if has_ended && row.kind == Kind::Job && !row.will_run_again() && !output.exists() {
            let mut outcome = self.keep_output(row, run).await;
            for _ in 1..OUTPUT_TRIES {
                if outcome.as_ref().is_err_and(|error| error.code == Code::Unavailable) {
                    tokio::time::sleep(Duration::from_secs(1)).await;
                    outcome = self.keep_output(row, run).await;
                }
            }
            if let Err(error) = outcome {
                self.append_to_log(
                    tenant,
                    row.id,
                    format!("anser: the output could not be kept: {error}\n").as_bytes(),
                )?;
            }
        }
        self.blobs.publish(&workloads::prefix(tenant, row.id)).await?;
        let driver = self.drivers.of(row.isolation());
        try_join_all((0..nodes).map(|rank| driver.remove(node_id(run, rank)))).await?;
        if !has_ended {
            driver.remove_half_started(tenant, run).await?;
        }
        if row.kind == Kind::Vm && !row.progress.has_ever_run {
            self.forget_unmade_disk(row).await?;
        }
        Ok(output.metadata().ok().filter(|_| row.kind == Kind::Job).map_or(0, |file| file.len()))
    }

    async fn keep_output(&self, row: &Row, run: RunId) -> Result<()> {
        let scratch_bytes = self.spec_of(row).await?.setup.scratch_bytes.unwrap_or_default();
        let (mut keeper, mut pace) = (
            self.drivers.of(row.isolation()).open(run, Request::GetOutput).await?,
            Pace::new(SLOWEST_OUTPUT_BYTES_PER_SECOND),
        );
        pace.wait_for(keeper.answer::<()>()).await?.map_err(keeper_error)?;
        let chunks = stream::try_unfold((keeper.into_stream().boxed(), pace), async |(mut chunks, mut pace)| {
            let chunk = pace.wait_for(chunks.try_next()).await.map_err(io::Error::other)??;
            Ok(chunk.inspect(|chunk| pace.count(chunk.len())).map(|chunk| (chunk, (chunks, pace))))
        });
        match self.receive(chunks, scratch_bytes).await? {
            empty if empty.size_bytes <= EMPTY_ARCHIVE_BYTES => Ok(()),
            output => output.keep_as(self.output_file(row.tenant_id, row.id)).await,
        }
    }

    /// Returns once a workspace has been idle for `timeout`, counted from now at the earliest.
    pub(super) async fn await_idleness(&self, id: WorkloadId, isolation: Isolation, run: RunId, timeout: Duration) {
        self.active_at.lock().insert(id, self.clock.now());
        let (pause, mut before) =
            ((timeout / 4).clamp(Duration::from_secs(1), Duration::from_mins(1)), Activity::default());
        while self.active_at.lock().get(&id).is_some_and(|&time| self.clock.now() < time + timeout) {
            tokio::time::sleep(pause).await;
            let ask = async {
                self.drivers
                    .of(isolation)
                    .open(run, Request::Activity)
                    .await?
                    .answer::<Activity>()
                    .await
                    .map_err(keeper_error)
            };
            let Ok(now) = within(PATIENCE, ask).await else { continue };
            let is_computing = now.cpu_millis.saturating_sub(before.cpu_millis) > BUSY_CPU_MILLIS * pause.as_secs();
            if is_computing || now.has_busy_kernel || now.last_heard != before.last_heard {
                self.touch(id);
            }
            before = now;
        }
    }
}
