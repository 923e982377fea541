//! Each workspace's JupyterLab has an origin of its own, so that nothing in it can act with the portal's
//! credentials, or with another workspace's.

mod passes;
mod proxy;

use std::time::Duration;

use actix_web::{
    HttpRequest, HttpResponse, guard,
    http::{
        Method,
        header::{self, HeaderMap},
    },
    web::{self, Data, Payload},
};
use anser_base::{Code, Result, WorkloadId};
use anser_tenants::{Member, Permission};
use anyhow::Context;

use self::passes::{Passes, SESSION_LIFE};
use super::{auth, error::Problem};
use crate::server::App;

const ENTRANCE: &str = "/.anser/enter";
const COOKIE: &str = "anser_workspace";
/// With this a browser refuses the same name from any other host of the domain. It needs HTTPS.
const SECURE_COOKIE: &str = "__Host-anser_workspace";

pub struct Origins {
    scheme: String,
    /// With a dot before it.
    domain: String,
    /// With a colon before it, or empty.
    port: String,
    passes: Passes,
}

impl Origins {
    pub fn new(public_url: &str, domain: &str) -> anyhow::Result<Self> {
        let (url, domain) =
            (reqwest::Url::parse(public_url)?, domain.trim().trim_start_matches(['*', '.']).to_ascii_lowercase());
        let is_plain = !domain.is_empty() && domain.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c));
        let domain = is_plain
            .then(|| format!(".{domain}"))
            .context("workspace_domain must be a domain, such as notebooks.example.com")?;
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        Ok(Self { scheme: url.scheme().into(), domain, port, passes: Passes::default() })
    }

    /// Returns the link that uses it.
    pub fn issue_ticket(&self, by: &Member, workspace: WorkloadId) -> String {
        let Self { scheme, domain, port, passes } = self;
        format!(
            "{scheme}://{}{domain}{port}{ENTRANCE}?ticket={}",
            workspace.0.simple(),
            passes.issue_ticket(by, workspace)
        )
    }

    fn workspace_at(&self, headers: &HeaderMap) -> Option<WorkloadId> {
        let host = headers.get(header::HOST)?.to_str().ok()?;
        host.split(':').next()?.strip_suffix(&self.domain)?.parse().ok()
    }

    fn cookie(&self) -> &'static str {
        if self.scheme == "https" { SECURE_COOKIE } else { COOKIE }
    }
}

pub fn routes(config: &mut web::ServiceConfig) -> &mut web::ServiceConfig {
    let is_workspace = guard::fn_guard(|context| {
        context.app_data::<Data<App>>().is_some_and(|app| app.origins.workspace_at(context.head().headers()).is_some())
    });
    config.service(web::scope("").guard(is_workspace).default_service(web::to(serve)))
}

async fn serve(app: Data<App>, request: HttpRequest, body: Payload) -> Result<HttpResponse, Problem> {
    let workspace = app
        .origins
        .workspace_at(request.headers())
        .ok_or_else(|| Code::NotFound.because("there is no such workspace"))?;
    if request.path() == ENTRANCE {
        let session = app.origins.passes.redeem(request.query_string().trim_start_matches("ticket="), workspace)?;
        let secure = if app.origins.cookie() == SECURE_COOKIE { "; Secure" } else { "" };
        let cookie = format!(
            "{}={session}; Path=/; Max-Age={}; HttpOnly; SameSite=Lax{secure}",
            app.origins.cookie(),
            SESSION_LIFE.as_secs()
        );
        return Ok(HttpResponse::SeeOther()
            .insert_header((header::LOCATION, "/"))
            .insert_header((header::SET_COOKIE, cookie))
            .finish());
    }
    let by = visitor(&app, &request, workspace)?;
    app.tenants.check_standing(&by).and_then(|()| by.require(Permission::Run, None))?;
    Ok(proxy::pass(app, by, workspace, &request, body).await?)
}

fn visitor(app: &App, request: &HttpRequest, workspace: WorkloadId) -> Result<Member> {
    let text = |name| request.headers().get(name).and_then(|value| value.to_str().ok());
    let sessions =
        proxy::cookies(request).filter_map(|cookie| cookie.strip_prefix(app.origins.cookie())?.strip_prefix('='));
    let Some(member) = sessions.into_iter().find_map(|session| app.origins.passes.holder(session, workspace)) else {
        let no_pass = || Code::Unauthenticated.because("get a link to this workspace with `anser workspaces open`");
        return text(header::AUTHORIZATION).ok_or_else(no_pass).and_then(|_| auth::member(app, request));
    };
    // A browser sends the cookie for any page of the domain, which has other tenants' workspaces too.
    let is_own = |origin: &str| origin.split_once("://").map(|(_, host)| host) == text(header::HOST);
    let only_reads = [Method::GET, Method::HEAD].contains(request.method()) && !request.head().upgrade();
    let is_embedded = text(header::HeaderName::from_static("sec-fetch-site")).is_some_and(|site| site == "same-site")
        && text(header::HeaderName::from_static("sec-fetch-dest")).is_some_and(|kind| kind != "document");
    if is_embedded || !text(header::ORIGIN).map_or(only_reads, is_own) {
        return Err(Code::Forbidden.because("this request comes from another origin"));
    }
    Ok(member)
}

/// Returns once a member who was let in has been revoked or suspended.
pub async fn revoked(app: &App, by: &Member) {
    while app.tenants.check_standing(by).is_ok() {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
