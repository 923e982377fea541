//! Workloads to work in. VMs are started again and reached in the same way.

use std::time::Duration;

use anser_base::{Code, Error, Name, Result, RunId, Scoped, TenantId, Transaction, WorkloadId};
use anser_keeper::{JUPYTER_PORT, Request};
use anser_tenants::Member;
use sea_orm::{ColumnTrait, QueryFilter, sea_query::Expr};
use tokio::time::Instant;

use crate::{
    Channel, Isolation, Kind, Provisioner, Setup, State, Workload,
    entity::{
        status,
        workload::{self, Column},
    },
    keeper_error,
    reconciler::life::{Progress, Stop},
    spec::{self, Demand, Spec},
    volumes,
    workloads::{self, MAX_SECONDS},
};

const DEFAULT_IDLE_SECONDS: u64 = 3600;
/// How long after a workspace's start a connection waits for its service to listen.
const SERVICES_START_WITHIN: Duration = Duration::from_secs(45);
const VMS_BOOT_WITHIN: Duration = Duration::from_mins(5);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Service {
    Jupyter,
    Ssh,
    Vnc,
    Console,
}

impl Provisioner {
    pub async fn create_workspace(
        &self,
        by: &Member,
        name: Name,
        setup: Setup,
        home_bytes: Option<u64>,
        idle_seconds: Option<u64>,
    ) -> Result<Workload> {
        let (home_bytes, idle_seconds) =
            (spec::disk_size("the home folder", home_bytes)?, idle_seconds.unwrap_or(DEFAULT_IDLE_SECONDS));
        if idle_seconds > MAX_SECONDS {
            return Err(Code::InvalidRequest.because("the idle timeout can be up to a year, or 0 for never"));
        }
        let spec = Spec::of_command(["sh", "-c", include_str!("workspace.sh")], setup);
        let demand = Demand { idle_timeout_seconds: (idle_seconds > 0).then_some(idle_seconds), ..Demand::default() };
        let draft = self.draft(Kind::Workspace, name, spec, demand)?;
        let admit = async |transaction: &Transaction| {
            let row = self.admit(transaction, by, draft).await?;
            self.attach_volume(transaction, &row, home_bytes).await.map(|_| row)
        };
        let workspace = self.queued(self.billing.if_funded(by.tenant(), admit).await?);
        self.meter_storage(by.tenant()).await;
        workspace
    }

    /// For one that is on its way or running it does nothing.
    pub async fn start_workload(&self, by: &Member, kind: Kind, name: &Name) -> Result<Workload> {
        let start = async |transaction: &Transaction| {
            let row = workloads::find(transaction, by.tenant(), kind, name).await?;
            match row.state {
                state if state.is_active() && (row.stop.is_some() || state == State::Stopping) => {
                    return Err(Code::InUse
                        .because(format!("{name} is still stopping"))
                        .retry_after(Duration::from_secs(1)));
                }
                state if state.is_active() => return Ok(row),
                _ => self.check_quotas(transaction, by.tenant(), &row.demand).await?,
            };
            if let Some(vm) = &row.spec.vm
                && volumes::own(transaction, by.tenant(), row.id).await?.is_none()
            {
                self.attach_volume(transaction, &row, vm.disk_bytes).await?;
            }
            let progress = Progress { queued_at: self.clock.now(), failures: 0, ending: None, ..row.progress };
            let update = workload::Entity::update_of(by.tenant())
                .filter(Column::Id.eq(row.id))
                .col_expr(Column::State, Expr::val(State::Queued));
            update
                .col_expr(Column::Stop, Expr::val(None::<Stop>))
                .col_expr(Column::Progress, Expr::val(progress.clone()))
                .exec(transaction)
                .await?;
            self.tenants.audit(transaction, by.actor(), "workload.start", name.as_str(), String::new()).await?;
            Ok(workload::Model { state: State::Queued, progress, ..row })
        };
        let workload = self.queued(self.billing.if_funded(by.tenant(), start).await?);
        self.meter_storage(by.tenant()).await;
        workload
    }

    pub async fn connect(&self, tenant: TenantId, id: WorkloadId, service: Service) -> Result<Channel> {
        let row = status::Entity::of(tenant).filter(status::Column::Id.eq(id)).one(self.database.read()).await?;
        let row = row.ok_or_else(|| Error::not_found("workload", id))?;
        let (State::Running, Some(run), Some(started_at)) = (row.state, row.progress.run, row.progress.started_at)
        else {
            return Err(Code::InUse.because(format!("the {} {} is {}", row.kind, row.name, row.state)));
        };
        let (request, program, patience) = match (row.kind, service) {
            (Kind::Workspace, Service::Jupyter) => {
                (Request::Connect(JUPYTER_PORT), "jupyter-lab", SERVICES_START_WITHIN)
            }
            (Kind::Workspace, Service::Ssh) => (Request::Connect(2222), "sshd", SERVICES_START_WITHIN),
            (Kind::Workspace, Service::Vnc) => (Request::Connect(5901), "Xtigervnc", SERVICES_START_WITHIN),
            (Kind::Vm, Service::Ssh) => (Request::Connect(22), "sshd", VMS_BOOT_WITHIN),
            (Kind::Vm, Service::Vnc) => (Request::Screen, "VNC", Duration::ZERO),
            (Kind::Vm, Service::Console) => (Request::Console, "the console", Duration::ZERO),
            _ => return Err(Code::NotFound.because(format!("a {} has no such service", row.kind))),
        };
        let deadline = Instant::now() + (started_at + patience - self.clock.now()).to_std().unwrap_or_default();
        loop {
            match self.ask(row.isolation(), run, request.clone()).await {
                Err(error) if error.code != Code::InvalidRequest => return Err(error),
                Err(_) if Instant::now() < deadline => tokio::time::sleep(Duration::from_millis(100)).await,
                Err(_) => {
                    return Err(Code::Unavailable
                        .because(format!("{program} is not running in {}; its log says why", row.name)));
                }
                connected => return connected,
            }
        }
    }

    /// Returns once the run's keeper has agreed.
    pub(crate) async fn ask(&self, isolation: Isolation, run: RunId, request: Request) -> Result<Channel> {
        let mut channel = self.drivers.of(isolation).open(run, request).await?;
        channel.answer().await.map(|()| channel).map_err(keeper_error)
    }

    /// Notes that somebody is working in it.
    pub fn touch(&self, workspace: WorkloadId) {
        self.active_at.lock().entry(workspace).and_modify(|time| *time = self.clock.now());
    }
}
