//! Rotating the keys that sign tokens and encrypt secrets.

use std::time::Duration;

use anser_base::{Code, Result, Time};

use crate::{Operator, Tenants, tokens::MAX_LIFETIME};

#[derive(Debug)]
pub struct Rotation {
    pub generation: u32,
    /// Until then tokens that were signed before are accepted.
    pub old_tokens_end_at: Time,
}

impl Tenants {
    /// With no `grace`, every token lives out its time. Each floor then has to reseal its own secrets.
    pub async fn rotate_keys(&self, by: &Operator, grace: Option<Duration>) -> Result<Rotation> {
        let grace = grace.unwrap_or(MAX_LIFETIME);
        if grace > MAX_LIFETIME {
            return Err(Code::InvalidRequest.because("the grace period is at most an hour, as no token lives longer"));
        }
        let (change, now) = (self.change().await?, self.clock.now());
        let generation = self.keyring.rotate(&change.transaction, now, now + grace).await?.cast_unsigned();
        let detail = format!("older tokens end in {} s", grace.as_secs());
        self.audit(&change.transaction, by.actor(None), "keyring.rotate", &generation.to_string(), detail).await?;
        change.commit().await?;
        // Resealing with the old key would look like success.
        self.refresh().await?;
        self.replays.reseal().await.map(|()| Rotation { generation, old_tokens_end_at: now + grace })
    }
}
