//! Changing what an endpoint serves. Whatever is new is loaded first, so a failure changes nothing.

use std::sync::Arc;

use anser_base::{Code, EndpointId, Error, Name, Result, Scoped, SourceId, TenantId, VersionId};
use anser_tenants::{Limits, Member};
use anser_tensor::{Signature, TensorSpec};
use sea_orm::{ActiveModelTrait, ConnectionTrait, IntoActiveModel, PaginatorTrait, Set};
use tokio::sync::{MutexGuard, SemaphorePermit, oneshot};

use super::{
    Endpoint, Traffic, find, named_version,
    rollout::{Rollout, Step},
};
use crate::{
    Options, Revision, Serving, State, Tuning,
    entity::{endpoint, version},
    link::Launcher,
    models::{StoredSignature, find_version},
    pool::{self, Pool, Route},
    revision::Source,
    routing::Routing,
    scratch::{Findings, Scratch},
    tuning,
};

/// The inference protocol has a route of its own at `/v2/models/stats`.
const RESERVED_NAME: &str = "stats";

/// What an endpoint should serve. What is absent stays as it is.
pub struct Deployment<F> {
    pub model: Option<Name>,
    pub version: Option<u32>,
    /// Makes the version a candidate beside the stable one.
    pub traffic: Option<Traffic>,
    /// Makes the new options from the current ones.
    pub options: F,
}

/// One change to one endpoint, with the tenant's turn to make it.
struct Change<'a> {
    serving: &'a Serving,
    by: &'a Member,
    pool: &'a Arc<Pool>,
    name: Name,
    old: Option<endpoint::Model>,
    /// Replaces the tuning that is stored for the stable version.
    retuning: Option<Option<Tuning>>,
    _turn: (SemaphorePermit<'a>, MutexGuard<'a, ()>),
}

/// Let each of these futures run to its end: dropped halfway, it can leave memory behind the database.
impl Serving {
    /// Creates or changes an endpoint, and returns once it serves. If that fails, the endpoint is as before.
    pub async fn deploy(
        &self,
        by: &Member,
        name: Name,
        wanted: Deployment<impl FnOnce(Options) -> Options>,
    ) -> Result<Endpoint> {
        if name.as_str() == RESERVED_NAME {
            return Err(Code::InvalidRequest.because(format!("the endpoint name '{RESERVED_NAME}' is reserved")));
        }
        let (Deployment { model, version: number, traffic, options }, pool) = (wanted, self.pool(by.tenant()));
        let served = pool.routes.read().get(&name).map(|routing| routing.stable.revision.model.clone());
        if let Some(model) = model.as_ref().or(served.as_ref().map_or(Some(&name), |served| number.and(Some(served)))) {
            self.install_ahead(by, &pool, model, number).await?;
        }
        let change = Change::begin(self, by, &pool, name).await?;
        let old_options = change.old.as_ref().map(|old| old.options.clone()).unwrap_or_default();
        let mut options = options(old_options.clone()).checked()?;
        let version_of =
            async |model: Name| find_version(self.database.read(), by.tenant(), &model, number).await.map(|row| row.id);

        let rollout = if let Some(old) = &change.old {
            let current = || change.stable().map(|route| route.revision.model.clone());
            let version = match model.or_else(|| number.and_then(|_| current())) {
                Some(model) => Some(version_of(model).await?),
                None => None,
            };
            Rollout::of(old).after(Step::Deploy { version, traffic })?
        } else if traffic.is_some() {
            return Err(
                Code::InvalidRequest.because("a new endpoint has no stable version for a candidate to stand beside")
            );
        } else {
            check_quota(self.database.read(), by.tenant(), by.limits()).await?;
            Rollout::first(version_of(model.unwrap_or_else(|| change.name.clone())).await?)
        };
        if options.resources != old_options.resources {
            let runs_code = named_version(self.database.read(), by.tenant(), rollout.stable).await?.1.program.is_some();
            options.resources = self.check_resources(&pool, &change.name, options.resources, runs_code)?;
        }
        change.apply(rollout, options, "endpoint.deploy").await
    }

    /// A build takes minutes, for which the tenant's other deploys need not wait.
    async fn install_ahead(&self, by: &Member, pool: &Pool, model: &Name, number: Option<u32>) -> Result<()> {
        let _place = pool.place_for_deploy()?;
        match find_version(self.database.read(), by.tenant(), model, number).await {
            Ok(version::Model { program: Some(program), .. }) => self.install(by, &program).await,
            _ => Ok(()),
        }
    }

    /// Gives the candidate all the traffic.
    pub async fn promote(&self, by: &Member, name: Name) -> Result<Endpoint> {
        self.take_step(by, name, Step::Promote, "endpoint.promote").await
    }

    /// Drops the candidate, or if there is none returns to the previous version.
    pub async fn roll_back(&self, by: &Member, name: Name) -> Result<Endpoint> {
        self.take_step(by, name, Step::RollBack, "endpoint.roll_back").await
    }

    /// Reloads the stable version with `tuning`, which was made for `tuned`.
    pub(crate) async fn apply_tuning(&self, by: &Member, tuned: &Revision, tuning: Option<Tuning>) -> Result<()> {
        let pool = self.pool(by.tenant());
        let mut change = Change::begin(self, by, &pool, tuned.name.clone()).await?;
        let is_current = change.stable().is_some_and(|route| route.revision.slot == tuned.slot);
        let old = change.old.as_ref().filter(|_| is_current).ok_or_else(tuning::changed_meanwhile)?;
        let (rollout, options) = (Rollout::of(old), old.options.clone());
        let action = if tuning.is_some() { "endpoint.tune" } else { "endpoint.untune" };
        change.retuning = Some(tuning);
        change.apply(rollout, options, action).await.map(drop)
    }

    async fn take_step(&self, by: &Member, name: Name, step: Step, action: &'static str) -> Result<Endpoint> {
        let pool = self.pool(by.tenant());
        let change = Change::begin(self, by, &pool, name).await?;
        let old = change.old.as_ref().ok_or_else(|| Error::not_found("endpoint", &change.name))?;
        let (rollout, options) = (Rollout::of(old).after(step)?, old.options.clone());
        change.apply(rollout, options, action).await
    }
}

impl<'a> Change<'a> {
    async fn begin(serving: &'a Serving, by: &'a Member, pool: &'a Arc<Pool>, name: Name) -> Result<Self> {
        let turn = (pool.place_for_deploy()?, pool.changing.lock().await);
        serving.check_running()?;
        serving.tenants.check_standing(by)?;
        if serving.behind.lock().contains(&by.tenant()) {
            serving.follow_tenant(pool, by.tenant()).await?;
        }
        Ok(Self {
            old: find(serving.database.read(), by.tenant(), &name).await?,
            serving,
            by,
            pool,
            name,
            retuning: None,
            _turn: turn,
        })
    }

    fn stable(&self) -> Option<Arc<Route>> {
        self.pool.routes.read().get(&self.name).map(|routing| Arc::clone(&routing.stable))
    }

    async fn apply(self, rollout: Rollout, options: Options, action: &'static str) -> Result<Endpoint> {
        let now = self.serving.clock.now();
        let (id, created_at) = self.old.as_ref().map_or((EndpointId::generate(), now), |old| (old.id, old.created_at));
        let (candidate_version_id, traffic) = rollout.candidate.unzip();
        let row = endpoint::Model {
            id,
            tenant_id: self.by.tenant(),
            name: self.name.clone(),
            version_id: rollout.stable,
            candidate_version_id,
            traffic,
            previous_version_id: rollout.previous,
            options,
            created_at,
            deployed_at: now,
        };
        // A change to the candidate alone must work even while that candidate keeps the stable version from loading.
        let leaves_stable = |old: &endpoint::Model| {
            old.version_id == rollout.stable && old.options == row.options && Rollout::of(old) != rollout
        };
        let stable = match self.old.as_ref().filter(|old| leaves_stable(old)).and_then(|_| self.stable()) {
            Some(untouched) => untouched,
            None => self.loaded(&row, rollout.stable, None).await?,
        };
        let candidate = match rollout.candidate {
            Some((version, traffic)) => Some((self.loaded(&row, version, Some(&stable.revision)).await?, traffic)),
            None => None,
        };
        if let Some(old) = self.stable() {
            self.serving.match_replicas(&stable, &old).await;
        }
        let routing = Routing::new(stable, candidate, now);
        self.record(row, &routing.stable.home.launcher, action, routing.to_string()).await?;
        self.pool.switch(self.name.clone(), routing, now);
        self.serving.tenants.mark_changed(self.by.tenant());
        self.serving.endpoint(self.by.tenant(), &self.name).await
    }

    /// A route to a version, which is loaded unless the endpoint serves it in this very way already.
    async fn loaded(&self, row: &endpoint::Model, id: VersionId, beside: Option<&Revision>) -> Result<Arc<Route>> {
        let (model, mut version) = named_version(self.serving.database.read(), row.tenant_id, id).await?;
        let launcher = &self.serving.launcher_for(self.pool, row, &version);
        self.serving.fetch_files(&version).await?;
        let serves_it = |route: &&Arc<Route>| {
            route.revision.version_id == id && route.relay.is_none() && route.revision.state() == State::Ready
        };
        let live =
            self.pool.routes.read().get(&self.name).and_then(|routing| routing.routes().find(serves_it).cloned());
        let tuning = match self.retuning.as_ref().filter(|_| id == row.version_id) {
            Some(new) => new.clone(),
            None => self.serving.stored_tuning(row, id, &launcher.hardware()).await?,
        };
        match live {
            Some(route) if route.revision.options == row.options && route.revision.tuning == tuning => {
                return Ok(route);
            }
            Some(_) => {}
            None => {
                self.serving.check_suited(&row.options.resources, version.program.is_some())?;
                version = self.tried(version, launcher).await?;
            }
        }
        let revision = self.serving.new_revision(row, launcher, model, &version, tuning)?;
        self.serving.fetch_engines_for(&revision.source).await?;
        beside.map_or(Ok(()), |stable| check_interchangeable(stable, &revision))?;
        let (on_loaded, loaded) = oneshot::channel();
        let route = self.pool.add(revision, self.serving.home(self.pool, launcher), Some(on_loaded));
        loaded.await.unwrap_or_else(|_| Err(pool::stopping())).map(|()| route)
    }

    /// A version is first loaded in a worker of its own, on the CPU. The check for independent rows never fails it.
    ///
    /// A handler has a process of its own anyway, which goes on as its replica.
    async fn tried(&self, version: version::Model, launcher: &Launcher) -> Result<version::Model> {
        let Serving { settings, database, .. } = self.serving;
        let mut source = self.serving.source(&version);
        if let Some(program) = &version.program {
            self.pool.check_room_for_own(&self.name)?;
            self.serving.install(self.by, program).await?;
            source.execution = launcher.plain_execution();
        }
        self.serving.fetch_engines_for(&source).await?;
        let (signature, findings) = match &launcher.program {
            Some(launch) if launch.program.server.is_some() => {
                (Signature::default(), Findings::Unbatchable("a server does its own batching".into()))
            }
            Some(launch) => {
                let mut handler = Scratch::start(launcher, settings.load_timeout).await?;
                let found = examine(&mut handler, &source).await?;
                *launch.tried.lock() = handler.into_link();
                found
            }
            None => {
                let for_trials = self.serving.launcher_for_trials(self.pool, launcher);
                let mut worker = Scratch::start(&for_trials, settings.load_timeout).await?;
                let found = examine(&mut worker, &source).await?;
                worker.stop().await;
                found
            }
        };
        let (signature, findings) = (Set(Some(StoredSignature(signature))), Set(Some(findings)));
        Ok(version::ActiveModel { signature, findings, ..version.into_active_model() }
            .update(database.write_directly())
            .await?)
    }

    async fn record(
        &self,
        row: endpoint::Model,
        launcher: &Launcher,
        action: &'static str,
        detail: String,
    ) -> Result<()> {
        let (Serving { database, tenants, .. }, tenant) = (self.serving, row.tenant_id);
        let transaction = database.write_as_leader().await?;
        if let Some(new) = self.retuning.clone() {
            tuning::store(&transaction, &row, launcher.hardware(), new).await?;
        }
        let (source, labels) = (SourceId(row.id.0), row.options.labels.clone());
        self.serving.billing.name_source(&transaction, tenant, source, row.name.clone(), labels).await?;
        let row = row.into_active_model().reset_all();
        if self.old.is_none() {
            check_quota(&transaction, tenant, tenants.lock_limits(&transaction, tenant).await?).await?;
            row.insert(&transaction).await?;
        } else {
            row.update(&transaction).await?;
        }
        tenants.audit(&transaction, self.by.actor(), action, self.name.as_str(), detail).await?;
        Ok(transaction.commit().await?)
    }
}

/// After a failure, the worker has been stopped.
async fn examine(worker: &mut Scratch, source: &Source) -> Result<(Signature, Findings)> {
    let why = match worker.load(source).await {
        // Only our own worker's word is taken for tokens, and for the shape of an embedding.
        Ok(signature) if signature.max_tokens.is_some() && source.program.is_some() => {
            "it claims to count tokens".into()
        }
        Ok(signature) => return Ok((signature, worker.probe(None).await)),
        Err(why) => why,
    };
    worker.stop().await;
    Err(Code::DeployFailed.because(format!("the model does not load: {why}")))
}

/// A client cannot tell which version it will reach, so both must take and return the same.
fn check_interchangeable(stable: &Revision, candidate: &Revision) -> Result<()> {
    if stable.version == candidate.version {
        let message = format!("a candidate is known by its number, so it cannot be version {} too", stable.version);
        return Err(Code::DeployFailed.because(message));
    }
    let manner = |it: &Revision| (it.interface(), it.signature.open_inputs, it.signature.open_outputs);
    if manner(stable) != manner(candidate) {
        let message = "a candidate must be called in the same way as the stable version, and declare as much";
        return Err(Code::DeployFailed.because(message));
    }
    let (stable, candidate) = (&stable.signature, &candidate.signature);
    let list = |specs: &[TensorSpec]| specs.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    for (kind, ours, theirs) in
        [("inputs", &stable.inputs, &candidate.inputs), ("outputs", &stable.outputs, &candidate.outputs)]
    {
        let (ours, theirs) = (list(ours), list(theirs));
        if ours != theirs {
            let message =
                format!("a candidate must have the stable version's {kind}, {ours:.500}, but has {theirs:.500}");
            return Err(Code::DeployFailed.because(message));
        }
    }
    Ok(())
}

async fn check_quota(database: &impl ConnectionTrait, tenant: TenantId, limits: Limits) -> Result<()> {
    if endpoint::Entity::of(tenant).count(database).await? >= limits.endpoints.into() {
        return Err(Code::QuotaExceeded.because(format!("this tenant has its quota of {} endpoints", limits.endpoints)));
    }
    Ok(())
}
