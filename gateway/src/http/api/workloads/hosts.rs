use actix_web::{
    HttpRequest, delete, get, patch, post,
    web::{Data, Path, Query},
};
use anser_base::Code;
use anser_client::types::{CreatedHost, Host, HostChange, HostRemoval, List, Machine, NewHost, PageQuery, Scheduling};
use anser_libvirt::{Intent, join};
use utoipa_actix_web::service_config::ServiceConfig;

use crate::{
    http::{
        api::{NoFields, Reply, created, deleted, list, ok, page},
        auth::AsOperator,
        body::Json,
        render,
    },
    server::App,
};

pub fn routes(config: &mut ServiceConfig) {
    config.service(add_host).service(list_hosts).service(get_host).service(change_host).service(remove_host);
    config.service(release_gpu).service(join_as_host).service(list_machines);
}

/// Add a hypervisor, and get the token that it joins with.
#[utoipa::path(request_body = NewHost, responses((status = 201, body = CreatedHost)))]
#[post("/operator/hosts")]
async fn add_host(by: AsOperator, app: Data<App>, body: Json<NewHost>) -> Reply {
    let (host, token) = app.hypervisors.add_host(&by, body.0.name.parse()?, &app.public_url).await?;
    created(CreatedHost { host: render::host(host), token })
}

/// List every machine that workloads run on, and who holds its GPUs.
#[utoipa::path(params(PageQuery), responses((status = 200, body = List<Machine>)))]
#[get("/operator/machines")]
async fn list_machines(by: AsOperator, app: Data<App>, query: Query<PageQuery>) -> Reply {
    list(page(query.0).of(app.provisioner.occupancy(&by).await?, |it| &it.machine.name)?, render::machine)
}

/// List the hypervisors.
#[utoipa::path(params(PageQuery), responses((status = 200, body = List<Host>)))]
#[get("/operator/hosts")]
async fn list_hosts(by: AsOperator, app: Data<App>, query: Query<PageQuery>) -> Reply {
    list(page(query.0).of(app.hypervisors.hosts(&by), |host| host.name.as_str())?, render::host)
}

/// Show a hypervisor.
#[utoipa::path(responses((status = 200, body = Host)))]
#[get("/operator/hosts/{name}")]
async fn get_host(by: AsOperator, app: Data<App>, name: Path<String>) -> Reply {
    ok(render::host(app.hypervisors.host(&by, &name.parse()?)?))
}

/// Cordon, drain or open a hypervisor.
#[utoipa::path(request_body = HostChange, responses((status = 200, body = Host)))]
#[patch("/operator/hosts/{name}")]
async fn change_host(by: AsOperator, app: Data<App>, name: Path<String>, body: Json<HostChange>) -> Reply {
    let intent = match body.0.scheduling {
        Scheduling::Open => Intent::Open,
        Scheduling::Cordoned => Intent::Cordoned,
        Scheduling::Draining => Intent::Draining,
    };
    ok(render::host(app.hypervisors.set_intent(&by, &name.parse()?, intent).await?))
}

/// Remove a hypervisor, unless it has guests or disks.
#[utoipa::path(params(HostRemoval), responses((status = 204)))]
#[delete("/operator/hosts/{name}")]
async fn remove_host(by: AsOperator, app: Data<App>, name: Path<String>, query: Query<HostRemoval>) -> Reply {
    let host = app.hypervisors.host(&by, &name.parse()?)?;
    if query.force != Some(true) && (host.guests > 0 || app.provisioner.has_anything_on(&host.id.to_string()).await?) {
        let why = format!("tenants have guests or disks on {name}; with force, those are given up as lost");
        return Err(Code::InUse.because(why).into());
    }
    app.hypervisors.remove_host(&by, &host.name).await?;
    app.provisioner.write_off_volumes_on(&host.id.to_string()).await?;
    deleted()
}

/// Reset a quarantined GPU again, and offer it if that works.
#[utoipa::path(responses((status = 200, body = Host)))]
#[post("/operator/hosts/{name}/gpus/{address}/release")]
async fn release_gpu(by: AsOperator, app: Data<App>, path: Path<(String, String)>, _: Json<NoFields>) -> Reply {
    let (name, address) = path.into_inner();
    ok(render::host(app.hypervisors.release_gpu(&by, &name.parse()?, address).await?))
}

/// For `anser-host join`, which signs its request with its token.
#[utoipa::path(tag = "server", security(()), request_body = Object, responses((status = 200, body = Object)))]
#[post("/hosts/join")]
async fn join_as_host(app: Data<App>, request: HttpRequest, body: Json<join::Request>) -> Reply {
    ok(app.hypervisors.join(body.0, request.peer_addr().map(|peer| peer.ip())).await?)
}
