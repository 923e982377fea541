//! Who may do what: tenants, users, operator and API keys, tokens, limits and the audit log.
//!
//! The database holds the truth and [`Tenants::authenticate`] answers from a copy in memory. Every
//! change stamps its rows with the next revision, and the copy follows by reading newer rows.

mod access;
pub mod audit;
mod caller;
mod deletion;
mod directory;
mod entity;
pub mod idempotency;
mod keys;
mod limits;
mod migration;
mod operators;
mod rotation;
mod secret;
mod sharing;
mod tenant;
#[cfg(test)]
mod tests;
mod token_rate;
mod tokens;
pub mod users;

use std::time::Duration;

use anser_base::{Clock, Database, Keyring, Result, secret::MasterKey};

pub use access::{Permission, Role, Scope};
pub use audit::Actor;
pub use caller::{Caller, Member, Operator, SignedIn};
pub use directory::Change;
pub use keys::{ApiKey, NewKey};
pub use limits::{Limits, RateLimit};
pub use migration::SCHEMA;
pub use operators::OperatorKey;
pub use rotation::Rotation;
pub use secret::{SIGN_IN_PREFIX, Secret};
pub use tenant::{Tenant, TenantUpdate};
pub use token_rate::TokenRation;
pub use tokens::Token;

/// How often to call [`Tenants::refresh`], so that a change made by another process holds within a second.
pub const REFRESH_INTERVAL: Duration = Duration::from_millis(400);

pub struct Tenants {
    database: Database,
    clock: Clock,
    directory: directory::Directory,
    sharing: sharing::Sharing,
    signer: parking_lot::RwLock<tokens::Signer>,
    pub keyring: Keyring,
    guards: users::Guards,
    pub replays: idempotency::Replays,
}

impl Tenants {
    pub async fn open(database: Database, clock: Clock, master_key: MasterKey) -> Result<Self> {
        let keyring = Keyring::open(&database, master_key, clock.now()).await?;
        database.upgrade(&[SCHEMA]).await?;
        let tenants = Self {
            signer: tokens::Signer::new(&keyring)?.into(),
            replays: idempotency::Replays::new(database.clone(), clock.clone(), &keyring),
            directory: directory::Directory::default(),
            guards: users::Guards::default(),
            sharing: sharing::Sharing::default(),
            keyring,
            database,
            clock,
        };
        tenants.refresh().await?;
        Ok(tenants)
    }

    pub async fn forget_what_has_expired(&self) -> Result<()> {
        self.replays.forget_old().await?;
        self.forget_old_sign_ins().await?;
        self.forget_old_invitations().await
    }
}
