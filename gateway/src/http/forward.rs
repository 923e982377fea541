//! Passing management calls, and those for workspaces and for tenants' own servers, to the leader.

use std::sync::atomic::Ordering::Relaxed;

use actix_web::{HttpRequest, HttpResponse, dev::Payload};
use anser_base::{Code, Result};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;

use super::{browser, peer::CLIENT_HEADER, pipe};
use crate::{cluster::Venue, server::App};

/// While the lead passes, two gateways may each take the other for the leader for a moment.
const HOPS_HEADER: &str = "anser-hops";
const MAX_HOPS: u8 = 4;

pub async fn venue(app: &App) -> Result<Venue> {
    if !app.health.database.load(Relaxed) {
        let error = Code::Unavailable.because("the database is unavailable; the server's log has the cause");
        return Err(error.retry_after(std::time::Duration::from_secs(1)));
    }
    app.cluster.venue().await
}

/// The leader's reply, unless this gateway leads. It needs no database, and does not hold the lead for the call.
pub async fn unless_leading(app: &App, request: &HttpRequest, body: &mut Payload) -> Result<Option<HttpResponse>> {
    if app.cluster.is_leading() {
        return Ok(None);
    }
    match Box::pin(app.cluster.venue()).await? {
        Venue::Here(_) => Ok(None),
        Venue::Leader(leader) => Box::pin(pass(app, *leader, request, body.take())).await.map(Some),
    }
}

pub async fn pass(
    app: &App,
    leader: TlsStream<TcpStream>,
    request: &HttpRequest,
    body: Payload,
) -> Result<HttpResponse> {
    let lost =
        || Code::Unavailable.because("the leading gateway was lost during this call, which may have had its effect");
    let hops = browser::header(request, HOPS_HEADER).filter(|_| super::peer::is_from_peer(request));
    let hops = hops.and_then(|hops| hops.parse().ok()).unwrap_or(0_u8);
    if hops >= MAX_HOPS {
        return Err(Code::Unavailable.because("the lead is passing to another gateway; try again"));
    }
    let head = pipe::head_of(request, &[CLIENT_HEADER, HOPS_HEADER]).header(HOPS_HEADER, u16::from(hops) + 1);
    let head = head.header(CLIENT_HEADER, browser::visitor(app, request).address.to_string());
    tokio::select! {
        reply = pipe::exchange(leader, (request, head, body), |_, _| true, app.cluster.leader_lost()) => reply.map_err(|_| lost()),
        () = app.cluster.leader_lost() => Err(lost()),
    }
}
