//! Turning a credential into a caller, and a caller into permission. None of it touches the database.

use std::sync::{Arc, atomic::Ordering};

use anser_base::{Code, Error, KeyId, Name, Result, SignInId, TenantId, UserId};
use tokio::sync::OwnedSemaphorePermit;

use crate::{
    Limits, Permission, RateLimit, Role, Scope, Tenants,
    access::Grant,
    directory::{LiveKey, LiveSignIn},
    secret::{self, API_PREFIX, Hash, SIGN_IN_PREFIX},
    users::Email,
};

const MANAGEMENT_RATE: RateLimit = RateLimit { per_second: 200, burst: 4000 };
const USER_RATE: RateLimit = RateLimit { per_second: 20, burst: 400 };
const PROMPT_REFUSALS: RateLimit = RateLimit { per_second: 1000, burst: 1000 };

pub enum Caller {
    Operator(Operator),
    Member(Member),
    /// One who has named no tenant, and is no operator.
    User(SignedIn),
}

/// Proof that a user is calling.
#[derive(Clone)]
pub struct SignedIn(pub(crate) Arc<LiveSignIn>);

/// Proof that the operator is calling.
#[derive(Clone)]
pub struct Operator {
    /// How the audit log names the caller.
    pub(crate) label: String,
    proof: OperatorProof,
}

#[derive(Clone)]
enum OperatorProof {
    /// The server itself, or a command that reads its data folder.
    Local,
    Key(Hash),
    User(SignedIn),
}

impl Operator {
    pub(crate) fn is_local(&self) -> bool {
        matches!(self.proof, OperatorProof::Local)
    }

    /// For commands that read the data folder, which is as good as holding an operator key.
    pub fn local() -> Self {
        Self::within("operator:data-folder")
    }

    pub(crate) fn within(label: &str) -> Self {
        Self { label: label.into(), proof: OperatorProof::Local }
    }

    pub(crate) fn label_of(email: &Email) -> String {
        format!("operator:{email}")
    }
}

/// Proof that someone is calling for a tenant, with a key, a sign-in, or a token made from either.
#[derive(Clone)]
pub struct Member {
    pub(crate) key: Arc<LiveKey>,
    /// What the token allows, if one was used.
    pub(crate) token: Option<Grant>,
    pub(crate) user: Option<SignedIn>,
}

impl Tenants {
    /// A user is only that, until [`Self::in_tenant`] is told which tenant the call names.
    pub fn authenticate(&self, credential: &str) -> Result<Caller> {
        let now = self.clock.micros();
        let member = if credential.starts_with(SIGN_IN_PREFIX) {
            let user = self.directory.entries.read().sign_ins.get(&secret::hash(credential)).cloned();
            return user.filter(|it| it.0.expires_at_micros > now).map(Caller::User).ok_or_else(signed_out);
        } else if credential.starts_with(API_PREFIX) {
            let (hash, entries) = (secret::hash(credential), self.directory.entries.read());
            let Some(key) = entries.keys.get(&hash) else {
                let key = entries.operator_keys.get(&hash).ok_or_else(unknown)?;
                unexpired(key.expires_at.map(|time| time.timestamp_micros()), now)?;
                let label = format!("operator:{}", key.hint);
                return Ok(Caller::Operator(Operator { label, proof: OperatorProof::Key(hash) }));
            };
            Member { key: Arc::clone(key), token: None, user: None }
        } else {
            let claims = self.signer.read().verify(credential, now).ok_or_else(unknown)?;
            unexpired(Some(claims.exp.saturating_mul(1_000_000)), now)?;
            // A token dies with the key or the sign-in that it was made from, and with a part of its role.
            let user = claims.sid.map(|id| self.sign_in_with(id)).transpose()?;
            let key = self.directory.entries.read().keys_by_id.get(&claims.sub).cloned();
            let key = key.filter(|key| user.is_none() || key.grant.lacks(&claims.scopes.0).is_none());
            Member { key: key.ok_or_else(unknown)?, token: Some(claims.scopes), user }
        };
        unexpired(member.key.expires_at_micros, now)?;
        Ok(Caller::Member(member))
    }

    /// Makes a user a member of the tenant that it names, or with none an operator if it is one.
    pub fn in_tenant(&self, user: SignedIn, tenant: Option<&str>) -> Result<Caller> {
        Ok(match tenant {
            Some(name) => Caller::Member(self.member_for(user, name)?),
            None if user.is_operator() => {
                Caller::Operator(Operator { label: Operator::label_of(user.email()), proof: OperatorProof::User(user) })
            }
            None => Caller::User(user),
        })
    }

    pub(crate) fn member_for(&self, user: SignedIn, tenant: &str) -> Result<Member> {
        let entries = self.directory.entries.read();
        let key = entries.tenant_ids.get(tenant).and_then(|&id| entries.memberships.get(&(user.user_id(), id)));
        let outsider = || Code::Forbidden.because(format!("you are in no tenant named '{tenant:.140}'"));
        Ok(Member { key: key.cloned().ok_or_else(outsider)?, token: None, user: Some(user) })
    }

    /// For work that goes on after the call that asked for it, as long as that call's key or membership does.
    pub fn member_with_key(&self, key: KeyId) -> Result<Member> {
        let key = self.directory.entries.read().keys_by_id.get(&key).cloned().ok_or_else(unknown)?;
        unexpired(key.expires_at_micros, self.clock.micros()).map(|()| Member { key, token: None, user: None })
    }

    pub(crate) fn sign_in_with(&self, id: SignInId) -> Result<SignedIn> {
        let user = self.directory.entries.read().sign_ins_by_id.get(&id).cloned();
        user.filter(|it| it.0.expires_at_micros > self.clock.micros()).ok_or_else(signed_out)
    }

    /// Checks that a member who was let in earlier has not been revoked or suspended since.
    pub fn check_standing(&self, member: &Member) -> Result<()> {
        self.check_key(member).and_then(|()| member.check_not_suspended())
    }

    pub fn check_key(&self, member: &Member) -> Result<()> {
        let role = self.directory.entries.read().keys_by_id.get(&member.key.id).map(|key| key.role);
        role.filter(|&role| role == member.key.role).ok_or_else(unknown)?;
        member.user.iter().try_for_each(|user| self.sign_in_with(user.id()).map(drop))?;
        unexpired(member.key.expires_at_micros, self.clock.micros())
    }

    pub fn check_operator(&self, operator: &Operator) -> Result<()> {
        match &operator.proof {
            OperatorProof::Local => Ok(()),
            OperatorProof::Key(hash) => {
                let expires_at = self.directory.entries.read().operator_keys.get(hash).ok_or_else(unknown)?.expires_at;
                unexpired(expires_at.map(|time| time.timestamp_micros()), self.clock.micros())
            }
            OperatorProof::User(user) => {
                self.sign_in_with(user.id())?.is_operator().then_some(()).ok_or_else(no_operator)
            }
        }
    }

    /// Counts an inference request against the tenant's rate limit.
    pub fn admit_inference(&self, member: &Member) -> Result<()> {
        let (Some(limit), tenant) = (member.limits().rate, &member.key.tenant) else { return Ok(()) };
        tenant.inference.admit(limit, self.clock.micros()).map(|()| self.sharing.note_admitted(tenant, 1))
    }

    /// For a call that has been admitted, and turns out to be `count` queries.
    pub fn admit_batch(&self, member: &Member, count: u32) -> Result<()> {
        let (Some(limit), tenant, more @ 1..) = (member.limits().rate, &member.key.tenant, count.saturating_sub(1))
        else {
            return Ok(());
        };
        // It would never be admitted, however long its client waited.
        if count > limit.burst {
            let why = format!("a batch can have {} queries, which is this tenant's burst", limit.burst);
            return Err(Code::InvalidRequest.because(why));
        }
        tenant.inference.admit_many(limit, more, self.clock.micros()).map(|()| self.sharing.note_admitted(tenant, more))
    }

    /// Counts a refused inference request, and returns whether the tenant is getting a flood of them.
    pub fn is_flooding(&self, member: &Member) -> bool {
        member.key.tenant.refusals.admit(PROMPT_REFUSALS, self.clock.micros()).is_err()
    }

    pub fn admit_management(&self, member: &Member) -> Result<()> {
        member.key.tenant.management.admit(MANAGEMENT_RATE, self.clock.micros())
    }

    pub fn admit_user(&self, user: &SignedIn) -> Result<()> {
        user.0.user.management.admit(USER_RATE, self.clock.micros())
    }
}

fn signed_out() -> Error {
    Code::Unauthenticated.because("this sign-in has ended; sign in again")
}

fn no_operator() -> Error {
    Code::Forbidden.because("this call needs an operator key, or an operator who names no tenant")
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
            _ => Err(no_operator()),
        }
    }

    pub fn member(self) -> Result<Member> {
        match self {
            Self::Member(member) => Ok(member),
            _ if self.user().is_some() => {
                Err(Code::Forbidden.because("this call is for a tenant: name one in the header Anser-Tenant"))
            }
            _ => Err(Code::Forbidden.because("this call needs a tenant's key, not the operator's")),
        }
    }

    /// The user, unless only a key or a token was shown.
    pub fn user(&self) -> Option<&SignedIn> {
        match self {
            Self::User(user) | Self::Operator(Operator { proof: OperatorProof::User(user), .. }) => Some(user),
            Self::Member(Member { user, token: None, .. }) => user.as_ref(),
            _ => None,
        }
    }
}

impl SignedIn {
    pub fn id(&self) -> SignInId {
        self.0.id
    }

    pub fn email(&self) -> &Email {
        &self.0.user.email
    }

    pub(crate) fn user_id(&self) -> UserId {
        self.0.user.id
    }

    fn is_operator(&self) -> bool {
        self.0.user.is_operator.load(Ordering::Relaxed)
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

    /// The key's name, or the user's address.
    pub fn name(&self) -> &str {
        self.user().map(Email::as_str).or(self.key.name.as_ref().map(Name::as_str)).unwrap_or_default()
    }

    pub fn user(&self) -> Option<&Email> {
        self.user.as_ref().map(SignedIn::email)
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
        let holder = if self.user.is_some() && self.token.is_none() { "your role" } else { "this key or token" };
        Err(Code::Forbidden.because(format!("{holder} lacks the scope '{permission}{endpoint}'")))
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

    /// A membership does not expire, so a key that does cannot give one.
    pub(crate) fn may_appoint(&self, role: Role) -> Result<()> {
        if self.key.expires_at_micros.is_some() {
            return Err(Code::Forbidden.because("a key that expires cannot give a user a role"));
        }
        self.may_delegate(&Grant::of(role))
    }

    /// Checks that the member may pass `grant` on, to a new key or token.
    pub(crate) fn may_delegate(&self, grant: &Grant) -> Result<()> {
        if self.token.is_some() {
            return Err(
                Code::Forbidden.because("a token cannot create keys or tokens, or change members; use an API key")
            );
        }
        self.grant().lacks(&grant.0).map_or(Ok(()), |scope| {
            Err(Code::Forbidden.because(format!("this key cannot pass on the scope '{scope}', which it lacks")))
        })
    }
}
