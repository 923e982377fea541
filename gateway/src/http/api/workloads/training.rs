use actix_web::{
    delete, get, post,
    web::{Data, Path, Query},
};
use anser_base::{Code, Page, Result};
use anser_client::types::{
    JobMetrics, List, ModelVersion, NewSweep, PageQuery, Recipe, Sweep, SweepGoal, SweepMethod, SweepParameter,
    TrainedModel, Training, Trial, Workload,
};
use anser_provisioner::sweeps::{self, Domain, Method, Parameter};
use utoipa_actix_web::service_config::ServiceConfig;

use super::jobs::new_job;
use crate::{
    http::{
        api::{NoFields, Reply, billing::parsed, created, deleted, list, models::new_program, ok, page},
        auth::{Can, Deploy, Read, Run},
        body::Json,
        render,
    },
    server::App,
};

pub fn routes(config: &mut ServiceConfig) {
    config.service(get_job_metrics).service(keep_job_model).service(list_recipes).service(train);
    config.service(create_sweep).service(list_sweeps).service(get_sweep).service(list_trials);
    config.service(cancel_sweep).service(delete_sweep);
}

/// Show a job's metrics and parameters.
#[utoipa::path(tag = "jobs", security(("tenant" = ["read"])), responses((status = 200, body = JobMetrics)))]
#[get("/jobs/{name}/metrics")]
async fn get_job_metrics(by: Can<Read>, app: Data<App>, name: Path<String>) -> Reply {
    ok(render::job_metrics(app.provisioner.job_readings(by.tenant(), &name.parse()?).await?))
}

/// Make what a job has written a model's next version, which records the job.
#[utoipa::path(tag = "jobs", security(("tenant" = ["run", "deploy"])), request_body = TrainedModel, responses((status = 201, body = ModelVersion)))]
#[post("/jobs/{name}/model")]
async fn keep_job_model(
    by: Can<Run>,
    _: Can<Deploy>,
    app: Data<App>,
    name: Path<String>,
    body: Json<TrainedModel>,
) -> Reply {
    let (model, path) = (body.0.model.parse()?, body.0.path.unwrap_or_default());
    let program = new_program(&app, body.0.program)?;
    let trained = app.provisioner.trained_model(by.tenant(), &name.parse()?, &path, program.is_server()).await?;
    created(render::version(app.serving.keep_trained(&by, &model, program, trained).await?))
}

/// List the recipes, on one page.
#[utoipa::path(tag = "training", security(("tenant" = ["read"])), responses((status = 200, body = List<Recipe>)))]
#[get("/recipes")]
async fn list_recipes(_: Can<Read>) -> Reply {
    list(Page { items: anser_recipes::catalog()?, next: None }, render::recipe)
}

/// Queue a job that trains a model by a recipe.
#[utoipa::path(tag = "training", security(("tenant" = ["run"])), request_body = Training, responses((status = 201, body = Workload)))]
#[post("/recipes/{name}/jobs")]
async fn train(by: Can<Run>, app: Data<App>, name: Path<String>, body: Json<Training>) -> Reply {
    let Training { data, target, options, install, job } = body.0;
    let training =
        anser_recipes::Training { data, target, options, installs: install.unwrap_or(true), job: new_job(&app, job)? };
    created(render::workload(anser_recipes::train(&app.provisioner, &by, &name, training).await?))
}

/// Start a sweep: one command as many jobs, in search of the options with the best score.
#[utoipa::path(tag = "training", security(("tenant" = ["run"])), request_body = NewSweep, responses((status = 201, body = Sweep)))]
#[post("/sweeps")]
async fn create_sweep(by: Can<Run>, app: Data<App>, body: Json<NewSweep>) -> Reply {
    let NewSweep { name, job, space, metric, goal, method, trials, parallel, budget, early_stopping, baseline, seed } =
        body.0;
    let new = sweeps::NewSweep {
        name: parsed(name)?,
        job: new_job(&app, job)?,
        space: space.into_iter().map(parameter).collect::<Result<_>>()?,
        metric,
        maximises: goal == SweepGoal::Maximize,
        method: match method {
            Some(SweepMethod::Grid) => Method::Grid,
            Some(SweepMethod::Random) => Method::Random,
            Some(SweepMethod::Tpe) | None => Method::Tpe,
        },
        trials,
        parallel,
        budget: parsed(budget)?,
        stops_early: early_stopping.unwrap_or(true),
        tries_defaults: baseline.unwrap_or(true),
        seed: seed.map(Into::into),
    };
    created(render::sweep(app.billing.currency(), app.provisioner.create_sweep(&by, new).await?))
}

fn parameter(SweepParameter { option, low, high, log, integer, values, switch }: SweepParameter) -> Result<Parameter> {
    let domain = match (low, high, values, switch) {
        (Some(low), Some(high), None, false) => Domain::Range { low, high, is_log: log, is_whole: integer },
        (None, None, Some(values), false) if !log && !integer => Domain::Values(values),
        (None, None, None, true) if !log && !integer => Domain::Switch,
        _ => {
            return Err(Code::InvalidRequest.because(format!("{option:.140} needs low and high, or values, or switch")));
        }
    };
    Ok(Parameter { option, domain })
}

/// List the tenant's sweeps, newest first.
#[utoipa::path(tag = "training", security(("tenant" = ["read"])), params(PageQuery), responses((status = 200, body = List<Sweep>)))]
#[get("/sweeps")]
async fn list_sweeps(by: Can<Read>, app: Data<App>, query: Query<PageQuery>) -> Reply {
    list(app.provisioner.list_sweeps(by.tenant(), &page(query.0)).await?, |it| {
        render::sweep(app.billing.currency(), it)
    })
}

/// Show a sweep, with its best trial.
#[utoipa::path(tag = "training", security(("tenant" = ["read"])), responses((status = 200, body = Sweep)))]
#[get("/sweeps/{name}")]
async fn get_sweep(by: Can<Read>, app: Data<App>, name: Path<String>) -> Reply {
    ok(render::sweep(app.billing.currency(), app.provisioner.sweep(by.tenant(), &name.parse()?).await?))
}

/// List a sweep's trials, oldest first.
#[utoipa::path(tag = "training", security(("tenant" = ["read"])), params(PageQuery), responses((status = 200, body = List<Trial>)))]
#[get("/sweeps/{name}/trials")]
async fn list_trials(by: Can<Read>, app: Data<App>, name: Path<String>, query: Query<PageQuery>) -> Reply {
    let trials = app.provisioner.list_trials(by.tenant(), &name.parse()?, &page(query.0)).await?;
    list(trials, |it| render::trial(app.billing.currency(), it))
}

/// Stop a sweep, and the trials that it has running.
#[utoipa::path(tag = "training", security(("tenant" = ["run"])), responses((status = 200, body = Sweep)))]
#[post("/sweeps/{name}/cancel")]
async fn cancel_sweep(by: Can<Run>, app: Data<App>, name: Path<String>, _: Json<NoFields>) -> Reply {
    ok(render::sweep(app.billing.currency(), app.provisioner.cancel_sweep(&by, &name.parse()?).await?))
}

/// Delete a sweep that has ended, with its trials' jobs.
#[utoipa::path(tag = "training", security(("tenant" = ["run"])), responses((status = 204)))]
#[delete("/sweeps/{name}")]
async fn delete_sweep(by: Can<Run>, app: Data<App>, name: Path<String>) -> Reply {
    app.provisioner.delete_sweep(&by, &name.parse()?).await?;
    deleted()
}
