use actix_web::{
    delete, get, put,
    web::{Data, Path, Payload, Query},
};
use anser_client::types::{Firmware, Image, List, NewImage, PageQuery};
use utoipa_actix_web::service_config::ServiceConfig;

use super::incoming;
use crate::{
    http::{
        api::{Reply, deleted, list, ok, page},
        auth::{AsOperator, Can, Read},
        render,
    },
    server::App,
};

pub fn routes(config: &mut ServiceConfig) {
    config.service(list_images).service(list_all_images).service(put_image).service(delete_image);
}

fn some(images: Vec<anser_libvirt::Image>, query: PageQuery) -> Reply {
    list(page(query).of(images, |image| image.name.as_str())?, render::image)
}

/// List the images that VMs can be made from.
#[utoipa::path(tag = "vms", security(("tenant" = ["read"])), params(PageQuery), responses((status = 200, body = List<Image>)))]
#[get("/images")]
async fn list_images(_: Can<Read>, app: Data<App>, query: Query<PageQuery>) -> Reply {
    some(app.hypervisors.images(false), query.0)
}

/// List the images, the runner's among them.
#[utoipa::path(params(PageQuery), responses((status = 200, body = List<Image>)))]
#[get("/operator/images")]
async fn list_all_images(_: AsOperator, app: Data<App>, query: Query<PageQuery>) -> Reply {
    some(app.hypervisors.images(true), query.0)
}

/// Add or replace a qcow2 image. VMs that were made from the one before are not changed.
#[utoipa::path(params(NewImage), request_body(content(("application/octet-stream"))), responses((status = 200, body = Image)))]
#[put("/operator/images/{name}")]
async fn put_image(by: AsOperator, app: Data<App>, name: Path<String>, query: Query<NewImage>, body: Payload) -> Reply {
    let NewImage { sha256, firmware, user } = query.0;
    let new =
        anser_libvirt::NewImage { name: name.parse()?, sha256, needs_bios: firmware == Some(Firmware::Bios), user };
    ok(render::image(app.hypervisors.put_image(&by, new, incoming(body)).await?))
}

/// Delete an image. VMs that were made from it are not changed.
#[utoipa::path(responses((status = 204)))]
#[delete("/operator/images/{name}")]
async fn delete_image(by: AsOperator, app: Data<App>, name: Path<String>) -> Reply {
    app.hypervisors.delete_image(&by, &name.parse()?).await?;
    deleted()
}
