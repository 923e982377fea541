//! What only other gateways can ask, on the port where they have to show the installation's certificate.

use std::net::{IpAddr, SocketAddr};

use actix_web::{
    HttpRequest, HttpResponse,
    http::StatusCode,
    web::{self, Data, Payload},
};
use anser_base::Error;

use super::{body, browser};
use crate::{
    cluster::{RELAY_HEADER, RELAY_PATH},
    server::App,
};

/// In a call that has been passed on: who made it.
pub const CLIENT_HEADER: &str = "anser-client-address";
/// Tensors can be this many times the size of the text that they were read from.
const MAX_EXPANSION: usize = 16;

#[derive(Clone, Copy)]
pub struct PeerPort(pub SocketAddr);

pub fn routes(config: &mut web::ServiceConfig) -> &mut web::ServiceConfig {
    config.service(web::resource(RELAY_PATH).to(relayed))
}

pub fn is_from_peer(request: &HttpRequest) -> bool {
    let port = request.app_data::<Option<PeerPort>>().copied().flatten();
    port.is_some_and(|port| port.0 == request.app_config().local_addr())
}

pub fn client_of(request: &HttpRequest) -> Option<IpAddr> {
    browser::header(request, CLIENT_HEADER).filter(|_| is_from_peer(request))?.parse().ok()
}

async fn relayed(app: Data<App>, request: HttpRequest, payload: Payload) -> HttpResponse {
    if !is_from_peer(&request) {
        return super::no_route(request, app).await;
    }
    let answer = async {
        let call = serde_json::from_str(browser::header(&request, RELAY_HEADER).unwrap_or_default());
        let limit = app.max_request_bytes * MAX_EXPANSION;
        let frame = body::read(&request, &mut payload.into_inner(), limit, |_| Ok(())).await?;
        app.serving.answer_relayed(&call.map_err(Error::internal)?, frame).await
    };
    match answer.await {
        Ok(Some(frame)) => HttpResponse::Ok().body(frame),
        Ok(None) => HttpResponse::new(StatusCode::MISDIRECTED_REQUEST),
        Err(error) => HttpResponse::UnprocessableEntity().json(error),
    }
}
