//! Each workspace's JupyterLab has an origin of its own, so that nothing in it can act with the portal's
//! credentials, or with another workspace's.

mod passes;
mod proxy;

use std::time::Duration;

use actix_web::{
    HttpRequest, HttpResponse, guard,
    http::header::{self, HeaderMap},
    web::{self, Data, Payload},
};
use anser_base::{Code, Result, WorkloadId};
use anser_tenants::{Member, Permission};
use anyhow::Context;

use self::passes::{Passes, SESSION_LIFE};
use super::{
    auth,
    browser::{self, WORKSPACE},
    error::Problem,
    forward,
};
use crate::{cluster::Venue, server::App};

const ENTRANCE: &str = "/.anser/enter";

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
}

pub fn routes(config: &mut web::ServiceConfig) -> &mut web::ServiceConfig {
    let is_workspace = guard::fn_guard(|context| {
        context.app_data::<Data<App>>().is_some_and(|app| app.origins.workspace_at(context.head().headers()).is_some())
    });
    config.service(web::scope("").guard(is_workspace).default_service(web::to(serve)))
}

async fn serve(app: Data<App>, request: HttpRequest, body: Payload) -> Result<HttpResponse, Problem> {
    if let Venue::Leader(leader) = forward::venue(&app).await? {
        return Ok(forward::pass(&app, *leader, &request, body.into_inner()).await?);
    }
    let workspace = app
        .origins
        .workspace_at(request.headers())
        .ok_or_else(|| Code::NotFound.because("there is no such workspace"))?;
    if request.path() == ENTRANCE {
        let session = app.origins.passes.redeem(request.query_string().trim_start_matches("ticket="), workspace)?;
        return Ok(HttpResponse::SeeOther()
            .insert_header((header::LOCATION, "/"))
            .insert_header(WORKSPACE.set(&app, &session, SESSION_LIFE))
            .finish());
    }
    let by = visitor(&app, &request, workspace)?;
    app.tenants.check_standing(&by).and_then(|()| by.require(Permission::Run, None))?;
    Ok(proxy::pass(app, by, workspace, &request, body).await?)
}

fn visitor(app: &App, request: &HttpRequest, workspace: WorkloadId) -> Result<Member> {
    let text = |name| browser::header(request, name);
    let Some(member) = WORKSPACE.values(app, request).find_map(|session| app.origins.passes.holder(session, workspace))
    else {
        let no_pass = || Code::Unauthenticated.because("get a link to this workspace with `anser workspaces open`");
        return text("authorization").ok_or_else(no_pass).and_then(|_| auth::member(app, request));
    };
    // A browser sends the cookie for any page of the domain, which has other tenants' workspaces too.
    let is_embedded =
        text("sec-fetch-site") == Some("same-site") && text("sec-fetch-dest").is_some_and(|kind| kind != "document");
    if is_embedded
        || !text("origin").map_or(browser::only_reads(request), |origin| browser::is_own_host(request, origin))
    {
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
