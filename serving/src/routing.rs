//! Which of an endpoint's versions a request goes to.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use anser_base::{Code, Error, Result, TenantId, Time};
use parking_lot::Mutex;

use crate::{Revision, Serving, Traffic, history::History, pool::Route};

pub(crate) struct Routing {
    pub stable: Arc<Route>,
    pub candidate: Option<(Arc<Route>, Traffic)>,
    /// That of its row.
    pub deployed_at: Time,
    pub history: Mutex<History>,
    turn: AtomicU64,
}

pub(crate) struct Choice {
    pub route: Arc<Route>,
    /// Gets a copy of the request.
    pub shadow: Option<Arc<Route>>,
}

impl Routing {
    pub fn new(stable: Arc<Route>, candidate: Option<(Arc<Route>, Traffic)>, deployed_at: Time) -> Self {
        Self { stable, candidate, deployed_at, history: Mutex::default(), turn: 0.into() }
    }

    pub fn routes(&self) -> impl Iterator<Item = &Arc<Route>> {
        [&self.stable].into_iter().chain(self.candidate.as_ref().map(|(route, _)| route))
    }

    /// With no `version`, the stable one.
    fn named(&self, version: Option<&str>) -> Result<&Arc<Route>> {
        let Some(version) = version else { return Ok(&self.stable) };
        self.routes().find(|route| version.parse() == Ok(route.revision.version)).ok_or_else(|| {
            Code::NotFound.because(format!(
                "the endpoint '{}' serves {self}, not version {version:.20}",
                self.stable.revision.name
            ))
        })
    }

    /// A request that names its version gets that one alone.
    pub fn choose(&self, version: Option<&str>) -> Result<Choice> {
        let its_turn = |percent| is_turn(self.turn.fetch_add(1, Relaxed), percent);
        let (route, shadow) = match self.candidate.as_ref().filter(|_| version.is_none()) {
            Some((canary, Traffic::Canary(percent))) if its_turn(*percent) => (canary, None),
            Some((shadow, Traffic::Shadow(percent))) if its_turn(*percent) => (&self.stable, Some(shadow)),
            _ => (self.named(version)?, None),
        };
        Ok(Choice { route: Arc::clone(route), shadow: shadow.cloned() })
    }

    /// Brings the history up to `now`.
    pub fn sample(&self, now: Time) {
        let mut history = self.history.lock();
        self.routes().for_each(|route| history.add(now, route.revision.version, route.revision.take_recent()));
    }

    pub fn into_history(self, now: Time) -> Mutex<History> {
        self.sample(now);
        self.history
    }
}

/// True for exactly `percent` of every hundred turns, evenly spread.
fn is_turn(turn: u64, percent: u32) -> bool {
    (turn % 100) * u64::from(percent) % 100 + u64::from(percent) >= 100
}

impl fmt::Display for Routing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = |route: &Route| format!("version {} of {}", route.revision.version, route.revision.model);
        f.write_str(&label(&self.stable))?;
        match &self.candidate {
            Some((route, Traffic::Canary(percent))) => write!(f, " and {} as a canary at {percent}%", label(route)),
            Some((route, Traffic::Shadow(percent))) => write!(f, " and {} as a shadow at {percent}%", label(route)),
            None => Ok(()),
        }
    }
}

impl Serving {
    /// The revision of an endpoint's stable version, or of the one named.
    pub fn revision(&self, tenant: TenantId, endpoint: &str, version: Option<&str>) -> Result<Arc<Revision>> {
        self.with_routing(tenant, endpoint, |routing| routing.named(version).map(|route| route.look()))
    }

    /// The stable revisions of all a tenant's endpoints, by name.
    pub fn revisions(&self, tenant: TenantId) -> Vec<Arc<Revision>> {
        let mut revisions: Vec<_> =
            self.pool(tenant).routes.read().values().map(|it| Arc::clone(&it.stable.revision)).collect();
        revisions.sort_by(|a, b| a.name.cmp(&b.name));
        revisions
    }

    pub(crate) fn with_routing<T>(
        &self,
        tenant: TenantId,
        endpoint: &str,
        read: impl FnOnce(&Routing) -> Result<T>,
    ) -> Result<T> {
        let found = self.pools.read().get(&tenant).and_then(|pool| pool.routes.read().get(endpoint).map(read));
        found.unwrap_or_else(|| Err(Error::not_found("endpoint", endpoint)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_stretch_of_turns_gives_the_candidate_its_share_to_within_one() {
        for percent in 1..=100 {
            for (start, length) in [(0, 100), (37, 100), (95, 10), (u64::MAX - 999, 333)] {
                let taken = (start..start + length).filter(|&turn| is_turn(turn, percent)).count() as u64;
                assert!(
                    (taken * 100).abs_diff(length * u64::from(percent)) < 100,
                    "{percent}% of {length} from {start}: {taken}"
                );
            }
        }
    }
}
