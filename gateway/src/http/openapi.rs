//! The OpenAPI document, made from the handlers.

use std::collections::HashSet;

use actix_web::{HttpRequest, HttpResponse, dev::ResourceDef, get, web::Data};
use anser_base::{Code, Result};
use anser_client::types;
use bytes::Bytes;
use utoipa::{
    OpenApi,
    openapi::{
        self, Content, Object, OneOf, PathItem, Ref, RefOr, ResponseBuilder, Schema,
        path::{Operation, Parameter, ParameterBuilder, ParameterIn},
        security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme},
    },
};
use utoipa_actix_web::AppExt;

use super::error::{InferenceErrorBody, OpenAiErrorBody, Protocol};
use crate::server::App;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Anser",
        description = "Send a key or token as `Authorization: Bearer KEY`, or as the password of Basic authentication. \
                       An operation's security lists the scope that it needs.",
    ),
    components(schemas(types::Problem, InferenceErrorBody, OpenAiErrorBody))
)]
struct Frame;

/// The document, and what the server itself needs from it.
pub struct Contract {
    pub json: Bytes,
    methods: Vec<(ResourceDef, String)>,
    /// The names of the handlers that read a query.
    with_query: HashSet<String>,
}

impl Contract {
    pub fn new() -> Self {
        let app = actix_web::App::new().into_utoipa_app().openapi(Frame::openapi());
        let (_, mut document) = app.configure(super::routes).split_for_parts();
        add_security_schemes(&mut document);
        drop_null_defaults(&mut document);

        let (mut methods, mut with_query) = (Vec::new(), HashSet::new());
        for (path, item) in &mut document.paths.paths {
            let mut names = Vec::new();
            for (method, operation) in operations(item) {
                add_conventions(path, method, operation);
                names.push(method);
                let in_query =
                    |it: &RefOr<Parameter>| matches!(it, RefOr::T(it) if it.parameter_in == ParameterIn::Query);
                if operation.parameters.iter().flatten().any(in_query) {
                    with_query.extend(operation.operation_id.clone());
                }
            }
            methods.push((ResourceDef::new(path), names.join(", ")));
        }
        let json = document.to_pretty_json().expect("the document is plain data") + "\n";
        Self { json: json.into(), methods, with_query }
    }

    /// Refuses a query that nothing would read, lest `DELETE /models/m?version=1` delete every version.
    pub fn check_query(&self, request: &HttpRequest) -> Result<()> {
        let query = request.query_string();
        if query.is_empty() || request.match_name().is_some_and(|handler| self.with_query.contains(handler)) {
            return Ok(());
        }
        Err(Code::InvalidRequest.because(format!("this call takes no query, but has '{query:.200}'")))
    }

    /// The methods that a path takes, as the `Allow` header writes them.
    pub fn methods_of(&self, path: &str) -> Option<&str> {
        self.methods.iter().find(|(pattern, _)| pattern.is_match(path)).map(|(_, methods)| methods.as_str())
    }
}

fn operations(item: &mut PathItem) -> impl Iterator<Item = (&'static str, &mut Operation)> {
    let PathItem { get, put, post, patch, delete, .. } = item;
    let all = [("GET", get), ("PUT", put), ("POST", post), ("PATCH", patch), ("DELETE", delete)];
    all.into_iter().filter_map(|(method, operation)| Some((method, operation.as_mut()?)))
}

fn add_security_schemes(document: &mut openapi::OpenApi) {
    for (name, description) in [
        ("tenant", "A tenant's API key, a token, or a sign-in with the header Anser-Tenant"),
        ("operator", "An operator key, or an operator's sign-in"),
        ("user", "A sign-in, which a browser sends as a cookie"),
    ] {
        let mut scheme = Http::new(HttpAuthScheme::Bearer);
        scheme.description = Some(description.into());
        document.components.get_or_insert_default().add_security_scheme(name, SecurityScheme::Http(scheme));
    }
}

/// An absent field is not always a null one: a client that sent such a default would lift a cap.
fn drop_null_defaults(document: &mut openapi::OpenApi) {
    for schema in document.components.iter_mut().flat_map(|components| components.schemas.values_mut()) {
        let RefOr::T(Schema::Object(object)) = schema else { continue };
        for field in object.properties.values_mut() {
            if let RefOr::T(Schema::Object(Object { default, .. }) | Schema::OneOf(OneOf { default, .. })) = field {
                default.take_if(|value| value.is_null());
            }
        }
    }
}

/// Adds what holds for every operation, so that no handler has to repeat it.
fn add_conventions(path: &str, method: &str, operation: &mut Operation) {
    // OpenAPI 3.1 requires a description.
    for response in operation.responses.responses.values_mut() {
        if let RefOr::T(response) = response
            && response.description.is_empty()
        {
            response.description = "Success".into();
        }
    }
    let (media_type, schema) = match Protocol::of(path) {
        Protocol::Management => ("application/problem+json", "Problem"),
        Protocol::Inference => ("application/json", "InferenceError"),
        Protocol::OpenAi => ("application/json", "OpenAiError"),
    };
    let error = ResponseBuilder::new()
        .description("An error")
        .content(media_type, Content::new(Some(Ref::from_schema_name(schema))));
    operation.responses.responses.insert("default".into(), error.build().into());

    let is_repeatable = super::api::is_entrance(path) || super::search::is_search(path);
    if method == "POST" && Protocol::of(path) == Protocol::Management && !is_repeatable {
        let key = ParameterBuilder::new()
            .name("Idempotency-Key")
            .parameter_in(ParameterIn::Header)
            .description(Some("A repeat of a successful call with this key, within a day, gets the first reply."))
            .schema(Some(<String as utoipa::PartialSchema>::schema()));
        operation.parameters.get_or_insert_default().push(key.build().into());
    }
    if path.starts_with("/api/v1/operator/") {
        operation.security = Some(vec![SecurityRequirement::new("operator", [""; 0])]);
        operation.tags = Some(vec!["operator".into()]);
    }
}

/// This document.
#[utoipa::path(tag = "server", security(()), responses((status = 200, description = "OpenAPI 3.1", body = Object)))]
#[get("/openapi.json")]
pub(super) async fn get_openapi(app: Data<App>) -> HttpResponse {
    HttpResponse::Ok().content_type("application/json").body(app.contract.json.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_committed_document_is_current() {
        let committed = std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/../sdk/openapi.json")).unwrap();
        assert!(Contract::new().json == committed, "sdk/openapi.json is out of date; run `make openapi`");
    }
}
