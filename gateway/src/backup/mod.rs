//! Backing up a running installation, restoring one, and moving one to PostgreSQL and S3.
//!
//! A backup is a data folder of the one-machine kind, whatever it was taken from, in a tar archive. That is in a
//! gzip stream for the checksum alone: models do not compress. Its first entry is the [`Manifest`].

mod archive;
mod migrate;
mod restore;
mod save;

use anser_base::Time;
use serde::{Deserialize, Serialize};

pub use self::{migrate::migrate, restore::restore, save::save};

const MANIFEST: &str = "anser-backup.json";
const FORMAT: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct Manifest {
    format: u32,
    /// Of the program that made it.
    pub version: String,
    pub created_at: Time,
}
