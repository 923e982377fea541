//! People: their accounts, sign-ins, memberships and invitations.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Role;

/// What a page must know before anyone has signed in.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ServerInfo {
    pub version: String,
    /// The address at which people and their programs reach it.
    pub url: String,
    pub currency: String,
    pub sign_up: SignUpPolicy,
    /// The monthly fee of a tenant that a user makes, where sign-up is open.
    pub sign_up_fee: Option<String>,
    /// What people call the provider of single sign-on, if there is one.
    pub single_sign_on: Option<String>,
    pub sends_mail: bool,
    pub takes_cards: bool,
    /// Whether an endpoint that runs code pays for its replicas' time even if it asks for no resources.
    pub bills_code_by_time: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SignUpPolicy {
    /// Only the operator's invitations make accounts.
    Closed,
    /// So do tenants' invitations.
    Invitation,
    /// Anyone can make an account, and prepaid tenants.
    Open,
}

#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SignUp {
    pub email: String,
    /// From 12 to 256 characters.
    pub password: String,
    /// What to call the person.
    pub name: Option<String>,
    /// The token of an invitation to this address, which is then accepted.
    pub invitation: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Credentials {
    pub email: String,
    pub password: String,
}

/// What follows the `#` in a link.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LinkToken {
    pub token: String,
}

/// It works once.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Link {
    pub url: String,
    pub expires_at: DateTime<Utc>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ForgottenPassword {
    pub email: String,
}

#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PasswordReset {
    pub token: String,
    pub password: String,
}

#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PasswordChange {
    pub current_password: String,
    pub password: String,
}

#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SingleSignOn {
    /// The token of an invitation to accept on the way.
    pub invitation: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct User {
    pub email: String,
    /// It may be empty.
    pub name: String,
    pub operator: bool,
    pub has_password: bool,
    pub single_sign_on: bool,
    /// The one joined last comes first.
    pub tenants: Vec<UserTenant>,
    pub created_at: DateTime<Utc>,
}

/// A tenant that a user can name in the header `Anser-Tenant`.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct UserTenant {
    pub name: String,
    pub role: Role,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct UserUpdate {
    pub name: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct OwnTenant {
    pub name: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SignIn {
    pub id: String,
    pub kind: SignInKind,
    /// The browser's `User-Agent`, or what the command line called its machine.
    pub device: String,
    /// The IP address that it was made from.
    pub address: String,
    /// Whether this call was made with it.
    pub current: bool,
    pub created_at: DateTime<Utc>,
    pub expires_at: DateTime<Utc>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SignInKind {
    Browser,
    CommandLine,
}

/// The command line makes up a secret, and shows the browser only its hash.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SignInApproval {
    /// In hexadecimal.
    pub sha256: String,
    pub device: String,
}

/// A user in a tenant.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Member {
    pub email: String,
    pub name: String,
    pub role: Role,
    pub joined_at: DateTime<Utc>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MemberUpdate {
    pub role: Role,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewInvitation {
    pub email: String,
    /// The default is `developer`.
    #[serde(default)]
    pub role: Role,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewOperator {
    pub email: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Invitation {
    pub id: String,
    pub email: String,
    /// These two are null in an invitation to be an operator.
    pub tenant: Option<String>,
    pub role: Option<Role>,
    /// As the audit log has it.
    pub invited_by: String,
    pub created_at: DateTime<Utc>,
    pub expires_at: DateTime<Utc>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct CreatedInvitation {
    #[serde(flatten)]
    pub invitation: Invitation,
    /// Shown this once.
    pub url: String,
    /// If not, hand the link over yourself.
    pub mailed: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct OpenedInvitation {
    #[serde(flatten)]
    pub invitation: Invitation,
    /// Whether to sign in and accept it, rather than sign up with it.
    pub has_account: bool,
}
