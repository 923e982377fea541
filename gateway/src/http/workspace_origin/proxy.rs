//! Passing a request on to a workspace, without our credentials, and its reply back.

use actix_web::{
    HttpRequest, HttpResponse,
    http::Method,
    web::{Data, Payload},
};
use anser_base::{Code, Result, WorkloadId};
use anser_provisioner::{Channel, Service};
use anser_tenants::Member;
use futures_util::TryStreamExt;

use super::revoked;
use crate::{
    http::{browser::cookies, pipe},
    server::App,
};

const CREDENTIALS: [&str; 3] = ["authorization", "proxy-authorization", "cookie"];
/// Larger than the frames by which a browser keeps a WebSocket alive.
const LEAST_WORK_BYTES: usize = 64;

pub async fn pass(
    app: Data<App>,
    by: Member,
    workspace: WorkloadId,
    request: &HttpRequest,
    body: Payload,
) -> Result<HttpResponse> {
    let permit = app.provisioner.stream_permit(by.tenant())?;
    let Channel { reader, writer } = app.provisioner.connect(by.tenant(), workspace, Service::Jupyter).await?;
    // An open page polls for ever.
    if ![Method::GET, Method::HEAD].contains(request.method()) {
        app.provisioner.touch(workspace);
    }
    let toucher = app.clone();
    let body = body.inspect_ok(move |chunk| {
        if chunk.len() >= LEAST_WORK_BYTES {
            toucher.provisioner.touch(workspace);
        }
    });
    let until_revoked = async move {
        revoked(&app, &by).await;
        drop(permit);
    };
    let passes = |name: &str, value: &[u8]| name != "set-cookie" || !is_for_the_domain(value);
    let reply =
        pipe::exchange(tokio::io::join(reader, writer), (request, head_for(request), body), passes, until_revoked);
    reply.await.map_err(|_| Code::Unavailable.because("the workspace gave no valid answer"))
}

/// Such a cookie would reach other tenants' workspaces.
fn is_for_the_domain(cookie: &[u8]) -> bool {
    String::from_utf8_lossy(cookie).to_ascii_lowercase().replace([' ', '\t'], "").contains(";domain=")
}

fn head_for(request: &HttpRequest) -> hyper::http::request::Builder {
    let head = pipe::head_of(request, &CREDENTIALS);
    // Every cookie of ours has a name that starts so.
    let is_ours =
        |cookie: &&str| cookie.trim_start_matches("__Host-").trim_start_matches("__Secure-").starts_with("anser");
    let theirs: Vec<_> = cookies(request).filter(|cookie| !is_ours(cookie)).collect();
    if theirs.is_empty() { head } else { head.header("cookie", theirs.join("; ")) }
}
