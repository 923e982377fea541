//! Calls whose path names an endpoint. Each is declared twice: with a version in its path, and without.

use actix_web::{HttpRequest, Route, Scope, guard, http::Method, web};

pub type Result<T> = std::result::Result<T, super::error::InferenceError>;

pub fn endpoint_in(request: &HttpRequest) -> (&str, Option<&str>) {
    let path = request.match_info();
    let after_shortcut = || path.unprocessed().split(['/', ':']).nth(1).unwrap_or_default();
    (path.get("name").unwrap_or_else(after_shortcut), path.get("version"))
}

/// Serves `POST PREFIX/NAME` and then `suffix` ahead of the router, whose regexes would take a tenth of the call's time.
pub fn shortcut(prefix: &'static str, suffix: &'static str, route: Route) -> Scope {
    let is_plain = |name: &str| !name.is_empty() && !name.bytes().any(|byte| b"/:%".contains(&byte));
    let is_the_call = guard::fn_guard(move |context| {
        let head = context.head();
        let name = || head.uri.path().strip_prefix(prefix)?.strip_prefix('/')?.strip_suffix(suffix);
        head.method == Method::POST && name().is_some_and(is_plain)
    });
    web::scope(prefix).guard(is_the_call).default_service(route)
}

/// `$describe` takes the endpoint's revision, and returns what to send as JSON.
macro_rules! about_an_endpoint {
    ($(#[doc = $doc:literal] $describe:ident: $plain:ident at $path:tt, $versioned:ident at $version_path:tt;)*) => {$(
        about_an_endpoint!($doc, $describe, $plain, $path, ("name" = String, Path));
        about_an_endpoint!($doc, $describe, $versioned, $version_path, ("name" = String, Path), ("version" = String, Path));
    )*};
    ($doc:literal, $describe:ident, $handler:ident, $path:tt, $($parameter:tt),+) => {
        #[doc = $doc]
        #[utoipa::path(
            tag = "inference",
            security(("tenant" = ["infer"]), ("tenant" = ["read"])),
            params($($parameter),+),
            responses((status = 200, description = "As the protocol defines it", body = Object)),
        )]
        #[get($path)]
        async fn $handler(app: Data<App>, request: HttpRequest) -> Result<HttpResponse> {
            let (name, version) = endpoint_in(&request);
            let revision = app.describe(&auth::member(&app, &request)?, name, version)?;
            Ok(HttpResponse::Ok().json($describe(&revision)?))
        }
    };
}
pub(super) use about_an_endpoint;

macro_rules! inference_on_an_endpoint {
    (#[doc = $doc:literal] $run:ident: $plain:ident at $path:tt, $versioned:ident at $version_path:tt) => {
        pub async fn call(app: Data<App>, request: HttpRequest, payload: actix_web::web::Payload) -> Result<HttpResponse> {
            let mut payload = payload.into_inner();
            let answer = $run(&app, &request, &mut payload).await;
            super::body::keeping_connection(answer, &request, &mut payload).await
        }
        inference_on_an_endpoint!($doc, $plain, $path, ("name" = String, Path));
        inference_on_an_endpoint!($doc, $versioned, $version_path, ("name" = String, Path), ("version" = String, Path));
    };
    ($doc:literal, $handler:ident, $path:tt, $($parameter:tt),+) => {
        #[doc = $doc]
        #[utoipa::path(
            tag = "inference",
            security(("tenant" = ["infer"])),
            params($($parameter),+),
            request_body = Object,
            responses((status = 200, description = "The outputs", body = Object)),
        )]
        #[post($path)]
        async fn $handler(app: Data<App>, request: HttpRequest, payload: actix_web::web::Payload) -> Result<HttpResponse> {
            call(app, request, payload).await
        }
    };
}
pub(super) use inference_on_an_endpoint;
