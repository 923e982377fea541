use anser_client::types;
use anser_tenants::{
    SignedIn,
    users::{Invitation, Membership, Offer, SignIn, SignInKind, SignUp, User},
};

use super::role;

pub fn sign_up_policy(policy: SignUp) -> types::SignUpPolicy {
    match policy {
        SignUp::Closed => types::SignUpPolicy::Closed,
        SignUp::Invitation => types::SignUpPolicy::Invitation,
        SignUp::Open => types::SignUpPolicy::Open,
    }
}

pub fn user(it: User) -> types::User {
    let tenants =
        it.tenants.into_iter().map(|(name, held)| types::UserTenant { name: name.to_string(), role: role(held) });
    types::User {
        email: it.email.to_string(),
        name: it.name,
        operator: it.is_operator,
        has_password: it.has_password,
        single_sign_on: it.has_single_sign_on,
        tenants: tenants.collect(),
        created_at: it.created_at,
    }
}

pub fn sign_in(SignIn { id, kind, device, address, created_at, expires_at }: SignIn, by: &SignedIn) -> types::SignIn {
    let kind = match kind {
        SignInKind::Browser => types::SignInKind::Browser,
        SignInKind::CommandLine => types::SignInKind::CommandLine,
    };
    types::SignIn { id: id.to_string(), kind, device, address, current: id == by.id(), created_at, expires_at }
}

pub fn member(it: Membership) -> types::Member {
    types::Member { email: it.email.to_string(), name: it.name, role: role(it.role), joined_at: it.joined_at }
}

pub fn invitation(
    Invitation { id, email, offer, invited_by, created_at, expires_at, .. }: Invitation,
) -> types::Invitation {
    let (tenant, role) = match offer {
        Offer::Operator => (None, None),
        Offer::Member { tenant, role: offered } => (Some(tenant.to_string()), Some(role(offered))),
    };
    types::Invitation { id: id.to_string(), email: email.to_string(), tenant, role, invited_by, created_at, expires_at }
}
