use actix_web::{
    HttpRequest, delete, get, post,
    web::{Data, Path, Payload, Query},
};
use anser_client::types::{self, List, LogQuery, NewSnapshot, NewVm, PageQuery, Reboot, Snapshot, Workload};
use anser_provisioner::Kind;
use utoipa_actix_web::service_config::ServiceConfig;

use super::{log, setup, tunnel};
use crate::{
    http::{
        api::{NoFields, Reply, billing::parsed, created, deleted, list, ok, page},
        auth::{Can, Read, Run},
        body::Json,
        render,
    },
    server::App,
};

pub fn routes(config: &mut ServiceConfig) {
    config.service(create_vm).service(list_vms).service(get_vm).service(read_vm_log).service(delete_vm);
    config.service(stop_vm).service(start_vm).service(reboot_vm).service(open_vm_tunnel);
    config.service(create_snapshot).service(list_snapshots).service(restore_snapshot).service(delete_snapshot);
}

/// Create a VM, and start it.
#[utoipa::path(tag = "vms", security(("tenant" = ["run"])), request_body = NewVm, responses((status = 201, body = Workload)))]
#[post("/vms")]
async fn create_vm(by: Can<Run>, app: Data<App>, body: Json<NewVm>) -> Reply {
    let NewVm { name, image, cpu, memory_bytes, gpu, gpu_type, disk_bytes, ssh_keys, user_data, volumes, labels } =
        body.0;
    let setup = setup(&app, types::Setup { cpu, memory_bytes, gpu, gpu_type, volumes, labels, ..Default::default() })?;
    let new = anser_provisioner::NewVm { name: parsed(name)?, image, setup, disk_bytes, ssh_keys, user_data };
    created(render::workload(app.provisioner.create_vm(&by, new).await?))
}

/// List the tenant's VMs, newest first.
#[utoipa::path(tag = "vms", security(("tenant" = ["read"])), params(PageQuery), responses((status = 200, body = List<Workload>)))]
#[get("/vms")]
async fn list_vms(by: Can<Read>, app: Data<App>, query: Query<PageQuery>) -> Reply {
    list(app.provisioner.list_workloads(by.tenant(), Kind::Vm, &page(query.0)).await?, render::workload)
}

/// Show a VM.
#[utoipa::path(tag = "vms", security(("tenant" = ["read"])), responses((status = 200, body = Workload)))]
#[get("/vms/{name}")]
async fn get_vm(by: Can<Read>, app: Data<App>, name: Path<String>) -> Reply {
    ok(render::workload(app.provisioner.workload(by.tenant(), Kind::Vm, &name.parse()?).await?))
}

/// Read what a VM's serial console has printed, or follow it.
#[utoipa::path(tag = "vms", security(("tenant" = ["read"])), params(LogQuery), responses((status = 200, content(("text/plain")))))]
#[get("/vms/{name}/logs")]
async fn read_vm_log(by: Can<Read>, app: Data<App>, name: Path<String>, query: Query<LogQuery>) -> Reply {
    log(app, by.0, Kind::Vm, &name, query.0).await
}

/// Delete a VM that has ended, with its disk and its snapshots.
#[utoipa::path(tag = "vms", security(("tenant" = ["run"])), responses((status = 204)))]
#[delete("/vms/{name}")]
async fn delete_vm(by: Can<Run>, app: Data<App>, name: Path<String>) -> Reply {
    app.provisioner.delete_workload(&by, Kind::Vm, &name.parse()?).await?;
    deleted()
}

/// Shut a VM down, and free its GPUs. Its disk stays.
#[utoipa::path(tag = "vms", security(("tenant" = ["run"])), responses((status = 200, body = Workload)))]
#[post("/vms/{name}/stop")]
async fn stop_vm(by: Can<Run>, app: Data<App>, name: Path<String>, _: Json<NoFields>) -> Reply {
    ok(render::workload(app.provisioner.stop_workload(&by, Kind::Vm, &name.parse()?).await?))
}

/// Start a VM again.
#[utoipa::path(tag = "vms", security(("tenant" = ["run"])), responses((status = 200, body = Workload)))]
#[post("/vms/{name}/start")]
async fn start_vm(by: Can<Run>, app: Data<App>, name: Path<String>, _: Json<NoFields>) -> Reply {
    ok(render::workload(app.provisioner.start_workload(&by, Kind::Vm, &name.parse()?).await?))
}

/// Reboot a running VM. It keeps its GPUs.
#[utoipa::path(tag = "vms", security(("tenant" = ["run"])), request_body = Reboot, responses((status = 200, body = Workload)))]
#[post("/vms/{name}/reboot")]
async fn reboot_vm(by: Can<Run>, app: Data<App>, name: Path<String>, body: Json<Reboot>) -> Reply {
    ok(render::workload(app.provisioner.reboot_vm(&by, &name.parse()?, body.0.hard).await?))
}

/// Connect to a VM's `ssh`, `vnc` or serial `console`, as a WebSocket whose binary messages are the connection's bytes.
#[utoipa::path(tag = "vms", security(("tenant" = ["run"])), responses((status = 101)))]
#[get("/vms/{name}/tunnels/{service}")]
async fn open_vm_tunnel(
    by: Can<Run>,
    app: Data<App>,
    path: Path<(String, String)>,
    request: HttpRequest,
    body: Payload,
) -> Reply {
    tunnel::open(by.0, app, Kind::Vm, path.into_inner(), request, body).await
}

/// Copy a VM's disk. A running VM is paused meanwhile.
#[utoipa::path(tag = "vms", security(("tenant" = ["run"])), request_body = NewSnapshot, responses((status = 201, body = Snapshot)))]
#[post("/vms/{name}/snapshots")]
async fn create_snapshot(by: Can<Run>, app: Data<App>, name: Path<String>, body: Json<NewSnapshot>) -> Reply {
    created(render::snapshot(app.provisioner.create_snapshot(&by, &name.parse()?, &body.0.name.parse()?).await?))
}

/// List a VM's snapshots, oldest first.
#[utoipa::path(tag = "vms", security(("tenant" = ["read"])), params(PageQuery), responses((status = 200, body = List<Snapshot>)))]
#[get("/vms/{name}/snapshots")]
async fn list_snapshots(by: Can<Read>, app: Data<App>, name: Path<String>, query: Query<PageQuery>) -> Reply {
    list(app.provisioner.list_snapshots(by.tenant(), &name.parse()?, &page(query.0)).await?, render::snapshot)
}

/// Put a stopped VM's disk back as it was.
#[utoipa::path(tag = "vms", security(("tenant" = ["run"])), responses((status = 200, body = Snapshot)))]
#[post("/vms/{name}/snapshots/{snapshot}/restore")]
async fn restore_snapshot(by: Can<Run>, app: Data<App>, path: Path<(String, String)>, _: Json<NoFields>) -> Reply {
    ok(render::snapshot(app.provisioner.restore_snapshot(&by, &path.0.parse()?, &path.1.parse()?).await?))
}

/// Delete a snapshot.
#[utoipa::path(tag = "vms", security(("tenant" = ["run"])), responses((status = 204)))]
#[delete("/vms/{name}/snapshots/{snapshot}")]
async fn delete_snapshot(by: Can<Run>, app: Data<App>, path: Path<(String, String)>) -> Reply {
    app.provisioner.delete_snapshot(&by, &path.0.parse()?, &path.1.parse()?).await?;
    deleted()
}
