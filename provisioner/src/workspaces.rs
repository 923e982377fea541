//! Workloads to work in.

use std::time::Duration;

use anser_base::{Code, Error, Name, Result, Scoped, TenantId, Transaction, WorkloadId};
use anser_keeper::{JUPYTER_PORT, Request};
use anser_tenants::Member;
use sea_orm::{ColumnTrait, QueryFilter, sea_query::Expr};
use tokio::time::Instant;

use crate::{
    Channel, Kind, Provisioner, Setup, State, Workload,
    entity::{
        status,
        workload::{self, Column},
    },
    keeper_error,
    reconciler::life::{Progress, Stop},
    spec::{self, Demand, Spec},
    volumes::{self, Purpose},
    workloads::{self, MAX_SECONDS},
};

const DEFAULT_IDLE_SECONDS: u64 = 3600;
/// How long after a workspace's start a connection waits for its service to listen.
const SERVICES_START_WITHIN: Duration = Duration::from_secs(45);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Service {
    Jupyter,
    Ssh,
    Vnc,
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
        let spec = Spec { command: ["sh", "-c", include_str!("workspace.sh")].map(Into::into).into(), setup };
        let demand = Demand { idle_timeout_seconds: (idle_seconds > 0).then_some(idle_seconds), ..Demand::default() };
        let draft = self.draft(Kind::Workspace, name, spec, demand)?;
        let admit = async |transaction: &Transaction| {
            let row = self.admit(transaction, by, draft).await?;
            self.add_volume(transaction, by.tenant(), Purpose::Attached, volumes::name_for(row.id)?, home_bytes)
                .await
                .map(|_| row)
        };
        let workspace = self.queued(self.billing.if_funded(by.tenant(), admit).await?);
        self.meter_storage(by.tenant()).await;
        workspace
    }

    /// For one that is on its way or running it does nothing.
    pub async fn start_workspace(&self, by: &Member, name: &Name) -> Result<Workload> {
        let start = async |transaction: &Transaction| {
            let row = workloads::find(transaction, by.tenant(), Kind::Workspace, name).await?;
            match row.state {
                state if state.is_active() && (row.stop.is_some() || state == State::Stopping) => {
                    return Err(Code::InUse
                        .because(format!("{name} is still stopping"))
                        .retry_after(Duration::from_secs(1)));
                }
                state if state.is_active() => return Ok(row),
                _ => self.check_quotas(transaction, by.tenant(), &row.demand.resources).await?,
            };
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
        self.queued(self.billing.if_funded(by.tenant(), start).await?)
    }

    pub async fn connect(&self, tenant: TenantId, workspace: WorkloadId, service: Service) -> Result<Channel> {
        let row = status::Entity::of(tenant)
            .filter(status::Column::Id.eq(workspace))
            .filter(status::Column::Kind.eq(Kind::Workspace));
        let row = row.one(self.database.read()).await?.ok_or_else(|| Error::not_found("workspace", workspace))?;
        let (State::Running, Some(run), Some(started_at)) = (row.state, row.progress.run, row.progress.started_at)
        else {
            return Err(Code::InUse.because(format!("the workspace {} is {}", row.name, row.state)));
        };
        let (port, program) = match service {
            Service::Jupyter => (JUPYTER_PORT, "jupyter-lab"),
            Service::Ssh => (2222, "sshd"),
            Service::Vnc => (5901, "Xtigervnc"),
        };
        let deadline =
            Instant::now() + (started_at + SERVICES_START_WITHIN - self.clock.now()).to_std().unwrap_or_default();
        loop {
            let mut channel = self.driver.open(run, Request::Connect(port)).await?;
            match channel.answer().await.map_err(keeper_error) {
                Ok(()) => return Ok(channel),
                Err(error) if error.code != Code::InvalidRequest => return Err(error),
                Err(_) if Instant::now() < deadline => tokio::time::sleep(Duration::from_millis(100)).await,
                Err(_) => {
                    return Err(Code::Unavailable
                        .because(format!("{program} is not running in {}; its log says why", row.name)));
                }
            }
        }
    }

    /// Notes that somebody is working in it.
    pub fn touch(&self, workspace: WorkloadId) {
        self.active_at.lock().entry(workspace).and_modify(|time| *time = self.clock.now());
    }
}
