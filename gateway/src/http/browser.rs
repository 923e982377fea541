//! What is particular to callers that are browsers: cookies, origins, and where they are.

use std::{
    net::{IpAddr, Ipv4Addr},
    time::Duration,
};

use actix_web::{
    HttpRequest,
    http::{
        Method,
        header::{COOKIE, HeaderName, SET_COOKIE},
    },
};
use anser_base::{Code, Result};
use anser_outbound::IpNet;
use anser_tenants::users::Visitor;

use crate::server::App;

pub const TENANT_HEADER: &str = "anser-tenant";
/// A page cannot give a WebSocket a header, so it names the tenant after this, as a subprotocol.
const TENANT_PROTOCOL: &str = "anser.tenant.";

pub const SIGN_IN: Cookie = Cookie { name: "anser_sign_in", same_site: "Strict" };
/// It has to come along on the way back from the provider.
pub const JOURNEY: Cookie = Cookie { name: "anser_journey", same_site: "Lax" };
pub const WORKSPACE: Cookie = Cookie { name: "anser_workspace", same_site: "Lax" };

/// Each name starts with `anser`, which keeps it from being passed on to a workspace.
pub struct Cookie {
    name: &'static str,
    same_site: &'static str,
}

impl Cookie {
    /// With the prefix, a browser refuses the same name from any other host of the domain. It needs HTTPS.
    fn prefix_and_attribute(app: &App) -> (&'static str, &'static str) {
        if app.public_url.starts_with("https:") { ("__Host-", "; Secure") } else { ("", "") }
    }

    pub fn values<'a>(&self, app: &App, request: &'a HttpRequest) -> impl Iterator<Item = &'a str> {
        let (prefix, name) = (Self::prefix_and_attribute(app).0, self.name);
        cookies(request).filter_map(move |cookie| cookie.strip_prefix(prefix)?.strip_prefix(name)?.strip_prefix('='))
    }

    pub fn set(&self, app: &App, value: &str, life: Duration) -> (HeaderName, String) {
        let (Self { name, same_site }, (prefix, secure), life) =
            (self, Self::prefix_and_attribute(app), life.as_secs());
        (SET_COOKIE, format!("{prefix}{name}={value}; Path=/; Max-Age={life}; HttpOnly; SameSite={same_site}{secure}"))
    }

    pub fn clear(&self, app: &App) -> (HeaderName, String) {
        self.set(app, "", Duration::ZERO)
    }
}

pub fn cookies(request: &HttpRequest) -> impl Iterator<Item = &str> {
    // Another program on this host may have set one that is not text.
    let all = request.headers().get_all(COOKIE).flat_map(|line| line.as_bytes().split(|&byte| byte == b';'));
    all.filter_map(|cookie| str::from_utf8(cookie).ok()).map(str::trim_ascii)
}

pub fn header<'a>(request: &'a HttpRequest, name: &str) -> Option<&'a str> {
    request.headers().get(name)?.to_str().ok()
}

pub fn only_reads(request: &HttpRequest) -> bool {
    [Method::GET, Method::HEAD].contains(request.method()) && !request.head().upgrade()
}

pub fn is_own_host(request: &HttpRequest, origin: &str) -> bool {
    origin.split_once("://").is_some_and(|(_, host)| Some(host) == header(request, "host"))
}

/// Refuses what another origin's page has sent. SameSite is not enough, as workspaces may be on the same site.
///
/// A browser names the origin of every write, so `may_be_unnamed` lets only reads and other programs through.
pub fn check_origin(app: &App, request: &HttpRequest, may_be_unnamed: bool) -> Result<()> {
    let is_own = |origin: &str| origin == app.public_url || is_own_host(request, origin);
    let is_foreign = header(request, "sec-fetch-site").is_some_and(|site| !matches!(site, "same-origin" | "none"));
    if is_foreign || !header(request, "origin").map_or(may_be_unnamed, is_own) {
        return Err(Code::Forbidden.because("this request does not come from the portal's origin"));
    }
    Ok(())
}

pub fn tenant_protocol(request: &HttpRequest) -> Option<&str> {
    header(request, "sec-websocket-protocol")?.split(',').map(str::trim).find(|it| it.starts_with(TENANT_PROTOCOL))
}

pub fn tenant_named(request: &HttpRequest) -> Option<&str> {
    header(request, TENANT_HEADER).or_else(|| tenant_protocol(request)?.strip_prefix(TENANT_PROTOCOL))
}

pub fn visitor(app: &App, request: &HttpRequest) -> Visitor {
    let peer = request.peer_addr().map_or(Ipv4Addr::UNSPECIFIED.into(), |peer| peer.ip());
    let lines: Vec<_> = request.headers().get_all("x-forwarded-for").map(|line| line.to_str().unwrap_or("?")).collect();
    let own_view = || client_address(peer, &lines.join(","), &app.accounts.trusted_proxies);
    let address = super::peer::client_of(request).unwrap_or_else(own_view);
    Visitor { address, device: header(request, "user-agent").unwrap_or_default().into() }
}

/// Each proxy adds its own peer at the end. What comes before the first stranger is that stranger's to make up.
fn client_address(peer: IpAddr, forwarded_for: &str, proxies: &[IpNet]) -> IpAddr {
    let hops = forwarded_for.rsplit(',').map_while(|hop| hop.trim().parse::<IpAddr>().ok());
    let is_proxy = |address: IpAddr| proxies.iter().any(|range| range.contains(&address.to_canonical()));
    hops.fold(peer, |nearer, further| if is_proxy(nearer) { further } else { nearer })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_trusted_proxy_says_who_is_calling() {
        let proxies = ["10.0.0.0/8".parse().unwrap()];
        let seen = |peer: &str, list| client_address(peer.parse().unwrap(), list, &proxies).to_string();
        assert_eq!(seen("192.0.2.1", "198.51.100.7"), "192.0.2.1");
        assert_eq!(seen("10.0.0.1", "198.51.100.7, 192.0.2.1, 10.0.0.2"), "192.0.2.1");
        assert_eq!(seen("10.0.0.1", "198.51.100.7, unknown"), "10.0.0.1");
        assert_eq!(seen("10.0.0.1", ""), "10.0.0.1");
    }
}
