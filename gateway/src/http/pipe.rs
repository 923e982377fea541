//! Passing a request on over a connection of its own, and its reply back. A WebSocket stays open both ways.

use std::io;

use actix_web::{
    HttpRequest, HttpResponse,
    body::SizedStream,
    http::{StatusCode, header},
    rt::spawn,
};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt};
use http_body_util::{BodyExt, Either, Empty, StreamBody};
use hyper::{body::Frame, http::request::Builder};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    sync::mpsc,
};
use tokio_util::io::ReaderStream;

const CHUNK_BYTES: usize = 64 << 10;
pub const PER_CONNECTION: [&str; 6] = ["connection", "keep-alive", "transfer-encoding", "upgrade", "te", "expect"];

/// The request's head, without the headers in `left_out`.
pub fn head_of(request: &HttpRequest, left_out: &[&str]) -> Builder {
    let target = request.uri().path_and_query().map_or("/", |target| target.as_str());
    let mut head = hyper::Request::builder().method(request.method().as_str()).uri(target);
    for (name, value) in request.headers() {
        if !PER_CONNECTION.contains(&name.as_str()) && !left_out.contains(&name.as_str()) {
            head = head.header(name.as_str(), value.as_bytes());
        }
    }
    if request.head().upgrade() { head.header("connection", "upgrade").header("upgrade", "websocket") } else { head }
}

/// The reply keeps the headers that `passes` lets through, and is cut off once `end` comes.
pub async fn exchange<E>(
    connection: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    (request, head, body): (&HttpRequest, Builder, impl Stream<Item = Result<Bytes, E>> + 'static),
    passes: impl Fn(&str, &[u8]) -> bool,
    end: impl Future<Output = ()> + 'static,
) -> io::Result<HttpResponse> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(connection)).await.map_err(io::Error::other)?;
    spawn(connection.with_upgrades());

    // The body cannot leave this thread. One that breaks off must do so at the other end too, and not seem whole.
    let (into_inward, mut inward) = mpsc::channel(1);
    spawn(async move {
        let mut body = std::pin::pin!(body.map_err(|_| io::Error::from(io::ErrorKind::UnexpectedEof)));
        while let Some(chunk) = body.next().await
            && into_inward.send(chunk).await.is_ok()
        {}
    });
    let inward = futures_util::stream::poll_fn(move |context| inward.poll_recv(context));
    let is_upgrade = request.head().upgrade();
    let has_body = !is_upgrade
        && [header::CONTENT_LENGTH, header::TRANSFER_ENCODING].iter().any(|name| request.headers().contains_key(name));
    let (sent, unsent) = match has_body {
        true => (Either::Left(StreamBody::new(inward.map_ok(Frame::data))), None),
        false => (Either::Right(Empty::new()), Some(inward)),
    };
    let reply = sender.send_request(head.body(sent).map_err(io::Error::other)?).await.map_err(io::Error::other)?;

    let mut response =
        HttpResponse::build(StatusCode::from_u16(reply.status().as_u16()).unwrap_or(StatusCode::BAD_GATEWAY));
    for (name, value) in reply.headers().iter().map(|(name, value)| (name.as_str(), value.as_bytes())) {
        if !PER_CONNECTION.contains(&name) && name != "content-length" && passes(name, value) {
            response.append_header((name, value));
        }
    }
    if let (Some(inward), true, 101) = (unsent, is_upgrade, reply.status().as_u16()) {
        let (outward, mut onward) =
            tokio::io::split(TokioIo::new(hyper::upgrade::on(reply).await.map_err(io::Error::other)?));
        let mut inward = tokio_util::io::StreamReader::new(inward);
        spawn(async move { tokio::io::copy(&mut inward, &mut onward).await.and(onward.shutdown().await) });
        return Ok(response
            .upgrade("websocket")
            .streaming(ReaderStream::with_capacity(outward, CHUNK_BYTES).take_until(end)));
    }
    let length = hyper::body::Body::size_hint(reply.body()).exact();
    let chunks = until(reply.into_body().into_data_stream().map_err(io::Error::other), end);
    Ok(match length {
        Some(length) => response.body(SizedStream::new(length, chunks)),
        None => response.streaming(chunks),
    })
}

/// Fails at `end`, so that what has been cut off does not seem whole.
fn until(
    chunks: impl Stream<Item = io::Result<Bytes>>,
    end: impl Future<Output = ()>,
) -> impl Stream<Item = io::Result<Bytes>> {
    let (mut chunks, mut end) = (Box::pin(chunks), Box::pin(futures_util::FutureExt::fuse(end)));
    futures_util::stream::poll_fn(move |context| match end.as_mut().poll(context) {
        std::task::Poll::Ready(()) => Some(Err(io::ErrorKind::ConnectionAborted.into())).into(),
        std::task::Poll::Pending => chunks.poll_next_unpin(context),
    })
}
