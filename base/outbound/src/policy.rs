//! Which addresses may be dialled. Nothing here does I/O.

use std::{
    net::{IpAddr, SocketAddr},
    sync::LazyLock,
};

use ipnet::IpNet;
use reqwest::Url;

/// A registry's signed links are long.
const MAX_URL_BYTES: usize = 4000;

/// IANA's special-purpose ranges, all of IPv6 outside 2000::/3, and the public address of Azure's host agent.
#[rustfmt::skip]
pub static NOT_PUBLIC: LazyLock<Vec<IpNet>> = LazyLock::new(|| [
    "0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "168.63.129.16/32", "169.254.0.0/16", "172.16.0.0/12",
    "192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "192.168.0.0/16", "198.18.0.0/15", "198.51.100.0/24",
    "203.0.113.0/24", "224.0.0.0/3",
    "::/3", "4000::/2", "8000::/1", "2001::/23", "2001:db8::/32", "2002::/16", "3fff::/20",
].map(|range| range.parse().expect("a fixed range is valid")).into());

/// The words are for the tenant, and tell it nothing about the operator's network.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("it must be an http or https address of up to {MAX_URL_BYTES} bytes")]
    Malformed,
    #[error("it is not a public address, and the operator has not allowed it")]
    NotPublic,
    #[error("no connection could be made")]
    Unreachable,
    #[error("there was no answer within 10 s")]
    Slow,
}

#[derive(Debug, Clone, Default)]
pub struct Policy {
    /// Ranges that may be dialled though they are not public.
    pub allowed: Vec<IpNet>,
}

/// Where workloads may connect to. Their drivers turn it into a firewall.
#[derive(Debug, Clone, Default)]
pub struct Reach {
    pub public: bool,
    pub ranges: Vec<IpNet>,
}

impl Policy {
    /// A name is checked only once it is resolved.
    pub fn check_url(&self, text: &str) -> Result<Url, Refusal> {
        let url =
            Url::parse(text).ok().filter(|url| text.len() <= MAX_URL_BYTES && matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or(Refusal::Malformed)?;
        // The parser has turned every other spelling of an address into the usual one.
        let literal = url.host_str().ok_or(Refusal::Malformed)?.trim_matches(['[', ']']).parse();
        if literal.is_ok_and(|address| !self.permits(address)) { Err(Refusal::NotPublic) } else { Ok(url) }
    }

    /// Keeps those of a name's addresses that may be dialled.
    pub fn check_resolved(&self, mut found: Vec<SocketAddr>) -> Result<Vec<SocketAddr>, Refusal> {
        found.retain(|address| self.permits(address.ip()));
        if found.is_empty() { Err(Refusal::NotPublic) } else { Ok(found) }
    }

    fn permits(&self, address: IpAddr) -> bool {
        let is_in = |ranges: &[IpNet]| ranges.iter().any(|range| range.contains(&address.to_canonical()));
        is_in(&self.allowed) || !is_in(&NOT_PUBLIC)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_of_a_private_address_passes() {
        let hosts = [
            "127.0.0.1",
            "0x7f.1",
            "2130706433",
            "0",
            "10.1.2.3",
            "169.254.1.1",
            "[::1]",
            "[::ffff:10.0.0.1]",
            "[fd00::1]",
            "[64:ff9b::a00:1]",
            "a@192.168.0.1:80",
        ];
        for host in hosts {
            assert_eq!(Policy::default().check_url(&format!("https://{host}/hook")), Err(Refusal::NotPublic), "{host}");
        }
        for url in ["file:///etc/passwd", "example.com", "ftp://example.com"] {
            assert_eq!(Policy::default().check_url(url), Err(Refusal::Malformed), "{url}");
        }
        assert!(
            ["http://11.0.0.1", "https://[2a00::1]", "https://example.com"]
                .iter()
                .all(|url| Policy::default().check_url(url).is_ok())
        );
    }

    #[test]
    fn of_a_names_addresses_only_the_public_and_the_allowed_are_kept() {
        let resolved =
            |hosts: &[&str]| hosts.iter().map(|host| SocketAddr::new(host.parse().unwrap(), 0)).collect::<Vec<_>>();
        let policy = Policy { allowed: vec!["10.7.0.0/16".parse().unwrap()] };
        let kept = policy.check_resolved(resolved(&["10.8.0.1", "11.0.0.1", "::1", "10.7.0.1"]));
        assert_eq!(kept, Ok(resolved(&["11.0.0.1", "10.7.0.1"])));
        assert_eq!(policy.check_resolved(resolved(&["127.0.0.1"])), Err(Refusal::NotPublic));
    }
}
