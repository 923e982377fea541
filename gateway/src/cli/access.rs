//! Keys, tokens and the audit log.

use std::time::Duration;

use anser_client::{
    Client,
    types::{CreatedKey, Identity, NewKey, NewToken, Role},
};
use anyhow::{Context, Result};
use clap::{Args, Subcommand};

use super::output::{self, Newest, Output};

#[derive(Subcommand)]
pub enum KeyCommand {
    /// List the keys
    List,
    /// Create a key, and print it
    Create(KeyArgs),
    /// Revoke a key, and the tokens made from it
    Revoke { name: String },
}

#[derive(Args)]
pub struct KeyArgs {
    #[arg(value_name = "KEY_NAME")]
    key_name: String,
    /// owner, developer, viewer or billing
    #[arg(long, value_parser = super::word::<Role>)]
    role: Option<Role>,
    /// Narrows the role: infer, infer:ENDPOINT, read, deploy, run, billing, keys, members or audit
    #[arg(long = "scope", value_name = "SCOPE", value_delimiter = ',')]
    scopes: Option<Vec<String>>,
    /// Such as 12h or 30d [default: never]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    expires_in: Option<Duration>,
}

#[derive(Args)]
pub struct TokenArgs {
    /// Up to 1h [default: 15m]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    expires_in: Option<Duration>,
    /// Fewer scopes than the key has, such as infer:NAME for one endpoint or index
    #[arg(long = "scope", value_name = "SCOPE", value_delimiter = ',')]
    scopes: Option<Vec<String>>,
}

impl KeyCommand {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        match self {
            Self::List => out.list(client.keys().await?, ["NAME", "KEY", "ROLE", "SCOPES", "EXPIRES"], |key| {
                let hint = format!("{}…", key.hint);
                [key.name.clone(), hint, output::word(key.role), key.scopes.join(" "), output::expiry(key.expires_at)]
            }),
            Self::Create(args) => show_new_key(&client.create_key(&args.into_key(Role::Developer)?).await?, out),
            Self::Revoke { name } => {
                client.revoke_key(&name).await?;
                out.done(format!("Revoked the key {name}."))
            }
        }
    }
}

impl KeyArgs {
    pub fn into_key(self, default_role: Role) -> Result<NewKey> {
        let after = |lifetime| chrono::Utc::now().checked_add_signed(chrono::TimeDelta::from_std(lifetime).ok()?);
        let expires_at =
            self.expires_in.map(|lifetime| after(lifetime).context("--expires-in is too far ahead")).transpose()?;
        Ok(NewKey { name: self.key_name, role: self.role.unwrap_or(default_role), scopes: self.scopes, expires_at })
    }
}

/// Only the key goes to standard output, so that a script can take it.
pub fn show_new_key(created: &CreatedKey, out: Output) -> Result<()> {
    out.show(created, |CreatedKey { key, api_key }| {
        eprintln!("Created the key {}, with scopes {}. It is shown only this once.", key.name, key.scopes.join(" "));
        api_key.clone()
    })
}

impl TokenArgs {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let wanted = NewToken { expires_in: self.expires_in.map(|time| time.as_secs()), scopes: self.scopes };
        out.show(&client.create_token(&wanted).await?, |token| token.token.clone())
    }
}

pub fn describe_identity(identity: &Identity) -> String {
    let (tenant, key, role, scopes, suspended) = match identity {
        Identity::Operator => return "The operator".into(),
        Identity::User { email } => return format!("{email}, in no tenant; ANSER_TENANT names one"),
        Identity::Tenant { tenant, key, role, scopes, suspended, .. } => (tenant, key, role, scopes, suspended),
    };
    let tenant = if *suspended { format!("{tenant} (suspended)") } else { tenant.clone() };
    output::fields([
        ("Tenant", tenant),
        (if key.contains('@') { "User" } else { "Key" }, key.clone()),
        ("Role", output::word(role)),
        ("Scopes", scopes.join(" ")),
    ])
}

/// The operator sees every tenant's events.
pub async fn audit(client: &Client, newest: Newest, out: Output) -> Result<()> {
    let events = match client.whoami().await? {
        Identity::Operator => newest.fetch(async |page| client.whole_audit_log(page).await).await?,
        _ => newest.fetch(async |page| client.audit_log(page).await).await?,
    };
    out.list(events, ["TIME", "TENANT", "ACTOR", "ACTION", "SUBJECT", "DETAIL"], |event| {
        let event = event.clone();
        [
            output::time(&event.time),
            event.tenant.unwrap_or_default(),
            event.actor,
            event.action,
            event.subject,
            event.detail,
        ]
    })
}
