use actix_web::{
    delete, get,
    http::header::HeaderName,
    post, put,
    web::{Data, Path, Query},
};
use anser_base::Code;
use anser_client::types::{self, Deployment, Endpoint, List, LogQuery, MetricSeries, PageQuery};
use anser_serving::{Batching, Options, Resources, Traffic};
use futures_util::StreamExt;
use utoipa_actix_web::service_config::ServiceConfig;

use super::{NoFields, Reply, deleted, list, ok, page, render, thousandths, workloads::log_response};
use crate::{
    http::{
        auth::{Can, Deploy, Read},
        body::Json,
    },
    server::App,
};

pub fn routes(config: &mut ServiceConfig) {
    config.service(list_endpoints).service(get_endpoint).service(deploy_endpoint).service(delete_endpoint);
    config.service(promote_candidate).service(roll_back_endpoint).service(get_metric_series).service(read_endpoint_log);
}

/// List the tenant's endpoints.
#[utoipa::path(tag = "endpoints", security(("tenant" = ["read"])), params(PageQuery), responses((status = 200, body = List<Endpoint>)))]
#[get("/endpoints")]
async fn list_endpoints(by: Can<Read>, app: Data<App>, query: Query<PageQuery>) -> Reply {
    list(app.serving.list_endpoints(by.tenant(), &page(query.0)).await?, render::endpoint)
}

/// Show an endpoint.
#[utoipa::path(tag = "endpoints", security(("tenant" = ["read"])), responses((status = 200, body = Endpoint)))]
#[get("/endpoints/{name}")]
async fn get_endpoint(by: Can<Read>, app: Data<App>, name: Path<String>) -> Reply {
    ok(render::endpoint(app.serving.endpoint(by.tenant(), &name.parse()?).await?))
}

/// Create or change an endpoint.
///
/// The reply comes once it serves. If the model does not load, the reply is 422 with the engine's
/// reason, and the endpoint is as before.
#[utoipa::path(tag = "endpoints", security(("tenant" = ["deploy"])), request_body = Deployment, responses((status = 200, body = Endpoint)))]
#[put("/endpoints/{name}")]
async fn deploy_endpoint(by: Can<Deploy>, app: Data<App>, name: Path<String>, body: Json<Deployment>) -> Reply {
    let Deployment {
        model,
        version,
        canary_percent,
        shadow_percent,
        batching,
        max_batch_rows,
        latency_target_ms,
        timeout_ms,
        max_queue,
        max_wait_ms,
        min_replicas,
        max_replicas,
        idle_timeout_seconds,
        cpu,
        memory_bytes,
        gpu,
        gpu_type,
        isolation,
        labels,
    } = body.0;
    let labels = super::labels(labels)?;
    let (cpu_millis, gpu_millis) = (thousandths("cpu", cpu)?, thousandths("gpu", gpu)?);
    let gpu_type = gpu_type.map(TryInto::try_into).transpose()?;
    let traffic = match (canary_percent, shadow_percent) {
        (Some(_), Some(_)) => {
            return Err(Code::InvalidRequest.because("a candidate is a canary or a shadow, not both").into());
        }
        (canary, shadow) => canary.map(Traffic::Canary).or(shadow.map(Traffic::Shadow)),
    };
    let options = |old: Options| Options {
        batching: match batching {
            None => old.batching,
            Some(types::Batching::Auto) => Batching::Auto,
            Some(types::Batching::On) => Batching::On,
            Some(types::Batching::Off) => Batching::Off,
        },
        max_batch_rows: max_batch_rows.unwrap_or(old.max_batch_rows),
        latency_target_ms: latency_target_ms.unwrap_or(old.latency_target_ms),
        timeout_ms: timeout_ms.unwrap_or(old.timeout_ms),
        max_queue: max_queue.unwrap_or(old.max_queue),
        max_wait_ms: max_wait_ms.unwrap_or(old.max_wait_ms),
        min_replicas: min_replicas.unwrap_or(old.min_replicas),
        max_replicas: max_replicas.or(old.max_replicas),
        idle_timeout_seconds: idle_timeout_seconds.unwrap_or(old.idle_timeout_seconds),
        labels: old.labels.changed(labels),
        resources: Resources {
            cpu_millis: cpu_millis.unwrap_or(old.resources.cpu_millis),
            memory_bytes: memory_bytes.unwrap_or(old.resources.memory_bytes),
            gpu_millis: gpu_millis.unwrap_or(old.resources.gpu_millis),
            gpu_type: gpu_type.or(old.resources.gpu_type.filter(|_| gpu_millis != Some(0))),
            isolation: isolation.map_or(old.resources.isolation, super::workloads::isolation),
        },
    };
    let wanted =
        anser_serving::Deployment { model: model.map(TryInto::try_into).transpose()?, version, traffic, options };
    ok(render::endpoint(app.serving.deploy(&by, name.parse()?, wanted).await?))
}

/// Give an endpoint's candidate all the traffic.
#[utoipa::path(tag = "endpoints", security(("tenant" = ["deploy"])), responses((status = 200, body = Endpoint)))]
#[post("/endpoints/{name}/promote")]
async fn promote_candidate(by: Can<Deploy>, app: Data<App>, name: Path<String>, _: Json<NoFields>) -> Reply {
    ok(render::endpoint(app.serving.promote(&by, name.parse()?).await?))
}

/// Drop an endpoint's candidate, or if it has none return to its previous version.
#[utoipa::path(tag = "endpoints", security(("tenant" = ["deploy"])), responses((status = 200, body = Endpoint)))]
#[post("/endpoints/{name}/rollback")]
async fn roll_back_endpoint(by: Can<Deploy>, app: Data<App>, name: Path<String>, _: Json<NoFields>) -> Reply {
    ok(render::endpoint(app.serving.roll_back(&by, name.parse()?).await?))
}

/// An endpoint's rate, errors, queue time, run time and batch size over the last hour.
#[utoipa::path(tag = "endpoints", security(("tenant" = ["read"])), responses((status = 200, body = MetricSeries)))]
#[get("/endpoints/{name}/metrics")]
async fn get_metric_series(by: Can<Read>, app: Data<App>, name: Path<String>) -> Reply {
    ok(render::series(&app.serving.history(by.tenant(), &name.parse()?)?))
}

/// Read the last MiB of what the replicas of an endpoint that runs code have printed.
///
/// The header `Anser-Log-Offset` has the offset of the reply's first byte.
#[utoipa::path(
    tag = "endpoints",
    security(("tenant" = ["read"])),
    params(LogQuery),
    responses((status = 200, content(("text/plain")))),
)]
#[get("/endpoints/{name}/logs")]
async fn read_endpoint_log(by: Can<Read>, app: Data<App>, name: Path<String>, query: Query<LogQuery>) -> Reply {
    let (LogQuery { offset, follow }, permit) = (query.0, app.provisioner.stream_permit(by.tenant())?);
    let (start, chunks) = app.serving.log(by.tenant(), &name.parse()?, offset.unwrap_or(0), follow.unwrap_or(false))?;
    let mut response = log_response(app, by.0, chunks.inspect(move |_| _ = &permit).map(Ok));
    response.headers_mut().insert(HeaderName::from_static("anser-log-offset"), start.into());
    Ok(response)
}

/// Delete an endpoint.
///
/// Requests that it has accepted are still answered. Its model stays.
#[utoipa::path(tag = "endpoints", security(("tenant" = ["deploy"])), responses((status = 204)))]
#[delete("/endpoints/{name}")]
async fn delete_endpoint(by: Can<Deploy>, app: Data<App>, name: Path<String>) -> Reply {
    app.serving.delete_endpoint(&by, &name.parse()?).await?;
    deleted()
}
