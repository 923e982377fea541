//! The vocabulary that every other crate shares.

mod blobs;
mod clock;
mod copy;
mod currency;
mod database;
mod entity;
mod error;
mod hash;
mod id;
mod keyring;
mod migration;
mod money;
mod month;
mod name;
mod page;
pub mod roster;
pub mod schema;
mod scope;
pub mod secret;
#[cfg(feature = "testing")]
pub mod testing;
#[cfg(test)]
#[cfg(feature = "testing")]
mod tests;
mod upgrade;

pub use blobs::Blobs;
pub use clock::{Clock, Time};
pub use currency::Currency;
pub use database::{Database, Transaction};
pub use error::{Code, Error, Result};
pub use hash::Sha256;
pub use id::*;
pub use keyring::{Generation, Keyring};
pub use migration::SCHEMA;
pub use money::Money;
pub use month::Month;
pub use name::Name;
pub use page::{Page, PageRequest};
pub use scope::{Scoped, Unscoped};
pub use upgrade::Schema;
