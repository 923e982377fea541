use std::sync::Arc;

use actix_web::{
    HttpRequest, delete, get, put,
    web::{Data, Path, Payload},
};
use anser_base::{Code, Name};
use anser_client::types::{self, Tuning, TuningRequest};
use anser_tensor::{Precision, Provider, Signature, oip};
use utoipa_actix_web::service_config::ServiceConfig;

use super::{Reply, deleted, ok, render};
use crate::{
    http::{
        auth::{Can, Deploy, Read},
        body,
    },
    server::App,
};

const MAX_BODY_BYTES: usize = 16 << 20;

pub fn routes(config: &mut ServiceConfig) {
    config.service(tune_endpoint).service(get_tuning).service(delete_tuning);
}

/// Find the fastest way to run an endpoint's stable version, and use it.
///
/// The reply can take minutes. The endpoint serves on meanwhile.
#[utoipa::path(tag = "endpoints", security(("tenant" = ["deploy"])), request_body = TuningRequest, responses((status = 200, body = Tuning)))]
#[put("/endpoints/{name}/tuning")]
async fn tune_endpoint(
    by: Can<Deploy>,
    app: Data<App>,
    name: Path<String>,
    http: HttpRequest,
    payload: Payload,
) -> Reply {
    let revision = app.serving.revision(by.tenant(), name.parse::<Name>()?.as_str(), None)?;
    let (share, tuned) = (app.serving.share(&by), Arc::clone(&revision));
    let bytes = body::read(&http, &mut payload.into_inner(), MAX_BODY_BYTES, |length| share.hold(length)).await?;
    let request = share.work(true, move || decode(&bytes, &tuned.signature)).await?;
    ok(render::tuning(&app.serving.tune(&by, &revision, request).await?))
}

fn decode(bytes: &[u8], signature: &Signature) -> anser_base::Result<anser_serving::TuningRequest> {
    let TuningRequest { providers, precisions, tolerance, sample, dry_run } = body::parse(bytes)?;
    let text = sample.map(|json| serde_json::from_str::<String>(json.get()).unwrap_or_else(|_| json.get().into()));
    let sample = text.map(|text| oip::decode(text.into(), None, signature));
    let sample =
        sample.transpose().map_err(|why| Code::InvalidRequest.because(format!("the sample is not valid: {why}")))?;
    let provider = |provider| match provider {
        types::Provider::Cpu => Provider::Cpu,
        types::Provider::OpenVino => Provider::OpenVino,
        types::Provider::Cuda => Provider::Cuda,
        types::Provider::TensorRt => Provider::TensorRt,
    };
    let precision = |precision| match precision {
        types::Precision::Original => Precision::Original,
        types::Precision::Int8 => Precision::Int8,
    };
    Ok(anser_serving::TuningRequest {
        providers: providers.into_iter().map(provider).collect(),
        precisions: precisions.into_iter().map(precision).collect(),
        tolerance,
        sample: sample.map(|request| request.inputs),
        dry_run,
    })
}

/// Show the tuning that an endpoint's stable version runs with.
#[utoipa::path(tag = "endpoints", security(("tenant" = ["read"])), responses((status = 200, body = Tuning)))]
#[get("/endpoints/{name}/tuning")]
async fn get_tuning(by: Can<Read>, app: Data<App>, name: Path<String>) -> Reply {
    ok(render::tuning(app.serving.revision(by.tenant(), name.parse::<Name>()?.as_str(), None)?.tuning()?))
}

/// Run an endpoint's stable version untuned again.
#[utoipa::path(tag = "endpoints", security(("tenant" = ["deploy"])), responses((status = 204)))]
#[delete("/endpoints/{name}/tuning")]
async fn delete_tuning(by: Can<Deploy>, app: Data<App>, name: Path<String>) -> Reply {
    app.serving.untune(&by, &name.parse()?).await?;
    deleted()
}
