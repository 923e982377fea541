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
};
use anser_base::Error;
use anser_tenants::Caller;

use super::idempotency;
use crate::http::{auth, error::Problem};

/// Whether the path is one of those by which a person gets in.
pub fn is_entrance(path: &str) -> bool {
    path.starts_with("/api/v1/auth/")
}

pub async fn gate(request: ServiceRequest, next: Next<BoxBody>) -> Result<ServiceResponse, HttpError> {
    let app = auth::app(request.request()).map_err(Problem)?.clone();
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
    // In a task of its own, a call is not dropped halfway when its client hangs up.
    let call = actix_web::rt::spawn(async move {
        let _turn = turn;
        match caller {
            Some(caller) => idempotency::run_once(&app, &caller, request, next).await,
            None => next.call(request).await,
        }
    });
    let mut response = call.await.map_err(|error| Problem(Error::internal(error)))??;
    // Some replies hold keys.
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(response)
}
