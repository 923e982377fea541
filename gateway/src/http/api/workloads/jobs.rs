use actix_web::{
    delete, get, post, put,
    web::{Data, Path, Payload, Query},
};
use anser_base::{Error, Page};
use anser_client::types::{Archive, List, LogQuery, NewJob, Offer, PageQuery, Workload};
use anser_provisioner::Kind;
use utoipa_actix_web::service_config::ServiceConfig;

use super::{archive, incoming, log, setup};
use crate::{
    http::{
        api::{NoFields, Reply, billing::parsed, created, deleted, list, ok, page},
        auth::{AsOperator, Can, Read, Run},
        body::Json,
        render,
    },
    server::App,
};

pub fn routes(config: &mut ServiceConfig) {
    config.service(list_resources).service(put_archive).service(submit_job).service(list_jobs);
    config.service(get_job).service(read_job_log).service(delete_job).service(cancel_job);
    config.service(download_output).service(list_active_workloads).service(stop_any_workload);
}

/// List the sizes of machine on offer, on one page.
#[utoipa::path(tag = "jobs", security(("tenant" = ["read"])), responses((status = 200, body = List<Offer>)))]
#[get("/resources")]
async fn list_resources(_: Can<Read>, app: Data<App>) -> Reply {
    list(Page { items: render::offers(app.provisioner.machines()), next: None }, |offer| offer)
}

/// Upload a folder for jobs, as an uncompressed tar archive under its SHA-256.
#[utoipa::path(tag = "jobs", security(("tenant" = ["run"])), request_body(content(("application/x-tar"))), responses((status = 200, body = Archive)))]
#[put("/archives/{sha256}")]
async fn put_archive(by: Can<Run>, app: Data<App>, sha256: Path<String>, body: Payload) -> Reply {
    let size_bytes = app.provisioner.put_archive(&by, &sha256, incoming(body)).await?;
    ok(Archive { sha256: sha256.to_ascii_lowercase(), size_bytes })
}

/// Queue a job.
#[utoipa::path(tag = "jobs", security(("tenant" = ["run"])), request_body = NewJob, responses((status = 201, body = Workload)))]
#[post("/jobs")]
async fn submit_job(by: Can<Run>, app: Data<App>, body: Json<NewJob>) -> Reply {
    created(render::workload(app.provisioner.submit_job(&by, new_job(&app, body.0)?).await?))
}

pub(super) fn new_job(app: &App, asked: NewJob) -> anser_base::Result<anser_provisioner::NewJob> {
    Ok(anser_provisioner::NewJob {
        name: parsed(asked.name)?,
        command: asked.command,
        archive: asked.archive,
        setup: setup(app, asked.setup)?,
        time_limit_seconds: asked.time_limit_seconds,
        retries: asked.retries,
        priority: asked.priority,
        is_preemptible: asked.preemptible,
        nodes: asked.nodes,
        checkpoint_bytes: asked.checkpoint_bytes,
        metric_patterns: asked.metric_patterns,
        recipe: None,
        calls: None,
    })
}

/// List the tenant's jobs, newest first.
#[utoipa::path(tag = "jobs", security(("tenant" = ["read"])), params(PageQuery), responses((status = 200, body = List<Workload>)))]
#[get("/jobs")]
async fn list_jobs(by: Can<Read>, app: Data<App>, query: Query<PageQuery>) -> Reply {
    list(app.provisioner.list_workloads(by.tenant(), Kind::Job, &page(query.0)).await?, render::workload)
}

/// Show a job.
#[utoipa::path(tag = "jobs", security(("tenant" = ["read"])), responses((status = 200, body = Workload)))]
#[get("/jobs/{name}")]
async fn get_job(by: Can<Read>, app: Data<App>, name: Path<String>) -> Reply {
    ok(render::workload(app.provisioner.workload(by.tenant(), Kind::Job, &name.parse()?).await?))
}

/// Read a job's log, or follow it.
#[utoipa::path(tag = "jobs", security(("tenant" = ["read"])), params(LogQuery), responses((status = 200, content(("text/plain")))))]
#[get("/jobs/{name}/logs")]
async fn read_job_log(by: Can<Read>, app: Data<App>, name: Path<String>, query: Query<LogQuery>) -> Reply {
    log(app, by.0, Kind::Job, &name, query.0).await
}

/// Delete a job that has ended, with its log and its output.
#[utoipa::path(tag = "jobs", security(("tenant" = ["run"])), responses((status = 204)))]
#[delete("/jobs/{name}")]
async fn delete_job(by: Can<Run>, app: Data<App>, name: Path<String>) -> Reply {
    app.provisioner.delete_workload(&by, Kind::Job, &name.parse()?).await?;
    deleted()
}

/// Stop a job, or take it out of the queue. Its billing ends now.
#[utoipa::path(tag = "jobs", security(("tenant" = ["run"])), responses((status = 200, body = Workload)))]
#[post("/jobs/{name}/cancel")]
async fn cancel_job(by: Can<Run>, app: Data<App>, name: Path<String>, _: Json<NoFields>) -> Reply {
    ok(render::workload(app.provisioner.stop_workload(&by, Kind::Job, &name.parse()?).await?))
}

/// Download what a job has written to `$ANSER_OUTPUT`.
#[utoipa::path(tag = "jobs", security(("tenant" = ["run"])), responses((status = 200, content(("application/x-tar")))))]
#[get("/jobs/{name}/output")]
async fn download_output(by: Can<Run>, app: Data<App>, name: Path<String>) -> Reply {
    archive(tokio_util::io::ReaderStream::with_capacity(
        app.provisioner.output(by.tenant(), &name.parse()?).await?,
        256 << 10,
    ))
}

/// List every tenant's workloads that have not ended, newest first.
#[utoipa::path(params(PageQuery), responses((status = 200, body = List<Workload>)))]
#[get("/operator/workloads")]
async fn list_active_workloads(by: AsOperator, app: Data<App>, query: Query<PageQuery>) -> Reply {
    list(app.provisioner.list_active(&by, &page(query.0)).await?, render::workload)
}

/// Stop any workload.
#[utoipa::path(responses((status = 200, body = Workload)))]
#[post("/operator/workloads/{id}/stop")]
async fn stop_any_workload(by: AsOperator, app: Data<App>, id: Path<String>, _: Json<NoFields>) -> Reply {
    let id = id.parse().map_err(|_| Error::not_found("workload", &id))?;
    ok(render::workload(app.provisioner.stop_any_workload(&by, id).await?))
}
