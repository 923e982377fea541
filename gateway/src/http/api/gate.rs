//! What every management call passes through.

use actix_web::{
    Error as HttpError,
    body::BoxBody,
    dev::{ServiceRequest, ServiceResponse},
    http::{
        Method,
        header::{CACHE_CONTROL, HeaderValue},
    },
    middleware::Next,
    web::Data,
};
use anser_base::Error;
use anser_tenants::Caller;
use tracing::Instrument;

use super::idempotency;
use crate::{
    cluster::{self, Venue},
    http::{auth, browser, error::Problem, forward},
    server::App,
    telemetry::REQUEST_ID,
};

/// Whether the path is one of those by which a person gets in.
pub fn is_entrance(path: &str) -> bool {
    path.starts_with("/api/v1/auth/")
}

pub async fn gate(request: ServiceRequest, next: Next<BoxBody>) -> Result<ServiceResponse, HttpError> {
    let app = auth::app(request.request()).map_err(Problem)?.clone();
    // It is the same on every gateway, and needs no database.
    if request.path() == "/api/v1/openapi.json" {
        return answer(app, request, next).await;
    }
    match forward::venue(&app).await.map_err(Problem)? {
        Venue::Here(_holding_the_lead) => answer(app, request, next).await,
        Venue::Leader(leader) => {
            let (request, body) = request.into_parts();
            let response = forward::pass(&app, *leader, &request, body).await.map_err(Problem)?;
            Ok(ServiceResponse::new(request, response))
        }
    }
}

async fn answer(app: Data<App>, request: ServiceRequest, next: Next<BoxBody>) -> Result<ServiceResponse, HttpError> {
    // Whether a key is needed is for the handler to say. No hash of a password may be kept for a repeat.
    let caller = auth::caller(&app, request.request()).ok().filter(|_| !is_entrance(request.match_info().as_str()));
    let mut turn = None;
    if let Some(Caller::Member(member)) = &caller {
        app.tenants.admit_management(member).map_err(Problem)?;
        // Fetching a volume's files, or a tunnel, may wait minutes for a pod or a VM. They have limits of their own.
        if request.method() == Method::GET
            && !["/files", "/tunnels/ssh"].iter().any(|end| request.path().ends_with(end))
        {
            turn = Some(member.turn_to_read().await.map_err(Problem)?);
        }
    }
    let endpoints_of = match &caller {
        Some(Caller::Member(member)) if request.path().starts_with("/api/v1/endpoints/") => Some(member.tenant()),
        _ => None,
    };
    let span = tracing::error_span!("request", request_id = browser::header(request.request(), REQUEST_ID));
    let call = async move {
        let (_turn, may_change) = (turn, !request.method().is_safe());
        let response = match caller {
            Some(caller) => idempotency::run_once(&app, &caller, request, next).await,
            None => next.call(request).await,
        }?;
        if may_change && response.status().is_success() {
            cluster::spread_changes(&app, endpoints_of).await;
        }
        Ok::<_, HttpError>(response)
    };
    // In a task of its own, a call is not dropped halfway when its client hangs up.
    let call = actix_web::rt::spawn(call.instrument(span));
    let mut response = call.await.map_err(|error| Problem(Error::internal(error)))??;
    // Some replies hold keys.
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(response)
}
