use std::sync::Arc;

use anser_base::{Error, Result};
use anser_serving::{Interface, Permit, Share};
use anser_tenants::{Member, Permission};
use anser_tensor::oip::{
    self,
    grpc::{Envelope, InferResponse},
};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use prost::Message;
use tonic::{
    Status, Streaming,
    body::Body,
    codegen::http::{Request, Response},
};

use super::wire;
use crate::{
    inference::{INLINE_BYTES, expect, invalid, is_large},
    server::App,
};

/// How many of one stream's requests are under way at once. Their answers still come in order.
const STREAM_WINDOW: usize = 256;
const STREAM_PATH: &str = "/inference.GRPCInferenceService/ModelStreamInfer";

#[derive(Message)]
struct StreamResponse {
    #[prost(string, tag = "1")]
    error_message: String,
    #[prost(message, required, tag = "2")]
    infer_response: InferResponse,
}

pub async fn unary(app: &App, request: Request<Body>) -> Result<Response<Body>, Status> {
    let (member, request, arriving) = begin(app, request).map_err(wire::status)?;
    let (limit, sending) = (app.max_request_bytes, Sending::default());
    let handle = async |messages| {
        let envelope =
            Envelope::open(wire::only_message(messages, limit).await?).map_err(invalid).map_err(wire::status)?;
        arriving.release();
        let (response, permit) = infer(app, &member, envelope).await.map_err(wire::status)?;
        sending.add(permit);
        Ok(stream::iter([Ok(response)]))
    };
    let response = wire::call(request, limit, handle).await;
    Ok(sending.attach_to(response))
}

pub async fn stream(app: Arc<App>, request: Request<Body>) -> Result<Response<Body>, Status> {
    let (member, request, arriving) = begin(&app, request).map_err(wire::status)?;
    let (limit, headers, sending, mut largest) =
        (app.max_request_bytes, request.headers().clone(), Sending::default(), 0);
    let answer = move |message: Result<Bytes, Status>| {
        let taken = message.map_err(|error| wire::reading_failed(error, limit)).and_then(|message| {
            // tonic keeps the buffer of the largest message until the stream ends.
            largest = message.len().max(largest);
            arriving.release();
            let waiting = app.serving.share(&member);
            arriving.hold(largest).and_then(|()| waiting.hold(message.len())).map_err(wire::status)?;
            Ok((Envelope::open(message).map_err(invalid), waiting))
        });
        // The key may have ended since the stream began.
        let (member, visit, app) = (wire::member(&app, &headers), wire::begin_visit(&app, &headers), Arc::clone(&app));
        async move {
            // From here on the request's permit counts the message.
            let envelope = taken.map(|(envelope, _counted)| envelope)?;
            let id = envelope.as_ref().map(|envelope| format!("{:.1024}", envelope.id)).unwrap_or_default();
            let call = std::pin::pin!(async { infer(&app, &member?, envelope?).await });
            let Some(visit) = visit else { return Ok(call.await.map_err(|error| (id, error))) };
            let answer = visit.within(call).await;
            app.telemetry.end(&visit, answer.as_ref().map_or_else(|it| it.code.status(), |_| 200), "POST", STREAM_PATH);
            Ok(answer.map_err(|error| (id, error)))
        }
    };
    let sent = sending.clone();
    let respond = move |answer| match answer {
        Ok((infer_response, permit)) => {
            sent.add(permit);
            StreamResponse { error_message: String::new(), infer_response }
        }
        Err((id, Error { message, .. })) => {
            StreamResponse { error_message: message, infer_response: InferResponse { id, ..Default::default() } }
        }
    };
    let handle = async |messages: Streaming<Bytes>| Ok(messages.map(answer).buffered(STREAM_WINDOW).map_ok(respond));
    Ok(sending.attach_to(wire::call(request, limit, handle).await))
}

/// Checks the key, and counts the call's bytes against its tenant as they arrive, since its endpoint is not known yet.
fn begin(app: &App, request: Request<Body>) -> Result<(Member, Request<Body>, Arc<Share>)> {
    let member = wire::member(app, request.headers())?;
    member.require_on_some_endpoint(Permission::Infer)?;
    let share = Arc::new(app.serving.share(&member));
    let counted = Arc::clone(&share);
    Ok((member, request.map(|body| wire::map_data(body, move |data| counted.hold(data.len()).map(|()| data))), share))
}

/// The permits of answers that have been given to tonic. Each then goes with its answer's bytes, until those are sent.
#[derive(Clone, Default)]
struct Sending(Arc<Mutex<Vec<Permit>>>);

struct Unsent {
    data: Bytes,
    _permits: Vec<Permit>,
}

impl Sending {
    fn add(&self, permit: Permit) {
        self.0.lock().push(permit);
    }

    fn attach_to(self, response: Response<Body>) -> Response<Body> {
        let attach = move |data| Ok(Bytes::from_owner(Unsent { data, _permits: std::mem::take(&mut self.0.lock()) }));
        response.map(|body| wire::map_data(body, attach))
    }
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}

async fn infer(app: &App, member: &Member, envelope: Envelope) -> Result<(InferResponse, Permit)> {
    let version = Some(&*envelope.model_version).filter(|version| !version.is_empty());
    let (permit, charge) = app.admit(member, &envelope.model_name, version, Interface::Tensors).await?;
    permit.hold(envelope.footprint())?;

    let (slow, held) = (envelope.typed_bytes > INLINE_BYTES, permit.clone());
    let decode = move || envelope.decode(&held.revision().signature).map_err(invalid);
    let oip::Request { inputs, timeout, wanted } = permit.work(slow, decode).await?;

    expect(&permit, &wanted);
    let outputs = app.infer(&permit, charge, inputs, timeout).await?;

    let (slow, held) = (wanted.classifies() && is_large(&permit, &outputs), permit.clone());
    let response =
        permit.work(slow, move || Ok(oip::grpc::response(held.revision().served(), wanted, &outputs.tensors))).await?;
    Ok((response, permit))
}
