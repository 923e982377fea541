use std::sync::Arc;

use actix_web::{
    HttpRequest, HttpResponse, delete, get, patch, post,
    web::{Data, Path, Payload, Query},
};
use anser_base::{Error, Page, PageRequest, Result};
use anser_client::types::{
    Index, IndexChange, IndexMetric, IndexStorage, List, NewIndex, PageQuery, VectorCount, VectorDeletion, VectorItem,
    VectorWrite, VectorsQuery,
};
use anser_index::{Metric, Storage};
use anser_serving::Options;
use anser_tensor::vectors;
use utoipa_actix_web::service_config::ServiceConfig;

use super::{NoFields, Reply, created, deleted, labels, list, ok, page, render};
use crate::{
    http::{
        auth::{Can, Deploy, Read},
        body::{self, Json},
        search,
        transfer::{self, Received},
    },
    server::App,
};

pub const WRITE_ROUTE: &str = "/api/v1/indexes/{name}/vectors";
pub const DELETE_ROUTE: &str = "/api/v1/indexes/{name}/delete";
/// Room for the most ids, each of the greatest length.
pub const MAX_DELETION_BYTES: usize = 8 << 20;

pub fn routes(config: &mut ServiceConfig) {
    config.service(create_index).service(list_indexes).service(get_index).service(update_index);
    config.service(rebuild_index).service(delete_index).service(write_vectors).service(list_vectors);
    config.service(get_vector).service(delete_vector).service(delete_vectors);
    config.service(search::search_index).service(search::search_index_batch);
}

/// The most vectors in a write, as JSON numbers, are larger than any one inference request.
pub fn max_write_bytes(app: &App) -> usize {
    4 * app.max_request_bytes
}

/// Create a vector index.
#[utoipa::path(tag = "indexes", security(("tenant" = ["deploy"])), request_body = NewIndex, responses((status = 201, body = Index)))]
#[post("/indexes")]
async fn create_index(by: Can<Deploy>, app: Data<App>, Json(it): Json<NewIndex>) -> Reply {
    let NewIndex { min_replicas, max_replicas, idle_timeout_seconds, labels, .. } = it;
    let new = anser_serving::NewIndex {
        name: it.name.try_into().map_err(|error: Error| error.at("name"))?,
        dimension: it.dimension.map(|dimension| dimension as usize),
        metric: match it.metric.unwrap_or_default() {
            IndexMetric::Cosine => Metric::Cosine,
            IndexMetric::Dot => Metric::Dot,
            IndexMetric::L2 => Metric::L2,
        },
        storage: match it.storage.unwrap_or_default() {
            IndexStorage::F32 => Storage::F32,
            IndexStorage::F16 => Storage::F16,
            IndexStorage::I8 => Storage::I8,
        },
        embeddings_endpoint: it.embeddings_endpoint.map(TryInto::try_into).transpose()?,
        options: change(IndexChange { min_replicas, max_replicas, idle_timeout_seconds, labels })?(Options::default()),
    };
    created(render::index(app.serving.create_index(&by, new).await?))
}

/// List the tenant's indexes.
#[utoipa::path(tag = "indexes", security(("tenant" = ["read"])), params(PageQuery), responses((status = 200, body = List<Index>)))]
#[get("/indexes")]
async fn list_indexes(by: Can<Read>, app: Data<App>, query: Query<PageQuery>) -> Reply {
    list(app.serving.list_indexes(by.tenant(), &page(query.0)).await?, render::index)
}

/// Show an index.
#[utoipa::path(tag = "indexes", security(("tenant" = ["read"])), responses((status = 200, body = Index)))]
#[get("/indexes/{name}")]
async fn get_index(by: Can<Read>, app: Data<App>, name: Path<String>) -> Reply {
    ok(render::index(app.serving.index(by.tenant(), &name.parse()?).await?))
}

/// Change how an index scales, or its labels.
#[utoipa::path(tag = "indexes", security(("tenant" = ["deploy"])), request_body = IndexChange, responses((status = 200, body = Index)))]
#[patch("/indexes/{name}")]
async fn update_index(by: Can<Deploy>, app: Data<App>, name: Path<String>, body: Json<IndexChange>) -> Reply {
    ok(render::index(app.serving.change_index(&by, &name.parse()?, change(body.0)?).await?))
}

/// Begin to make an index's graph anew from its stored vectors. The old one answers until then.
#[utoipa::path(tag = "indexes", security(("tenant" = ["deploy"])), responses((status = 200, body = Index)))]
#[post("/indexes/{name}/rebuild")]
async fn rebuild_index(by: Can<Deploy>, app: Data<App>, name: Path<String>, _: Json<NoFields>) -> Reply {
    ok(render::index(app.serving.rebuild_index(&by, &name.parse()?).await?))
}

/// Delete an index and its vectors.
#[utoipa::path(tag = "indexes", security(("tenant" = ["deploy"])), responses((status = 204)))]
#[delete("/indexes/{name}")]
async fn delete_index(by: Can<Deploy>, app: Data<App>, name: Path<String>) -> Reply {
    app.serving.delete_index(&by, &name.parse()?).await?;
    deleted()
}

/// Add or replace vectors, all or none. They are then durable, and the next search finds them.
#[utoipa::path(tag = "indexes", security(("tenant" = ["deploy"])), request_body = VectorWrite, responses((status = 200, body = VectorCount)))]
#[post("/indexes/{name}/vectors")]
async fn write_vectors(
    by: Can<Deploy>,
    app: Data<App>,
    name: Path<String>,
    request: HttpRequest,
    payload: Payload,
) -> Reply {
    let (name, share) = (name.parse()?, Arc::new(app.serving.share(&by)));
    let body = Received::read(&request, &mut payload.into_inner(), max_write_bytes(&app), &share).await?;
    let (slow, held) = (body.is_slow(None), Arc::clone(&share));
    let entries = share.work(slow, move || body.decode(&held, |bytes| vectors::decode_write(&bytes), |_| &[])).await?;
    ok(VectorCount { count: app.serving.write_vectors(&by, &name, entries, &share).await? as u64 })
}

/// List an index's vectors, in the order of their ids.
#[utoipa::path(tag = "indexes", security(("tenant" = ["read"])), params(VectorsQuery), responses((status = 200, body = List<VectorItem>)))]
#[get("/indexes/{name}/vectors")]
async fn list_vectors(by: Can<Read>, app: Data<App>, name: Path<String>, query: Query<VectorsQuery>) -> Reply {
    let VectorsQuery { cursor, limit, base64 } = query.0;
    let vectors = app.serving.list_vectors(by.tenant(), &name.parse()?, &PageRequest { cursor, limit }).await?;
    let write = move || {
        let Page { items, next } = vectors.map(|it| render::vector(it, base64.unwrap_or(false)));
        serde_json::to_vec(&List { items, next }).map_err(Error::internal)
    };
    let share = app.serving.share(&by);
    let json = share.work(true, write).await?;
    share.hold(json.len())?;
    Ok(HttpResponse::Ok().content_type("application/json").body(transfer::holding(share, json.into())))
}

/// Show a vector as it is stored.
#[utoipa::path(tag = "indexes", security(("tenant" = ["read"])), responses((status = 200, body = VectorItem)))]
#[get("/indexes/{name}/vectors/{id}")]
async fn get_vector(by: Can<Read>, app: Data<App>, path: Path<(String, String)>) -> Reply {
    ok(render::vector(app.serving.vector(by.tenant(), &path.0.parse()?, &path.1).await?, false))
}

/// Delete a vector.
#[utoipa::path(tag = "indexes", security(("tenant" = ["deploy"])), responses((status = 204)))]
#[delete("/indexes/{name}/vectors/{id}")]
async fn delete_vector(by: Can<Deploy>, app: Data<App>, path: Path<(String, String)>) -> Reply {
    match app.serving.delete_vectors(&by, &path.0.parse()?, vec![path.1.clone()]).await? {
        0 => Err(Error::not_found("vector", &path.1).into()),
        _ => deleted(),
    }
}

/// Delete vectors by their ids.
#[utoipa::path(tag = "indexes", security(("tenant" = ["deploy"])), request_body = VectorDeletion, responses((status = 200, body = VectorCount)))]
#[post("/indexes/{name}/delete")]
async fn delete_vectors(
    by: Can<Deploy>,
    app: Data<App>,
    name: Path<String>,
    request: HttpRequest,
    payload: Payload,
) -> Reply {
    let share = app.serving.share(&by);
    let body = body::read(&request, &mut payload.into_inner(), MAX_DELETION_BYTES, |bytes| share.hold(bytes)).await?;
    let VectorDeletion { ids } = share.work(true, move || body::parse(&body)).await?;
    ok(VectorCount { count: app.serving.delete_vectors(&by, &name.parse()?, ids).await? })
}

fn change(change: IndexChange) -> Result<impl FnOnce(Options) -> Options> {
    let labels = labels(change.labels)?;
    Ok(move |old: Options| Options {
        min_replicas: change.min_replicas.unwrap_or(old.min_replicas),
        max_replicas: change.max_replicas.or(old.max_replicas),
        idle_timeout_seconds: change.idle_timeout_seconds.unwrap_or(old.idle_timeout_seconds),
        labels: old.labels.changed(labels),
        ..old
    })
}
