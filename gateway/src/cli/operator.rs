//! Operator keys.

use std::time::Duration;

use anser_client::types::{CreatedOperatorKey, KeyRotation};
use anser_tenants::Operator;
use anyhow::Result;

use super::{
    output::{self, Output},
    profile,
};
use crate::{
    http::render,
    server::{DataDir, store},
    settings::Settings,
};

#[derive(clap::Subcommand)]
pub enum KeyCommand {
    /// List the operator keys that work
    List,
    /// Issue a new operator key, print it, and end the others
    Rotate {
        /// How long the others keep working
        #[arg(long, value_name = "TIME", default_value = "0s", value_parser = humantime::parse_duration)]
        grace: Duration,
    },
    /// Rotate without a key, by reading the data folder. The server may be running
    Issue(Box<Settings>),
}

impl KeyCommand {
    pub async fn run(self, out: Output) -> Result<()> {
        let created = match self {
            Self::List => {
                return out.list(profile::client()?.operator_keys().await?, ["KEY", "CREATED", "EXPIRES"], |key| {
                    [format!("{}…", key.hint), output::time(&key.created_at), output::expiry(key.expires_at)]
                });
            }
            Self::Rotate { grace } => {
                profile::client()?.rotate_operator_key(&KeyRotation { grace_seconds: grace.as_secs() }).await?
            }
            Self::Issue(settings) => {
                crate::telemetry::start_logging(&settings.telemetry);
                let data_dir = DataDir::existing(settings.data_dir())?;
                let (_, tenants) = store::open_existing(&settings.storage, data_dir.path()).await?;
                let (key, secret) = data_dir.rotate_operator_key(&tenants, &Operator::local(), Duration::ZERO).await?;
                CreatedOperatorKey { key: render::operator_key(key), api_key: secret.expose().into() }
            }
        };
        out.show(&created, |created| created.api_key.clone())
    }
}
