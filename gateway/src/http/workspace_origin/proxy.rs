//! Passing a request on to a workspace, without our credentials, and its reply back.

use std::io;

use actix_web::{
    HttpRequest, HttpResponse,
    body::SizedStream,
    http::{Method, StatusCode, header},
    rt::spawn,
    web::{Data, Payload},
};
use anser_base::{Code, Result, WorkloadId};
use anser_provisioner::{Channel, Service};
use anser_tenants::Member;
use futures_util::{StreamExt, TryStreamExt};
use http_body_util::{BodyExt, Either, Empty, StreamBody};
use hyper::body::Frame;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio_util::io::ReaderStream;

use super::revoked;
use crate::{http::browser::cookies, server::App};

const CHUNK_BYTES: usize = 64 << 10;
const PER_CONNECTION: [&str; 6] = ["connection", "keep-alive", "transfer-encoding", "upgrade", "te", "expect"];
const CREDENTIALS: [&str; 3] = ["authorization", "proxy-authorization", "cookie"];
/// Larger than the frames by which a browser keeps a WebSocket alive.
const LEAST_WORK_BYTES: usize = 64;

pub async fn pass(
    app: Data<App>,
    by: Member,
    workspace: WorkloadId,
    request: &HttpRequest,
    mut body: Payload,
) -> Result<HttpResponse> {
    let permit = app.provisioner.stream_permit(by.tenant())?;
    let Channel { reader, writer } = app.provisioner.connect(by.tenant(), workspace, Service::Jupyter).await?;
    // An open page polls for ever.
    if ![Method::GET, Method::HEAD].contains(request.method()) {
        app.provisioner.touch(workspace);
    }
    let failed = |_| Code::Unavailable.because("the workspace gave no valid answer");
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(tokio::io::join(reader, writer))).await.map_err(failed)?;
    spawn(connection.with_upgrades());

    let (head, is_upgrade) = (head_for(request), request.head().upgrade());
    let (inward, mut into_inward) = tokio::io::duplex(CHUNK_BYTES);
    let has_body = !is_upgrade
        && [header::CONTENT_LENGTH, header::TRANSFER_ENCODING].iter().any(|name| request.headers().contains_key(name));
    let (sent, unsent) = match has_body {
        true => {
            (Either::Left(StreamBody::new(ReaderStream::with_capacity(inward, CHUNK_BYTES).map_ok(Frame::data))), None)
        }
        false => (Either::Right(Empty::new()), Some(inward)),
    };
    let toucher = app.clone();
    spawn(async move {
        while let Some(Ok(chunk)) = body.next().await
            && into_inward.write_all(&chunk).await.is_ok()
        {
            if chunk.len() >= LEAST_WORK_BYTES {
                toucher.provisioner.touch(workspace);
            }
        }
    });
    let sent = head.body(sent).map_err(|_| Code::InvalidRequest.because("the request cannot be passed on"))?;
    let reply = sender.send_request(sent).await.map_err(failed)?;

    let mut response =
        HttpResponse::build(StatusCode::from_u16(reply.status().as_u16()).unwrap_or(StatusCode::BAD_GATEWAY));
    for (name, value) in reply.headers() {
        // A cookie for the whole domain would reach other tenants' workspaces.
        let is_wide_cookie = name == "set-cookie"
            && String::from_utf8_lossy(value.as_bytes())
                .to_ascii_lowercase()
                .replace([' ', '\t'], "")
                .contains(";domain=");
        if !PER_CONNECTION.contains(&name.as_str()) && name != "content-length" && !is_wide_cookie {
            response.append_header((name.as_str(), value.as_bytes()));
        }
    }
    let until_revoked = async move {
        revoked(&app, &by).await;
        drop(permit);
    };
    if let (Some(mut inward), true, 101) = (unsent, is_upgrade, reply.status().as_u16()) {
        let (outward, mut into_workspace) =
            tokio::io::split(TokioIo::new(hyper::upgrade::on(reply).await.map_err(failed)?));
        spawn(
            async move { tokio::io::copy(&mut inward, &mut into_workspace).await.and(into_workspace.shutdown().await) },
        );
        return Ok(response
            .upgrade("websocket")
            .streaming(ReaderStream::with_capacity(outward, CHUNK_BYTES).take_until(until_revoked)));
    }
    let length = hyper::body::Body::size_hint(reply.body()).exact();
    let chunks = reply.into_body().into_data_stream().map_err(io::Error::other).take_until(until_revoked);
    Ok(match length {
        Some(length) => response.body(SizedStream::new(length, chunks)),
        None => response.streaming(chunks),
    })
}

fn head_for(request: &HttpRequest) -> hyper::http::request::Builder {
    let target = request.uri().path_and_query().map_or("/", |target| target.as_str());
    let mut head = hyper::Request::builder().method(request.method().as_str()).uri(target);
    for (name, value) in request.headers() {
        if !PER_CONNECTION.contains(&name.as_str()) && !CREDENTIALS.contains(&name.as_str()) {
            head = head.header(name.as_str(), value.as_bytes());
        }
    }
    // Every cookie of ours has a name that starts so.
    let is_ours =
        |cookie: &&str| cookie.trim_start_matches("__Host-").trim_start_matches("__Secure-").starts_with("anser");
    let theirs: Vec<_> = cookies(request).filter(|cookie| !is_ours(cookie)).collect();
    if !theirs.is_empty() {
        head = head.header("cookie", theirs.join("; "));
    }
    if request.head().upgrade() { head.header("connection", "upgrade").header("upgrade", "websocket") } else { head }
}
