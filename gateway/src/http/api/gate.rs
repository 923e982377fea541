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

pub async fn gate(request: ServiceRequest, next: Next<BoxBody>) -> Result<ServiceResponse, HttpError> {
    let app = auth::app(request.request()).map_err(Problem)?.clone();
    // Whether a key is needed is for the handler to say.
    let Ok(caller) = auth::caller(&app, request.request()) else { return next.call(request).await };
    let mut turn = None;
    if let Caller::Member(member) = &caller {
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
        idempotency::run_once(&app, &caller, request, next).await
    });
    let mut response = call.await.map_err(|error| Problem(Error::internal(error)))??;
    // Some replies hold keys.
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(response)
}
