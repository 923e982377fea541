//! The one HTTP client for addresses that a tenant chooses.
//!
//! Names are checked inside the resolver, so the address that was checked is the one that is dialled.
//! It uses no proxy, and checks a redirect as it did the first address.

mod policy;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

pub use ipnet::IpNet;
pub use policy::{NOT_PUBLIC, Policy, Reach, Refusal};
use reqwest::dns::{Name, Resolve, Resolving};

const TIMEOUT: Duration = Duration::from_secs(10);
const STALL_TIMEOUT: Duration = Duration::from_mins(1);
const MAX_REDIRECTS: usize = 5;

pub struct Outbound {
    policy: Arc<Policy>,
    /// Made at first use, as reading the system's certificates is slow, and fails on a machine that has none.
    client: OnceLock<Option<reqwest::Client>>,
}

struct Resolver(Arc<Policy>);

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let policy = Arc::clone(&self.0);
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            Ok(Box::new(policy.check_resolved(found)?.into_iter()) as _)
        })
    }
}

impl Outbound {
    pub fn new(policy: Policy) -> Self {
        Self { policy: Arc::new(policy), client: OnceLock::new() }
    }

    fn client(&self) -> Option<&reqwest::Client> {
        let make = || {
            let client = reqwest::Client::builder().dns_resolver(Resolver(Arc::clone(&self.policy))).no_proxy();
            let client = client
                .redirect(reqwest::redirect::Policy::none())
                .connect_timeout(TIMEOUT)
                .read_timeout(STALL_TIMEOUT)
                .pool_max_idle_per_host(0);
            client
                .user_agent("anser")
                .build()
                .inspect_err(|error| tracing::error!("no webhook can be sent: {error:?}"))
                .ok()
        };
        self.client.get_or_init(make).as_ref()
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Returns the reply's status. It follows no redirect.
    pub async fn post(&self, url: &str, headers: &[(&str, &str)], body: String) -> Result<u16, Refusal> {
        let request = self.client().ok_or(Refusal::Unreachable)?.post(self.policy.check_url(url)?).body(body);
        send(request.timeout(TIMEOUT), headers).await.map(|reply| reply.status().as_u16())
    }

    /// Only the first origin gets the headers. The caller limits the body's size and time.
    pub async fn get(&self, url: &str, headers: &[(&str, &str)]) -> Result<reqwest::Response, Refusal> {
        let (client, mut url) = (self.client().ok_or(Refusal::Unreachable)?, self.policy.check_url(url)?);
        let origin = url.origin();
        for _ in 0..=MAX_REDIRECTS {
            let reply = send(client.get(url.clone()), if url.origin() == origin { headers } else { &[] }).await?;
            let location = reply.headers().get("location").filter(|_| reply.status().is_redirection());
            match location.and_then(|location| url.join(location.to_str().ok()?).ok()) {
                Some(next) => url = self.policy.check_url(next.as_str())?,
                None => return Ok(reply),
            }
        }
        Err(Refusal::Unreachable)
    }
}

async fn send(request: reqwest::RequestBuilder, headers: &[(&str, &str)]) -> Result<reqwest::Response, Refusal> {
    let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
    request.send().await.map_err(|error| {
        let mut causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        let refused = causes.find_map(|cause| cause.downcast_ref::<Refusal>().copied());
        refused.unwrap_or(if error.is_timeout() { Refusal::Slow } else { Refusal::Unreachable })
    })
}
