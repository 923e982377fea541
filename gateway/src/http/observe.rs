//! What every HTTP request passes through.

use std::{pin::pin, rc::Rc};

use actix_web::{
    Error, HttpResponse,
    dev::{Service, ServiceRequest, ServiceResponse},
    error::InternalError,
    http::{
        ConnectionType,
        header::{HeaderName, HeaderValue},
    },
    web::Data,
};

use crate::{
    server::App,
    telemetry::{Api, REQUEST_ID, Visit},
};

const ID_HEADER: HeaderName = HeaderName::from_static(REQUEST_ID);

pub fn call<S: Service<ServiceRequest, Response = ServiceResponse, Error = Error>>(
    app: &Rc<Data<App>>,
    mut request: ServiceRequest,
    next: &S,
) -> impl Future<Output = Result<ServiceResponse, Error>> + use<S> {
    let (app, api) = (Rc::clone(app), Api::of(request.path()));
    let header = |name| match name {
        REQUEST_ID => request.headers().get(&ID_HEADER)?.to_str().ok(),
        _ => request.headers().get(name)?.to_str().ok(),
    };
    let visit = app.telemetry.begin(api, request.method().as_str(), header);
    // Only the management API's middleware fails without a response, which would have the request in it.
    let asked = (api == Api::Management).then(|| Box::new((request.method().clone(), request.uri().clone())));
    if let Some(id) = visit.as_ref().filter(|_| asked.is_some()).and_then(id_of) {
        request.headers_mut().insert(ID_HEADER, id);
    }
    // The gateway that it came through counts it.
    let may_be_passed_on = matches!(api, Api::Management | Api::Openai | Api::Server | Api::Search);
    let (is_counted, handler) =
        (!may_be_passed_on || !super::peer::is_from_peer(request.request()), next.call(request));
    async move {
        let outcome = match &visit {
            Some(visit) => visit.within(pin!(handler)).await,
            None => handler.await,
        };
        let finish = |response: &mut HttpResponse, method: &str, path: &str| {
            if let Some(visit) = &visit {
                id_of(visit).map(|id| response.headers_mut().insert(ID_HEADER, id));
                if is_counted {
                    app.telemetry.end(visit, response.status().as_u16(), method, path);
                }
            }
            // So that the client's next request goes through its load balancer again.
            if app.cluster.is_leaving() && !response.upgrade() {
                response.head_mut().set_connection_type(ConnectionType::Close);
            }
        };
        match outcome {
            Ok(response) => {
                let (request, mut response) = response.into_parts();
                finish(&mut response, request.method().as_str(), request.path());
                Ok(ServiceResponse::new(request, response))
            }
            Err(error) => {
                let (mut response, (method, uri)) = (error.error_response(), *asked.unwrap_or_default());
                finish(&mut response, method.as_str(), uri.path());
                Err(InternalError::from_response(error, response).into())
            }
        }
    }
}

fn id_of(visit: &Visit) -> Option<HeaderValue> {
    HeaderValue::from_str(&visit.id).ok()
}
