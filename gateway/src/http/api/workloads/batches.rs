use actix_web::{
    post,
    web::{Data, Path},
};
use anser_base::Code;
use anser_client::types::{Batch, BatchFormat, Isolation, Workload};
use anser_provisioner::{Calls, NewJob};
use anser_recipes::batch;
use anser_serving::Interface;
use anser_tenants::Permission;
use utoipa_actix_web::service_config::ServiceConfig;

use super::jobs::new_job;
use crate::{
    http::{
        api::{Reply, created},
        auth::{Can, Run},
        body::Json,
        render,
    },
    server::App,
};

pub fn routes(config: &mut ServiceConfig) {
    config.service(run_batch);
}

/// Queue a job that sends each row of a file to an endpoint, and writes the results in order.
///
/// Its requests go to the version that is stable now, and are billed to the caller's key like any others.
#[utoipa::path(tag = "jobs", security(("tenant" = ["run", "infer"])), request_body = Batch, responses((status = 201, body = Workload)))]
#[post("/endpoints/{name}/batches")]
async fn run_batch(by: Can<Run>, app: Data<App>, name: Path<String>, body: Json<Batch>) -> Reply {
    by.require(Permission::Infer, Some(&name))?;
    let revision = app.serving.revision(by.tenant(), &name, None)?;
    if revision.interface() == Interface::Http {
        return Err(Code::InvalidRequest
            .because("a batch needs an endpoint that takes tensors or generates text")
            .into());
    }
    let Batch { data, format, keep, rows_per_request, install, mut job } = body.0;
    job.setup.isolation.get_or_insert(Isolation::Container);
    let calls = Some(Calls { key: by.key(), endpoint: revision.name.clone(), version: revision.version });
    let batch = batch::Batch {
        data,
        writes_parquet: format.map(|format| format == BatchFormat::Parquet),
        keep,
        rows_per_request,
        installs: install.unwrap_or(true),
        job: NewJob { calls, ..new_job(&app, job)? },
    };
    created(render::workload(batch::submit(&app.provisioner, &by, batch).await?))
}
