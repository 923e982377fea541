//! gRPC's framing and statuses, from tonic, around messages that stay bytes.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use crate::http::browser::TENANT_HEADER;
use anser_base::{Code, Error};
use anser_tenants::{Caller, Member};
use bytes::{Buf, Bytes};
use futures_util::Stream;
use http_body::Frame;
use tonic::{
    Status, Streaming,
    body::Body,
    codec::{BufferSettings, Codec, CompressionEncoding, DecodeBuf, Decoder, EncodeBuf, Encoder},
    codegen::http::{HeaderMap, Request, Response, header::AUTHORIZATION},
    server::Grpc,
};
use tower::service_fn;

use crate::{
    http::BODY_TIMEOUT,
    server::App,
    telemetry::{Api, REQUEST_ID, Visit},
};

/// The limit on every message but an inference request.
pub const SMALL_MESSAGE_BYTES: usize = 16 << 10;

pub fn status(error: Error) -> Status {
    let code = match error.code.status() {
        400 | 415 => tonic::Code::InvalidArgument,
        401 => tonic::Code::Unauthenticated,
        402 => tonic::Code::FailedPrecondition,
        403 => tonic::Code::PermissionDenied,
        404 => tonic::Code::NotFound,
        413 | 429 => tonic::Code::ResourceExhausted,
        408 | 504 => tonic::Code::DeadlineExceeded,
        503 => tonic::Code::Unavailable,
        _ => tonic::Code::Internal,
    };
    // The message travels as a header, and clients refuse long ones.
    let mut status = Status::new(code, &error.message[..error.message.floor_char_boundary(2000)]);
    if let Some(wait) = error.retry_after {
        status.metadata_mut().insert("grpc-retry-pushback-ms", (wait.as_millis().max(1) as u64).into());
    }
    status
}

pub fn begin_visit(app: &App, headers: &HeaderMap) -> Option<Visit> {
    app.telemetry.begin(Api::Grpc, "POST", |name| headers.get(name)?.to_str().ok())
}

/// A call that fails has its status among the reply's headers, as it sends nothing else.
pub async fn observed(
    app: &App,
    visit: Option<Visit>,
    path: &str,
    call: Pin<&mut impl Future<Output = Result<Response<Body>, Status>>>,
) -> Response<Body> {
    let Some(visit) = visit else { return call.await.unwrap_or_else(Status::into_http) };
    let mut response = visit.within(call).await.unwrap_or_else(Status::into_http);
    let status = match response.headers().get(Status::GRPC_STATUS).map(|it| tonic::Code::from_bytes(it.as_bytes())) {
        None | Some(tonic::Code::Ok) => 200,
        Some(tonic::Code::FailedPrecondition) => 402,
        Some(tonic::Code::ResourceExhausted) => 429,
        Some(tonic::Code::Internal) => 500,
        Some(tonic::Code::Unavailable) => 503,
        Some(tonic::Code::DeadlineExceeded) => 504,
        Some(_) => 400,
    };
    app.telemetry.end(&visit, status, "POST", path);
    // A header that is new in every reply defeats HTTP/2's compression, so only a failure has it.
    if status != 200
        && let Ok(id) = visit.id.parse()
    {
        response.headers_mut().insert(REQUEST_ID, id);
    }
    response
}

pub fn member(app: &App, headers: &HeaderMap) -> anser_base::Result<Member> {
    match app.authenticate(headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()))? {
        Caller::User(user) => {
            app.tenants.in_tenant(user, headers.get(TENANT_HEADER).and_then(|it| it.to_str().ok()))?.member()
        }
        other => other.member(),
    }
}

/// Gives a call's messages to `handle`, and sends those that it returns.
pub async fn call<M, S, F>(
    request: Request<Body>,
    limit: usize,
    handle: impl FnOnce(Streaming<Bytes>) -> F + Send,
) -> Response<Body>
where
    M: prost::Message + 'static,
    S: Stream<Item = Result<M, Status>> + Send + 'static,
    F: Future<Output = Result<S, Status>>,
{
    let mut handle = Some(handle);
    let service = service_fn(|request: tonic::Request<Streaming<Bytes>>| {
        let replies = handle.take().map(|handle| handle(request.into_inner()));
        async { replies.ok_or_else(|| Status::internal("a call was handled twice"))?.await.map(tonic::Response::new) }
    });
    // Answers are never compressed: clients offer gzip whether they want it or not.
    let grpc = Grpc::new(BytesIn(std::marker::PhantomData)).max_decoding_message_size(limit);
    grpc.accept_compressed(CompressionEncoding::Gzip)
        .accept_compressed(CompressionEncoding::Deflate)
        .streaming(service, request)
        .await
}

/// The one message of a unary call.
pub async fn only_message(mut messages: Streaming<Bytes>, limit: usize) -> Result<Bytes, Status> {
    let late = |_| status(Code::RequestTimeout.because(format!("the request did not arrive within {BODY_TIMEOUT:?}")));
    let message = tokio::time::timeout(BODY_TIMEOUT, messages.message()).await.map_err(late)?;
    message
        .map_err(|error| reading_failed(error, limit))?
        .ok_or_else(|| Status::invalid_argument("the call has no message"))
}

/// tonic calls a message that is too large out of range, where gRPC itself says exhausted.
pub fn reading_failed(error: Status, limit: usize) -> Status {
    match error.code() {
        tonic::Code::OutOfRange => {
            Status::resource_exhausted(format!("the request is over the limit of {limit} bytes"))
        }
        _ => error,
    }
}

/// Passes each piece of a body through `on_data`.
pub fn map_data(body: Body, on_data: impl FnMut(Bytes) -> anser_base::Result<Bytes> + Send + Unpin + 'static) -> Body {
    Body::new(Mapped { body, on_data })
}

struct Mapped<F> {
    body: Body,
    on_data: F,
}

impl<F: FnMut(Bytes) -> anser_base::Result<Bytes> + Unpin> http_body::Body for Mapped<F> {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context)?);
        Poll::Ready(frame.map(|frame| match frame.into_data() {
            Ok(data) => (self.on_data)(data).map(Frame::data).map_err(status),
            Err(trailers) => Ok(trailers),
        }))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }
}

/// Requests as bytes, and replies of type `M`.
struct BytesIn<M>(std::marker::PhantomData<M>);

impl<M: prost::Message + 'static> Codec for BytesIn<M> {
    type Encode = M;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self(self.0)
    }

    fn decoder(&mut self) -> Self {
        Self(self.0)
    }
}

impl<M> Decoder for BytesIn<M> {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, message: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(message.copy_to_bytes(message.remaining())))
    }
}

impl<M: prost::Message> Encoder for BytesIn<M> {
    type Item = M;
    type Error = Status;

    fn encode(&mut self, message: M, out: &mut EncodeBuf<'_>) -> Result<(), Status> {
        out.reserve(message.encoded_len());
        message.encode(out).map_err(|error| Status::internal(error.to_string()))
    }

    /// Most replies are small, and each call has a buffer of its own.
    fn buffer_settings(&self) -> BufferSettings {
        BufferSettings::new(512, 32 << 10)
    }
}
