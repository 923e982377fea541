//! Making what runs match what is wanted.
//!
//! A pass reads the rows and the driver, decides, commits the new states together with the seconds
//! that they bill, and only then starts whatever takes time. All that it holds in memory can be lost.

mod chores;
mod disks;
pub(crate) mod life;
mod tasks;

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use anser_base::{Result, RunId, SourceId, Time, Transaction, Unscoped, WorkloadId};
use anser_billing::Stint;
use sea_orm::{ColumnTrait, QueryFilter, QueryOrder, sea_query::Expr};

use self::{
    disks::{Disks, Obstacle},
    life::{Ending, Facts},
    tasks::{Task, Tasks},
};
use crate::{
    Cause, Isolation, Machine, Phase, Provisioner, Readiness, Standing, State,
    entity::status::{self, Column, Model as Row},
    group,
    placement::{self, Holder, Placement, Tenure, Wait, Waiter},
    volumes,
};

pub(crate) const UNKNOWN: &str = "its machine does not answer";
const TICK: Duration = Duration::from_secs(1);
/// While its wait is in these minutes of each round, smaller workloads may not pass one that does not fit.
/// Its place may never come free, so it must not keep a machine idle for good.
const OVERDUE_MINUTES: std::ops::Range<i64> = 10..40;
const ROUND_MINUTES: i64 = 120;
const ROWS_PER_STATEMENT: usize = 10_000;

pub(crate) struct Reconciler {
    provisioner: Arc<Provisioner>,
    tasks: HashMap<RunId, Tasks>,
    /// The scheduler's last choice of those to make way.
    preempted: HashSet<WorkloadId>,
    orphans: HashMap<RunId, Task<()>>,
    discarding: Task<()>,
}

/// What the drivers report.
struct Seen {
    machines: Vec<Machine>,
    /// Where each is in that list.
    by_name: HashMap<String, usize>,
    runs: HashMap<RunId, (Isolation, Phase)>,
}

impl Seen {
    fn machine(&self, name: &str) -> Option<&Machine> {
        self.by_name.get(name).map(|&index| &self.machines[index])
    }

    fn standing_under(&self, row: &Row) -> Standing {
        self.machine(&row.progress.placement.machine).map_or(Standing::Closed, |machine| machine.standing)
    }

    /// For each node.
    fn phases(&self, row: &Row) -> Vec<Option<&Phase>> {
        let phase = |(run, placement): (RunId, &Placement)| match self.machine(&placement.machine) {
            Some(Machine { standing: Standing::Silent, .. }) => Some(&Phase::Unknown),
            _ => self.runs.get(&run).map(|(_, phase)| phase),
        };
        row.progress.nodes().map(phase).collect()
    }

    fn phase(&self, row: &Row) -> Option<Phase> {
        group::phase(&self.phases(row))
    }
}

impl Provisioner {
    /// Machines come first, so that the runs of one that has just been heard from are there.
    fn observe(&self) -> Option<Seen> {
        let (machines, mut runs) = (self.drivers.machines(), HashMap::new());
        for isolation in [Isolation::Container, Isolation::Vm] {
            runs.extend(
                self.drivers.of(isolation).observe()?.into_iter().map(|(run, phase)| (run, (isolation, phase))),
            );
        }
        let by_name = machines.iter().enumerate().map(|(index, machine)| (machine.name.clone(), index)).collect();
        Some(Seen { machines, by_name, runs })
    }

    /// Never returns. Dropping it leaves the workloads running.
    pub async fn reconcile(self: Arc<Self>) {
        let mut reconciler = Reconciler::new(Arc::clone(&self));
        loop {
            let began = tokio::time::Instant::now();
            // A failure has been logged where it arose.
            let _ = reconciler.pass().await;
            let took = began.elapsed();
            tokio::select! {
                () = self.wanted.notified() => {}
                () = self.drivers.containers.changed() => {}
                () = self.drivers.vms.changed() => {}
                () = tokio::time::sleep(TICK) => {}
            }
            // However long the queue, passes take at most half of a thread.
            tokio::time::sleep_until(began + 2 * took).await;
        }
    }

    pub(crate) async fn active_rows(&self) -> Result<Vec<Row>> {
        Ok(status::Entity::everywhere()
            .filter(Column::State.is_in(State::ACTIVE))
            .order_by_asc(Column::Id)
            .all(self.database.read())
            .await?)
    }

    pub(crate) async fn restore_holders(&self) -> Result<()> {
        let rows = self.active_rows().await?;
        self.holders.lock().runs = holders_in(&rows);
        Ok(())
    }
}

/// A group counts as running once any node is, and a crash may have come before the others were told to begin.
fn is_launching(row: &Row, phases: &[Option<&Phase>]) -> bool {
    let has_laggard = phases.len() > 1 && phases.iter().any(|phase| matches!(phase, Some(Phase::Waiting(_))));
    row.state == State::Starting || row.state == State::Running && has_laggard
}

fn holders_in(rows: &[Row]) -> Vec<Holder> {
    let holder = |row: &Row, placement: &Placement| Holder {
        tenant: row.tenant_id,
        resources: row.demand.resources.clone(),
        placement: placement.clone(),
        tenure: match row.state {
            State::Stopping => Tenure::Leaving,
            _ if row.demand.is_preemptible => Tenure::Preemptible(Reverse(row.id)),
            _ => Tenure::Firm,
        },
    };
    rows.iter().flat_map(|row| row.progress.nodes().map(move |(_, placement)| holder(row, placement))).collect()
}

fn waiter(row: &Row, only: Option<String>, now: Time) -> Waiter {
    let minute = (now - row.progress.queued_at).num_minutes() % ROUND_MINUTES;
    Waiter {
        id: row.id,
        tenant: row.tenant_id,
        resources: row.demand.resources.clone(),
        nodes: row.demand.group(),
        priority: row.demand.priority,
        is_preemptible: row.demand.is_preemptible,
        is_overdue: OVERDUE_MINUTES.contains(&minute),
        only,
    }
}

impl Reconciler {
    pub fn new(provisioner: Arc<Provisioner>) -> Self {
        let (tasks, preempted, orphans, discarding) = Default::default();
        Self { provisioner, tasks, preempted, orphans, discarding }
    }

    pub async fn pass(&mut self) -> Result<()> {
        let stored = self.provisioner.active_rows().await?;
        // Before the driver is asked, so that it has seen whatever these have done.
        self.tasks.values_mut().for_each(Tasks::collect);
        let Some(seen) = self.provisioner.observe() else { return Ok(()) };
        // After the driver is asked, so that no run of a later leader is taken for an orphan.
        self.provisioner.database.check_lead(self.provisioner.database.read()).await?;
        let (now, mut rows, mut stints) = (self.provisioner.clock.now(), stored.clone(), Vec::new());
        for row in &mut rows {
            if let Some(run) = row.progress.run {
                stints.extend(self.advance(row, run, &seen, now));
            }
        }
        let mut waits = self.schedule(&mut rows, &seen, now).await?;
        let notices: Vec<_> = rows.iter_mut().zip(&stored).map(|(row, old)| notice(row, old)).collect();
        self.commit(&stored, &rows, &stints).await?;

        for ((row, old), notice) in rows.iter().zip(&stored).zip(notices) {
            let wait = match (row.state, seen.phase(row)) {
                (State::Starting | State::Running, Some(Phase::Unknown)) => Some(UNKNOWN.into()),
                (State::Starting, Some(Phase::Waiting(wait))) => Some(wait),
                (State::Starting, _) => Some("starting".into()),
                _ => None,
            };
            waits.extend(wait.map(|wait| (row.id, wait)));
            self.announce(row, old, notice);
        }
        *self.provisioner.waits.lock() = waits;
        self.provisioner.note_callers(&rows);
        self.act(&rows, &seen);
        Ok(())
    }

    fn advance(&mut self, row: &mut Row, run: RunId, seen: &Seen, now: Time) -> Option<Stint> {
        let tasks = self.tasks.entry(run).or_default();
        if let Some(Ok(output_bytes)) = tasks.finish.outcome() {
            row.output_bytes = output_bytes.cast_signed();
            row.kept_bytes = (output_bytes + self.provisioner.log_length(row.tenant_id, row.id)).cast_signed();
            row.conclude(now);
            return None;
        }
        let phases = seen.phases(row);
        let verdict = match (tasks.launch.outcome(), self.provisioner.billing.check_funds(row.tenant_id)) {
            (Some(Err(error)), _) if is_launching(row, &phases) => Some((Cause::CannotStart, error.message.clone())),
            (_, Err(error)) => Some((Cause::NoCredit, error.message)),
            _ if self.preempted.contains(&row.id) => Some((Cause::Preempted, String::new())),
            _ if seen.standing_under(row) == Standing::Draining => {
                Some((Cause::Preempted, "its host is being drained".into()))
            }
            _ if tasks.idleness.outcome().is_some() => Some((Cause::Idle, String::new())),
            _ => group::stall(&phases, &row.progress, now),
        };
        let heard_at =
            seen.machine(&row.progress.placement.machine).and_then(|machine| machine.heard_at).unwrap_or(now);
        let was_launched = matches!(tasks.launch.outcome(), Some(Ok(())));
        let seconds =
            row.advance(Facts { now, heard_at, phase: group::phase(&phases).as_ref(), was_launched, verdict });
        let holding = row.demand.holding();
        (!seconds.is_empty()).then_some(Stint { tenant: row.tenant_id, source: SourceId(row.id.0), holding, seconds })
    }

    /// Places the queued rows that fit, ends those that never will run, and returns what the rest wait for.
    async fn schedule(&mut self, rows: &mut [Row], seen: &Seen, now: Time) -> Result<HashMap<WorkloadId, String>> {
        let (provisioner, mut waits) = (&self.provisioner, HashMap::new());
        let (mut environments, mut waiters) = (HashMap::new(), Vec::new());
        let mut disks = Disks::load(provisioner.database.read(), rows).await?;
        for row in rows.iter_mut().filter(|row| row.state == State::Queued) {
            if let Some(id) = row.demand.environment.filter(|id| !environments.contains_key(id)) {
                environments.insert(id, provisioner.readiness(id).await?);
            }
            let readiness = row.demand.environment.and_then(|id| environments.get(&id));
            let ending = match (row.stop, provisioner.billing.check_funds(row.tenant_id), readiness) {
                (Some(stop), ..) => Ending::new(stop.at, stop.cause, ""),
                (_, Err(error), _) => Ending::new(now, Cause::NoCredit, error.message),
                (.., Some(Readiness::Failed(reason))) => Ending::new(now, Cause::CannotStart, reason),
                (.., Some(Readiness::Building)) => {
                    waits.insert(row.id, "waiting for its environment to be built".into());
                    continue;
                }
                _ => match disks.claim(row, seen) {
                    Err(Obstacle::ForGood(reason)) => Ending::new(now, Cause::CannotStart, reason),
                    Err(Obstacle::ForNow(wait)) => {
                        waits.insert(row.id, wait);
                        continue;
                    }
                    Ok(only) => {
                        waiters.push(waiter(row, only, now));
                        continue;
                    }
                },
            };
            row.progress.ending = Some(ending);
            row.conclude(now);
        }

        let mut holders = provisioner.holders.lock();
        holders.runs = holders_in(rows);
        let quota = |tenant| provisioner.tenants.limits_of(tenant).map_or([0; 3], placement::quota_of);
        let decisions = placement::schedule(
            &seen.machines,
            &provisioner.settings.trusted_gpu_types,
            &holders.all(None),
            &waiters,
            quota,
        );
        let (mut starts, waiting) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, _>::from_iter(decisions.wait));
        decisions.start.into_iter().for_each(|(id, placement)| starts.entry(id).or_default().push(placement));
        for row in rows.iter_mut() {
            if let Some(placements) = starts.remove(&row.id) {
                row.place(placements, now, provisioner.log_length(row.tenant_id, row.id));
            }
            waits.extend(waiting.get(&row.id).map(|wait| match wait {
                Wait::Quota(resource) => (row.id, format!("waiting for room under the tenant's quota of {resource}")),
                Wait::Room => (row.id, format!("waiting for {} to be free", row.demand.need())),
                Wait::Handover => (row.id, format!("waiting for {}, as another workload stops", row.demand.need())),
            }));
        }
        holders.runs = holders_in(rows);
        self.preempted = decisions.preempt.into_iter().collect();
        if !self.preempted.is_empty() {
            provisioner.wanted.notify_one();
        }
        Ok(waits)
    }

    async fn commit(&self, stored: &[Row], rows: &[Row], stints: &[Stint]) -> Result<()> {
        let changed: Vec<_> = rows.iter().zip(stored).filter(|(row, old)| row != old).collect();
        let save = async |transaction: &Transaction| {
            // Most have only been billed, and all of those up to the same second.
            let mut billed = HashMap::<i64, Vec<_>>::new();
            for &(row, old) in &changed {
                if (row.state, &row.progress) == (old.state, &old.progress) {
                    billed.entry(row.billed_until).or_default().push(row.id);
                    continue;
                }
                let update = status::Entity::update_everywhere().filter(Column::Id.eq(row.id));
                let update = update
                    .col_expr(Column::State, Expr::val(row.state))
                    .col_expr(Column::Progress, Expr::val(row.progress.clone()));
                let update = update
                    .col_expr(Column::BilledUntil, Expr::val(row.billed_until))
                    .col_expr(Column::OutputBytes, Expr::val(row.output_bytes))
                    .col_expr(Column::KeptBytes, Expr::val(row.kept_bytes));
                update.exec(transaction).await?;
                if row.demand.has_checkpoint && !row.state.is_active() {
                    volumes::discard_those_of(transaction, row.id).await?;
                }
            }
            for (until, ids) in billed {
                for ids in ids.chunks(ROWS_PER_STATEMENT) {
                    let update = status::Entity::update_everywhere().filter(Column::Id.is_in(ids.iter().copied()));
                    update.col_expr(Column::BilledUntil, Expr::val(until)).exec(transaction).await?;
                }
            }
            Ok(())
        };
        if changed.is_empty() { Ok(()) } else { self.provisioner.billing.bill_stints(stints, save).await }
    }

    /// Tells the tenant of a change that has been committed.
    fn announce(&self, row: &Row, old: &Row, notice: Option<String>) {
        let (provisioner, &Row { id, tenant_id: tenant, .. }) = (Arc::clone(&self.provisioner), row);
        if let Some(notice) = notice {
            let _ = provisioner.append_to_log(tenant, id, notice.as_bytes());
        }
        if !row.state.is_active() {
            provisioner.followers.lock().remove(&id);
            provisioner.active_at.lock().remove(&id);
            // Others may have been waiting for this build.
            provisioner.wanted.notify_one();
        }
        match &row.progress.ending {
            Some(Ending { cause: Cause::NoCredit, detail, .. })
                if old.progress.ending.is_none() && row.state == State::Stopping =>
            {
                let (name, reason) = (row.name.clone(), detail.clone());
                tokio::spawn(async move { provisioner.billing.tell_of_stop(tenant, name, reason).await });
            }
            _ if row.kept_bytes != old.kept_bytes || row.demand.has_checkpoint && !row.state.is_active() => {
                drop(tokio::spawn(async move { provisioner.meter_storage(tenant).await }))
            }
            _ => {}
        }
    }

    fn act(&mut self, rows: &[Row], seen: &Seen) {
        let provisioner = &self.provisioner;
        let runs: HashMap<_, _> = rows.iter().filter_map(|row| Some((row.progress.run?, row))).collect();
        self.tasks.retain(|run, _| runs.contains_key(run));
        for (&run, row) in &runs {
            let tasks = self.tasks.entry(run).or_default();
            match seen.standing_under(row) {
                Standing::Silent => tasks.hold(),
                _ => tasks.keep_up(provisioner, row, run, &seen.phases(row)),
            }
        }

        self.orphans.values_mut().chain([&mut self.discarding]).for_each(Task::collect);
        self.orphans.retain(|_, task| task.outcome().is_none());
        let mut wanted = provisioner.errands.lock().clone();
        let is_silent = |run: &RunId| matches!(seen.runs.get(run), Some((_, Phase::Unknown)));
        *provisioner.processes.silent.lock() = wanted.iter().copied().filter(is_silent).collect();
        wanted.extend(rows.iter().flat_map(|row| row.progress.nodes()).map(|(run, _)| run));
        for (&run, &(isolation, _)) in seen.runs.iter().filter(|(run, _)| !wanted.contains(run)) {
            self.orphans
                .entry(run)
                .or_default()
                .ensure(provisioner, move |it| async move { it.drivers.of(isolation).remove(run).await });
        }
        if self.discarding.outcome().is_some() {
            self.discarding = Task::default();
        }
        self.discarding.ensure_quietly(provisioner, |it| async move { it.remove_discarded_volumes().await });
    }
}

/// A line for the log of one that is being stopped, or will run again.
fn notice(row: &mut Row, old: &Row) -> Option<String> {
    let notice = match (old.state, row.state, &row.progress.ending, &old.progress.ending) {
        (State::Running, State::Stopping, Some(ending), _) if ending.exit_code.is_none() => {
            format!("anser: stopping, as {}\n", ending.reason())
        }
        (State::Stopping, State::Queued | State::Starting, _, Some(ending)) => {
            format!("anser: {}, and will run again\n", ending.reason())
        }
        _ => return None,
    };
    row.progress.other_log_bytes += notice.len() as u64;
    Some(notice)
}
