//! Roles, and the scopes that narrow them.

use std::{fmt, str::FromStr};

use anser_base::{Code, Error, Name};
use sea_orm::{DeriveValueType, FromJsonQueryResult};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, VariantArray)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Permission {
    /// Call endpoints, read their protocol metadata, and search indexes.
    Infer,
    /// See models, endpoints, indexes, workloads and their logs.
    Read,
    /// Upload, deploy and delete, and write to indexes.
    Deploy,
    /// Run and enter jobs and workspaces, and manage their volumes, secrets and environments.
    Run,
    /// See and pay the bill, and set caps and alerts.
    Billing,
    /// List, create and revoke keys.
    Keys,
    /// Invite and remove users, and set their roles.
    Members,
    /// Read the audit log.
    Audit,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, DeriveValueType)]
#[strum(serialize_all = "lowercase")]
#[sea_orm(value_type = "String")]
pub enum Role {
    Owner,
    Developer,
    Viewer,
    Billing,
}

impl Role {
    pub fn permissions(self) -> &'static [Permission] {
        match self {
            Self::Owner => Permission::VARIANTS,
            Self::Developer => &[Permission::Infer, Permission::Read, Permission::Deploy, Permission::Run],
            Self::Viewer => &[Permission::Read],
            Self::Billing => &[Permission::Billing],
        }
    }
}

/// A permission, written `read`, or inference on the endpoint or index of one name, written `infer:NAME`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Scope {
    permission: Permission,
    endpoint: Option<Name>,
}

impl FromStr for Scope {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (permission, endpoint) = text.split_once(':').map_or((text, None), |(kind, name)| (kind, Some(name)));
        match (permission.parse(), endpoint) {
            (Ok(permission), None) => Ok(Self { permission, endpoint: None }),
            (Ok(permission @ Permission::Infer), Some(name)) => Ok(Self { permission, endpoint: Some(name.parse()?) }),
            _ => Err(Code::InvalidRequest.because(format!(
                "'{text:.140}' is not a scope: use infer, infer:ENDPOINT, read, deploy, run, billing, keys, members or audit"
            ))),
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.permission.fmt(f)?;
        self.endpoint.iter().try_for_each(|name| write!(f, ":{name}"))
    }
}

impl TryFrom<String> for Scope {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<Scope> for String {
    fn from(scope: Scope) -> Self {
        scope.to_string()
    }
}

/// Everything that a key or token may do.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, FromJsonQueryResult)]
pub struct Grant(pub Vec<Scope>);

impl Grant {
    const MAX_SCOPES: usize = 100;

    pub fn of(role: Role) -> Self {
        Self(role.permissions().iter().map(|&permission| Scope { permission, endpoint: None }).collect())
    }

    pub fn allows(&self, permission: Permission, endpoint: Option<&str>) -> bool {
        let covers = |scope: &Scope| scope.endpoint.as_ref().is_none_or(|name| Some(name.as_str()) == endpoint);
        self.0.iter().any(|scope| scope.permission == permission && covers(scope))
    }

    pub fn endpoint_with(&self, permission: Permission) -> Option<&str> {
        self.0
            .iter()
            .filter(|scope| scope.permission == permission)
            .find_map(|scope| scope.endpoint.as_ref())
            .map(Name::as_str)
    }

    /// The first of `scopes` that this grant does not cover.
    pub fn lacks<'a>(&self, scopes: &'a [Scope]) -> Option<&'a Scope> {
        scopes.iter().find(|scope| !self.allows(scope.permission, scope.endpoint.as_ref().map(Name::as_str)))
    }

    /// An empty list is refused, since it could be read as either nothing or everything.
    pub fn from_scopes(scopes: Vec<Scope>) -> Result<Self, Error> {
        if !(1..=Self::MAX_SCOPES).contains(&scopes.len()) {
            return Err(
                Code::InvalidRequest.because(format!("give 1 to {} scopes, or leave them out", Self::MAX_SCOPES))
            );
        }
        Ok(Self(scopes))
    }
}
