//! TensorFlow Serving's REST API, under `/v1/models`. Its "model" is our endpoint.

use actix_web::{HttpRequest, HttpResponse, dev::Payload, get, post, web::Data};
use anser_serving::{Interface, Revision, State};
use anser_tensor::{TensorSpec, tf_serving};
use serde_json::{Map, Value, json};
use utoipa_actix_web::service_config::ServiceConfig;

use super::{
    auth,
    endpoint_calls::{Result, about_an_endpoint, endpoint_in, inference_on_an_endpoint},
    transfer::{self, Received},
};
use crate::server::App;

pub fn routes(config: &mut ServiceConfig) {
    config.service(tf_predict).service(tf_predict_version);
    config.service(tf_status).service(tf_version_status).service(tf_metadata).service(tf_version_metadata);
}

inference_on_an_endpoint! {
    /// Run an endpoint's model on `instances` or `inputs`.
    predict: tf_predict at "/{name}:predict", tf_predict_version at "/{name}/versions/{version}:predict"
}

about_an_endpoint! {
    /// An endpoint's state, in TensorFlow Serving's form.
    status: tf_status at "/{name}", tf_version_status at "/{name}/versions/{version}";
    /// An endpoint's inputs and outputs, as the signature `serving_default`.
    metadata: tf_metadata at "/{name}/metadata", tf_version_metadata at "/{name}/versions/{version}/metadata";
}

async fn predict(app: &App, request: &HttpRequest, payload: &mut Payload) -> Result<HttpResponse> {
    let (name, version) = endpoint_in(request);
    let (permit, charge) = app.admit(&auth::member(app, request)?, name, version, Interface::Tensors).await?;
    let body = Received::read(request, payload, app.max_request_bytes, &permit).await?;

    let (slow, held) = (body.is_slow(None), permit.clone());
    let decode = move || {
        body.decode(&held, |bytes| tf_serving::decode(&bytes, &held.revision().signature), |(inputs, _)| inputs)
    };
    let (inputs, layout) = permit.work(slow, decode).await?;

    permit.expect_overhead(tf_serving::overhead);
    let outputs = app.infer(&permit, charge, inputs, None).await?;
    let answer = transfer::answer(request, permit, outputs, move |permit, outputs| {
        (tf_serving::encode(&permit.revision().signature, layout, outputs.tensors), None)
    });
    Ok(answer.await?)
}

fn status(revision: &Revision) -> Result<Value> {
    let (state, code, message) = match revision.state() {
        State::Ready | State::Asleep => ("AVAILABLE", "OK", String::new()),
        State::Loading => ("LOADING", "OK", String::new()),
        State::Failed(reason) => ("END", "UNAVAILABLE", reason),
    };
    let (version, status) = (revision.version.to_string(), json!({"error_code": code, "error_message": message}));
    Ok(json!({"model_version_status": [{"version": version, "state": state, "status": status}]}))
}

/// Protobuf's JSON writes 64-bit numbers as strings.
fn metadata(revision: &Revision) -> Result<Value> {
    let tensor = |spec: &TensorSpec| {
        let sizes = spec.wire_shape().into_iter().filter(|_| spec.dims.is_some());
        let dim: Vec<_> = sizes.map(|size| json!({"size": size.to_string(), "name": ""})).collect();
        let shape = json!({"dim": dim, "unknown_rank": spec.dims.is_none()});
        (
            spec.name.clone(),
            json!({"dtype": tf_serving::dtype(spec.datatype), "tensor_shape": shape, "name": spec.name}),
        )
    };
    let signature = json!({
        "inputs": revision.signature.inputs.iter().map(tensor).collect::<Map<_, _>>(),
        "outputs": revision.signature.outputs.iter().map(tensor).collect::<Map<_, _>>(),
        "method_name": "tensorflow/serving/predict",
    });
    Ok(json!({
        "model_spec": {"name": revision.name, "signature_name": "", "version": revision.version.to_string()},
        "metadata": {"signature_def": {"signature_def": {tf_serving::SIGNATURE: signature}}},
    }))
}
