use actix_web::{
    HttpRequest, delete, get, post,
    web::{Data, Path, Payload, Query},
};
use anser_client::types::{List, LogQuery, NewWorkspace, PageQuery, Ticket, Workload};
use anser_provisioner::Kind;
use utoipa_actix_web::service_config::ServiceConfig;

use super::{log, setup, tunnel};
use crate::{
    http::{
        api::{NoFields, Reply, created, deleted, list, ok, page},
        auth::{Can, Read, Run},
        body::Json,
        render,
    },
    server::App,
};

pub fn routes(config: &mut ServiceConfig) {
    config.service(create_workspace).service(list_workspaces).service(get_workspace).service(read_workspace_log);
    config.service(delete_workspace).service(stop_workspace).service(start_workspace).service(create_ticket);
    config.service(open_tunnel);
}

/// Create a workspace, and start it.
#[utoipa::path(tag = "workspaces", security(("tenant" = ["run"])), request_body = NewWorkspace, responses((status = 201, body = Workload)))]
#[post("/workspaces")]
async fn create_workspace(by: Can<Run>, app: Data<App>, body: Json<NewWorkspace>) -> Reply {
    let NewWorkspace { name, setup: asked, home_bytes, idle_timeout_seconds } = body.0;
    created(render::workload(
        app.provisioner
            .create_workspace(&by, name.parse()?, setup(&app, asked)?, home_bytes, idle_timeout_seconds)
            .await?,
    ))
}

/// List the tenant's workspaces, newest first.
#[utoipa::path(tag = "workspaces", security(("tenant" = ["read"])), params(PageQuery), responses((status = 200, body = List<Workload>)))]
#[get("/workspaces")]
async fn list_workspaces(by: Can<Read>, app: Data<App>, query: Query<PageQuery>) -> Reply {
    list(app.provisioner.list_workloads(by.tenant(), Kind::Workspace, &page(query.0)).await?, render::workload)
}

/// Show a workspace.
#[utoipa::path(tag = "workspaces", security(("tenant" = ["read"])), responses((status = 200, body = Workload)))]
#[get("/workspaces/{name}")]
async fn get_workspace(by: Can<Read>, app: Data<App>, name: Path<String>) -> Reply {
    ok(render::workload(app.provisioner.workload(by.tenant(), Kind::Workspace, &name.parse()?).await?))
}

/// Read a workspace's log, or follow it.
#[utoipa::path(tag = "workspaces", security(("tenant" = ["read"])), params(LogQuery), responses((status = 200, content(("text/plain")))))]
#[get("/workspaces/{name}/logs")]
async fn read_workspace_log(by: Can<Read>, app: Data<App>, name: Path<String>, query: Query<LogQuery>) -> Reply {
    log(app, by.0, Kind::Workspace, &name, query.0).await
}

/// Delete a workspace that has ended, with its log and its home folder.
#[utoipa::path(tag = "workspaces", security(("tenant" = ["run"])), responses((status = 204)))]
#[delete("/workspaces/{name}")]
async fn delete_workspace(by: Can<Run>, app: Data<App>, name: Path<String>) -> Reply {
    app.provisioner.delete_workload(&by, Kind::Workspace, &name.parse()?).await?;
    deleted()
}

/// Stop a workspace. Its home folder stays.
#[utoipa::path(tag = "workspaces", security(("tenant" = ["run"])), responses((status = 200, body = Workload)))]
#[post("/workspaces/{name}/stop")]
async fn stop_workspace(by: Can<Run>, app: Data<App>, name: Path<String>, _: Json<NoFields>) -> Reply {
    ok(render::workload(app.provisioner.stop_workload(&by, Kind::Workspace, &name.parse()?).await?))
}

/// Start a workspace again.
#[utoipa::path(tag = "workspaces", security(("tenant" = ["run"])), responses((status = 200, body = Workload)))]
#[post("/workspaces/{name}/start")]
async fn start_workspace(by: Can<Run>, app: Data<App>, name: Path<String>, _: Json<NoFields>) -> Reply {
    ok(render::workload(app.provisioner.start_workload(&by, Kind::Workspace, &name.parse()?).await?))
}

/// Make a link that opens a workspace's JupyterLab.
#[utoipa::path(tag = "workspaces", security(("tenant" = ["run"])), responses((status = 201, body = Ticket)))]
#[post("/workspaces/{name}/tickets")]
async fn create_ticket(by: Can<Run>, app: Data<App>, name: Path<String>, _: Json<NoFields>) -> Reply {
    let workspace = app.provisioner.workload(by.tenant(), Kind::Workspace, &name.parse()?).await?;
    created(Ticket { url: app.origins.issue_ticket(&by, workspace.id) })
}

/// Connect to a workspace's `ssh` or `vnc`, as a WebSocket whose binary messages are the connection's bytes.
#[utoipa::path(tag = "workspaces", security(("tenant" = ["run"])), responses((status = 101)))]
#[get("/workspaces/{name}/tunnels/{service}")]
async fn open_tunnel(
    by: Can<Run>,
    app: Data<App>,
    path: Path<(String, String)>,
    request: HttpRequest,
    body: Payload,
) -> Reply {
    tunnel::open(by.0, app, Kind::Workspace, path.into_inner(), request, body).await
}
