//! Turning a credential into a caller, and a caller into permission. None of it touches the database.

use std::sync::Arc;

use anser_base::{Code, Error, KeyId, Name, Result, TenantId};
use tokio::sync::OwnedSemaphorePermit;

use crate::{
    Limits, Permission, RateLimit, Role, Scope, Tenants,
    access::Grant,
    directory::LiveKey,
    secret::{self, API_PREFIX, Hash},
};

const MANAGEMENT_RATE: RateLimit = RateLimit { per_second: 200, burst: 4000 };
const PROMPT_REFUSALS: RateLimit = RateLimit { per_second: 1000, burst: 1000 };

pub enum Caller {
    Operator(Operator),
    Member(Member),
}

/// Proof that the operator is calling.
#[derive(Debug, Clone)]
pub struct Operator {
    /// How the audit log names the caller.
    pub(crate) label: String,
    /// Absent for a command that reads the data folder.
    pub(crate) key: Option<Hash>,
}

impl Operator {
    /// For commands that read the data folder, which is as good as holding an operator key.
    pub fn local() -> Self {
        Self { label: "operator:data-folder".into(), key: None }
    }
}

/// Proof that someone is calling for a tenant, with a key or a token made from one.
#[derive(Clone)]
pub struct Member {
    pub(crate) key: Arc<LiveKey>,
    /// What the token allows, if one was used.
    pub(crate) token: Option<Grant>,
}

impl Tenants {
    pub fn authenticate(&self, credential: &str) -> Result<Caller> {
        let now = self.clock.micros();
        let member = if credential.starts_with(API_PREFIX) {
            let (hash, entries) = (secret::hash(credential), self.directory.entries.read());
            let Some(key) = entries.keys.get(&hash) else {
                let key = entries.operator_keys.get(&hash).ok_or_else(unknown)?;
                unexpired(key.expires_at.map(|time| time.timestamp_micros()), now)?;
                return Ok(Caller::Operator(Operator { label: format!("operator:{}", key.hint), key: Some(hash) }));
            };
            Member { key: Arc::clone(key), token: None }
        } else {
            let claims = self.signer.verify(credential).ok_or_else(unknown)?;
            unexpired(Some(claims.exp.saturating_mul(1_000_000)), now)?;
            // A token dies with the key that it was made from.
            let key = self.directory.entries.read().keys_by_id.get(&claims.sub).cloned().ok_or_else(unknown)?;
            Member { key, token: Some(claims.scopes) }
        };
        unexpired(member.key.expires_at_micros, now)?;
        Ok(Caller::Member(member))
    }

    /// Checks that a member who was let in earlier has not been revoked or suspended since.
    pub fn check_standing(&self, member: &Member) -> Result<()> {
        self.check_key(member).and_then(|()| member.check_not_suspended())
    }

    pub fn check_key(&self, member: &Member) -> Result<()> {
        self.directory.entries.read().keys_by_id.get(&member.key.id).ok_or_else(unknown)?;
        unexpired(member.key.expires_at_micros, self.clock.micros())
    }

    pub(crate) fn check_operator(&self, operator: &Operator) -> Result<()> {
        let Some(hash) = &operator.key else { return Ok(()) };
        let expires_at = self.directory.entries.read().operator_keys.get(hash).ok_or_else(unknown)?.expires_at;
        unexpired(expires_at.map(|time| time.timestamp_micros()), self.clock.micros())
    }

    /// Counts an inference request against the tenant's rate limit.
    pub fn admit_inference(&self, member: &Member) -> Result<()> {
        member.limits().rate.map_or(Ok(()), |limit| member.key.tenant.inference.admit(limit, self.clock.micros()))
    }

    /// Counts a refused inference request, and returns whether the tenant is getting a flood of them.
    pub fn is_flooding(&self, member: &Member) -> bool {
        member.key.tenant.refusals.admit(PROMPT_REFUSALS, self.clock.micros()).is_err()
    }

    pub fn admit_management(&self, member: &Member) -> Result<()> {
        member.key.tenant.management.admit(MANAGEMENT_RATE, self.clock.micros())
    }
}

fn unknown() -> Error {
    Code::Unauthenticated.because("the key or token is not valid; it may have been revoked")
}

fn unexpired(expires_at_micros: Option<i64>, now_micros: i64) -> Result<()> {
    match expires_at_micros {
        Some(end) if end <= now_micros => Err(Code::Unauthenticated.because("the key or token has expired")),
        _ => Ok(()),
    }
}

impl Caller {
    pub fn operator(self) -> Result<Operator> {
        match self {
            Self::Operator(operator) => Ok(operator),
            Self::Member(_) => Err(Code::Forbidden.because("this call needs an operator key")),
        }
    }

    pub fn member(self) -> Result<Member> {
        match self {
            Self::Member(member) => Ok(member),
            Self::Operator(_) => Err(Code::Forbidden.because("this call needs a tenant's key, not the operator's")),
        }
    }
}

impl Member {
    pub fn tenant(&self) -> TenantId {
        self.key.tenant.id
    }

    pub fn tenant_name(&self) -> &Name {
        &self.key.tenant.name
    }

    pub fn key(&self) -> KeyId {
        self.key.id
    }

    pub fn key_name(&self) -> &Name {
        &self.key.name
    }

    pub fn role(&self) -> Role {
        self.key.role
    }

    pub fn scopes(&self) -> &[Scope] {
        &self.grant().0
    }

    pub fn limits(&self) -> Limits {
        self.key.tenant.standing.read().limits
    }

    pub fn suspended(&self) -> bool {
        self.check_not_suspended().is_err()
    }

    /// Checks a permission, for one endpoint or for all. A suspended tenant can still see and pay its bill.
    pub fn require(&self, permission: Permission, endpoint: Option<&str>) -> Result<()> {
        if permission != Permission::Billing {
            self.check_not_suspended()?;
        }
        if self.grant().allows(permission, endpoint) {
            return Ok(());
        }
        let endpoint = endpoint.map(|name| format!(":{name:.140}")).unwrap_or_default();
        Err(Code::Forbidden.because(format!("this key or token lacks the scope '{permission}{endpoint}'")))
    }

    /// For a call that names its endpoint later, or lists those that it may use.
    pub fn require_on_some_endpoint(&self, permission: Permission) -> Result<()> {
        self.require(permission, self.grant().endpoint_with(permission))
    }

    fn check_not_suspended(&self) -> Result<()> {
        self.key.tenant.standing.read().check()
    }

    /// Waits until the tenant may read from the database, so that it cannot take every connection.
    pub async fn turn_to_read(&self) -> Result<OwnedSemaphorePermit> {
        Arc::clone(&self.key.tenant.readers).acquire_owned().await.map_err(Error::internal)
    }

    pub(crate) fn grant(&self) -> &Grant {
        self.token.as_ref().unwrap_or(&self.key.grant)
    }

    /// Checks that the member may pass `grant` on, to a new key or token.
    pub(crate) fn may_delegate(&self, grant: &Grant) -> Result<()> {
        if self.token.is_some() {
            return Err(Code::Forbidden.because("a token cannot create keys or tokens; use an API key"));
        }
        self.grant().lacks(&grant.0).map_or(Ok(()), |scope| {
            Err(Code::Forbidden.because(format!("this key cannot pass on the scope '{scope}', which it lacks")))
        })
    }
}
