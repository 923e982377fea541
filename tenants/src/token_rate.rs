//! The limit on tokens per minute. A request's tokens are known only at its end, so it takes the most that it can use.

use std::{sync::Arc, time::Duration};

use anser_base::{Code, Result};

use crate::{Member, Tenants, directory::LiveTenant};

const MINUTE_MICROS: f64 = 60e6;

/// Tokens that have been used, less what the passing time has forgiven.
#[derive(Debug, Default)]
pub(crate) struct TokenBucket {
    level: f64,
    at_micros: i64,
}

/// What one request has taken. Dropping it gives back what it has not used.
pub struct TokenRation {
    tenant: Arc<LiveTenant>,
    /// Absent if the tenant has no limit.
    taken: Option<u64>,
    pub used: u64,
}

impl Tenants {
    pub fn admit_tokens(&self, member: &Member, most: u64) -> Result<TokenRation> {
        let (tenant, limit) = (Arc::clone(&member.key.tenant), member.limits().tokens_per_minute);
        let taken = limit.map(|limit| tenant.tokens.lock().take(limit, most, self.clock.micros())).transpose()?;
        Ok(TokenRation { tenant, taken, used: 0 })
    }
}

impl TokenBucket {
    /// Any room at all admits a request, or one that may use more than a minute's worth could never run.
    fn take(&mut self, per_minute: u32, tokens: u64, now_micros: i64) -> Result<u64> {
        let (limit, minutes) = (f64::from(per_minute.max(1)), (now_micros - self.at_micros) as f64 / MINUTE_MICROS);
        *self = Self { level: (self.level - limit * minutes.max(0.0)).max(0.0), at_micros: now_micros };
        if self.level >= limit {
            // Requests under way may give much back before long.
            let wait = Duration::from_secs_f64(((self.level / limit - 1.0) * 60.0).min(60.0));
            let message = format!("over the limit of {per_minute} tokens per minute");
            return Err(Code::RateLimited.because(message).retry_after(wait));
        }
        self.level += tokens as f64;
        Ok(tokens)
    }

    fn settle(&mut self, taken: u64, used: u64) {
        self.level = (self.level - taken as f64 + used as f64).max(0.0);
    }
}

impl Drop for TokenRation {
    fn drop(&mut self) {
        self.taken.inspect(|&taken| self.tenant.tokens.lock().settle(taken, self.used));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_used_keeps_to_the_limit_whatever_is_reserved() {
        let (mut bucket, mut used) = (TokenBucket::default(), 0);
        for second in 0..600 {
            while let Ok(taken) = bucket.take(600, 5000, second * 1_000_000) {
                assert!(bucket.take(600, 1, second * 1_000_000).is_err());
                bucket.settle(taken, 50);
                used += 50;
            }
        }
        assert_eq!(used, 6600, "ten minutes' worth, and the one that it starts with");
    }
}
