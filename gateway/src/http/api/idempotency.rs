//! Making a management call with an `Idempotency-Key` happen only once.

use std::sync::LazyLock;

use actix_web::{
    Error as HttpError, HttpMessage, HttpResponse,
    body::{BoxBody, to_bytes},
    dev::{ResourceDef, ServiceRequest, ServiceResponse},
    http::{Method, StatusCode},
    middleware::Next,
};
use anser_base::{Code, Error, Sha256};
use anser_client::types::{ModelFile, ModelVersion};
use anser_serving::Share;
use anser_tenants::{
    Caller,
    idempotency::{Attempt, Reply},
};
use bytes::Bytes;
use serde_json::{Value, json};

use super::{
    indexes,
    multipart::{Form, Receiver},
};
use crate::{
    http::{body, error::Problem},
    server::App,
};

/// Before routing, a request's own `match_pattern` ignores guards, and so finds the workspaces' origins.
static UPLOAD: LazyLock<ResourceDef> = LazyLock::new(|| ResourceDef::new(super::models::UPLOAD_ROUTE));
static VECTOR_WRITE: LazyLock<ResourceDef> = LazyLock::new(|| ResourceDef::new(indexes::WRITE_ROUTE));
static VECTOR_DELETION: LazyLock<ResourceDef> = LazyLock::new(|| ResourceDef::new(indexes::DELETE_ROUTE));

/// Names the call for a handler that stores it along with its effect.
#[derive(Clone)]
pub struct Reference(pub String);

pub async fn run_once(
    app: &App,
    caller: &Caller,
    mut request: ServiceRequest,
    next: Next<BoxBody>,
) -> Result<ServiceResponse, HttpError> {
    let key = request.headers().get("idempotency-key").filter(|_| request.method() == Method::POST).cloned();
    let Some(key) = key else { return next.call(request).await };

    // An upload is too large to hold, so a repeat of one is compared with the first as it arrives.
    let is_upload = UPLOAD.is_match(request.path());
    let (digest, share) = if is_upload { Default::default() } else { peek_body(app, caller, &mut request).await? };
    let call = [request.path().as_bytes(), b"\n", &digest].concat();
    let claim = match app.tenants.replays.begin(caller, key.as_bytes(), &call).await.map_err(Problem)? {
        Attempt::First(claim) => claim,
        Attempt::Repeat(Reply { status, body }) => {
            if is_upload {
                check_same_files(&mut request, &body).await.map_err(Problem)?;
            }
            let mut response = HttpResponse::build(StatusCode::from_u16(status).unwrap_or(StatusCode::OK));
            response.content_type("application/json").insert_header(("idempotent-replayed", "true"));
            return Ok(request.into_response(response.body(body)));
        }
    };
    // The handler counts the body again as it reads.
    drop(share);
    request.extensions_mut().insert(Reference(claim.reference()));

    // A call that failed did nothing, so it may be tried again.
    let response = next.call(request).await?;
    if !response.status().is_success() {
        return Ok(response);
    }
    let (request, (head, body)) = (response.request().clone(), HttpResponse::from(response).into_parts());
    let body = to_bytes(body).await.map_err(|error| Problem(Error::internal(error)))?;
    // The call has been made, and its caller must hear so even if the reply cannot be kept.
    let _ = claim.remember(Reply { status: head.status().as_u16(), body: body.to_vec() }).await;
    Ok(ServiceResponse::new(request, head.set_body(body).map_into_boxed_body()))
}

/// Reads the body and leaves it for the handler. Returns its hash, and for a large one what counts its memory.
async fn peek_body(
    app: &App,
    caller: &Caller,
    request: &mut ServiceRequest,
) -> Result<(Vec<u8>, Option<Share>), Problem> {
    let (head, payload) = request.parts_mut();
    let (limit, share) = match caller {
        Caller::Member(by) if VECTOR_WRITE.is_match(head.path()) => (indexes::max_write_bytes(app), Some(by)),
        Caller::Member(by) if VECTOR_DELETION.is_match(head.path()) => (indexes::MAX_DELETION_BYTES, Some(by)),
        _ => (body::MAX_JSON_BYTES, None),
    };
    let share = share.map(|member| app.serving.share(member));
    let body = body::read(head, payload, limit, |bytes| share.iter().try_for_each(|share| share.hold(bytes))).await?;
    request.set_payload(body.clone().into());
    let hash = move || {
        let mut hash = Sha256::default();
        hash.update(&body);
        Ok(hash.finish().to_vec())
    };
    Ok((if let Some(share) = &share { share.work(true, hash).await } else { hash() }?, share))
}

async fn check_same_files(request: &mut ServiceRequest, first_reply: &[u8]) -> anser_base::Result<()> {
    let first: ModelVersion = serde_json::from_slice(first_reply).map_err(Error::internal)?;
    let mut comparison = Comparison { expected: first.files.into_iter(), current: None };
    let program = Form::of(request.request())?.read_into(&mut comparison, request.take_payload()).await?;
    comparison.end_file()?;
    same(comparison.expected.len() == 0 && agrees(&json!(program), &json!(first.program)))
}

/// Whether `asked` is the same as `settled`, but for defaults that have been filled in.
fn agrees(asked: &Value, settled: &Value) -> bool {
    match (asked, settled) {
        (Value::Object(fields), Value::Object(_)) => fields.iter().all(|(name, it)| agrees(it, &settled[name])),
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(ours, theirs)| agrees(ours, theirs))
        }
        (Value::Null, _) | (Value::Object(_), Value::Null) => true,
        _ => asked == settled,
    }
}

/// Fails at the first sign that the files differ from those of an earlier upload.
struct Comparison {
    expected: std::vec::IntoIter<ModelFile>,
    /// The file's size counts down as its bytes come.
    current: Option<(ModelFile, Sha256)>,
}

impl Comparison {
    fn end_file(&mut self) -> anser_base::Result<()> {
        same(self.current.take().is_none_or(|(file, hash)| file.sha256 == hex::encode(hash.finish())))
    }
}

impl Receiver for Comparison {
    async fn begin_file(&mut self, path: &str) -> anser_base::Result<()> {
        self.end_file()?;
        self.current = self.expected.next().filter(|file| file.path == path).map(|file| (file, Sha256::default()));
        same(self.current.is_some())
    }

    async fn write(&mut self, chunk: Bytes) -> anser_base::Result<()> {
        let Some((file, hash)) = &mut self.current else { return same(false) };
        same(chunk.len() as u64 <= file.size_bytes)?;
        file.size_bytes -= chunk.len() as u64;
        hash.update(&chunk);
        Ok(())
    }
}

fn same(so_far: bool) -> anser_base::Result<()> {
    so_far
        .then_some(())
        .ok_or_else(|| Code::IdempotencyKeyReused.because("this Idempotency-Key was used for a different upload"))
}
