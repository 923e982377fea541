//! Tickets, which work once, and the sessions that they are exchanged for. Both live in memory.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use anser_base::{Code, Result, Sha256, WorkloadId, secret};
use anser_tenants::Member;
use parking_lot::Mutex;

const TICKET_LIFE: Duration = Duration::from_mins(1);
pub const SESSION_LIFE: Duration = Duration::from_hours(12);
const PASSES_PER_WORKSPACE: usize = 100;

#[derive(Default)]
pub struct Passes(Mutex<HashMap<WorkloadId, Vec<Pass>>>);

struct Pass {
    hash: [u8; 32],
    is_ticket: bool,
    holder: Member,
    expires_at: Instant,
}

impl Pass {
    fn is(&self, hash: [u8; 32], is_ticket: bool) -> bool {
        (self.hash, self.is_ticket) == (hash, is_ticket) && Instant::now() < self.expires_at
    }
}

impl Passes {
    pub fn issue_ticket(&self, by: &Member, workspace: WorkloadId) -> String {
        self.issue(by.clone(), workspace, true)
    }

    /// Beyond the limit, a workspace's oldest makes way.
    fn issue(&self, holder: Member, workspace: WorkloadId, is_ticket: bool) -> String {
        let (secret, now, mut all) = (hex::encode(secret::random::<32>()), Instant::now(), self.0.lock());
        all.retain(|_, passes| passes.iter().any(|pass| now < pass.expires_at));
        let (passes, expires_at) =
            (all.entry(workspace).or_default(), now + if is_ticket { TICKET_LIFE } else { SESSION_LIFE });
        passes.retain(|pass| now < pass.expires_at);
        passes.drain(..passes.len().saturating_sub(PASSES_PER_WORKSPACE - 1));
        passes.push(Pass { hash: Sha256::of(&[secret.as_bytes()]), is_ticket, holder, expires_at });
        secret
    }

    /// Returns a session.
    pub fn redeem(&self, ticket: &str, workspace: WorkloadId) -> Result<String> {
        let hash = Sha256::of(&[ticket.as_bytes()]);
        let ticket = self
            .0
            .lock()
            .get_mut(&workspace)
            .and_then(|passes| passes.extract_if(.., |pass| pass.is(hash, true)).next());
        let spent = || {
            Code::Unauthenticated
                .because("this link has been used, or has expired; get another with `anser workspaces open`")
        };
        Ok(self.issue(ticket.ok_or_else(spent)?.holder, workspace, false))
    }

    pub fn holder(&self, session: &str, workspace: WorkloadId) -> Option<Member> {
        let hash = Sha256::of(&[session.as_bytes()]);
        self.0.lock().get(&workspace)?.iter().find(|pass| pass.is(hash, false)).map(|pass| pass.holder.clone())
    }
}
