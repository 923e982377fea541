use std::{
    sync::atomic::{AtomicI64, Ordering},
    time::Duration,
};

use anser_base::{Code, Result};
use sea_orm::FromJsonQueryResult;
use serde::{Deserialize, Serialize};

/// What one tenant may use. The defaults are meant to stop accidents, not real work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, FromJsonQueryResult)]
#[serde(default)]
pub struct Limits {
    /// For inference. Management calls have a fixed limit of their own.
    pub rate: Option<RateLimit>,
    /// For generating text.
    pub tokens_per_minute: Option<u32>,
    pub concurrent_requests: u32,
    pub endpoints: u32,
    pub keys: u32,
    pub model_versions: u32,
    pub storage_bytes: u64,
    /// What its jobs and workspaces may hold at once. The last counts its endpoints' GPUs too.
    pub cpu_millis: Option<u64>,
    pub memory_bytes: Option<u64>,
    pub gpu_millis: Option<u64>,
    /// Those that have not ended.
    pub workloads: u32,
    /// For volumes, and for what jobs take in and give out.
    pub disk_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            rate: None,
            tokens_per_minute: None,
            concurrent_requests: 4096,
            endpoints: 1000,
            keys: 1000,
            model_versions: 10_000,
            storage_bytes: 100 << 30,
            cpu_millis: None,
            memory_bytes: None,
            gpu_millis: None,
            workloads: 10_000,
            disk_bytes: 1 << 40,
        }
    }
}

impl Limits {
    /// Moves from one plan's limits to another's. A limit that was set apart from the old plan's stays.
    pub fn moved(self, from: Self, to: Self) -> Self {
        fn pick<T: PartialEq>(own: T, from: T, to: T) -> T {
            if own == from { to } else { own }
        }
        Self {
            rate: pick(self.rate, from.rate, to.rate),
            tokens_per_minute: pick(self.tokens_per_minute, from.tokens_per_minute, to.tokens_per_minute),
            concurrent_requests: pick(self.concurrent_requests, from.concurrent_requests, to.concurrent_requests),
            endpoints: pick(self.endpoints, from.endpoints, to.endpoints),
            keys: pick(self.keys, from.keys, to.keys),
            model_versions: pick(self.model_versions, from.model_versions, to.model_versions),
            storage_bytes: pick(self.storage_bytes, from.storage_bytes, to.storage_bytes),
            cpu_millis: pick(self.cpu_millis, from.cpu_millis, to.cpu_millis),
            memory_bytes: pick(self.memory_bytes, from.memory_bytes, to.memory_bytes),
            gpu_millis: pick(self.gpu_millis, from.gpu_millis, to.gpu_millis),
            workloads: pick(self.workloads, from.workloads, to.workloads),
            disk_bytes: pick(self.disk_bytes, from.disk_bytes, to.disk_bytes),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct RateLimit {
    pub per_second: u32,
    /// How many requests may come at once after a quiet spell.
    pub burst: u32,
}

/// The generic cell rate algorithm: one number, the time at which the tenant is no longer ahead.
#[derive(Debug, Default)]
pub(crate) struct RateLimiter {
    level_at_nanos: AtomicI64,
    /// How far other gateways' requests have taken it beyond the burst. That much debt is never forgiven.
    overdraft_nanos: AtomicI64,
}

/// Gateways hear of each other's requests late, so together they can overdraw. It is made up for afterwards.
const MAX_OVERDRAFT_NANOS: i64 = 10_000_000_000;

impl RateLimit {
    /// What one request adds to the level, and the highest level that admits one.
    fn step_and_ceiling(self, now: i64) -> (i64, i64) {
        let step = 1_000_000_000 / i64::from(self.per_second.max(1));
        (step, now.saturating_add(step * i64::from(self.burst.max(1))))
    }
}

impl RateLimiter {
    /// Counts requests that were admitted elsewhere.
    pub fn add(&self, limit: RateLimit, count: u32, now_micros: i64) {
        let now = now_micros * 1000;
        let (step, latest) = limit.step_and_ceiling(now);
        let most = latest.saturating_add(MAX_OVERDRAFT_NANOS);
        let raised = |level_at: i64| level_at.max(now).saturating_add(step * i64::from(count)).min(most);
        let before = self.level_at_nanos.update(Ordering::Relaxed, Ordering::Relaxed, raised);
        self.overdraft_nanos.store((raised(before) - latest).max(0), Ordering::Relaxed);
    }

    pub fn admit(&self, limit: RateLimit, now_micros: i64) -> Result<()> {
        self.admit_many(limit, 1, now_micros)
    }

    /// All of them, or none.
    pub fn admit_many(&self, limit: RateLimit, count: u32, now_micros: i64) -> Result<()> {
        let now = now_micros * 1000;
        let (step, latest) = limit.step_and_ceiling(now);
        let step = step * i64::from(count);
        let admitted = self.level_at_nanos.try_update(Ordering::Relaxed, Ordering::Relaxed, |level_at| {
            Some(level_at.max(now) + step).filter(|&next| next <= latest)
        });
        admitted.map(drop).map_err(|level_at| {
            // After the limit is raised or the clock is set back, old debt must not lock the tenant out.
            let most = latest.saturating_add(self.overdraft_nanos.load(Ordering::Relaxed));
            let level_at = level_at.min(self.level_at_nanos.fetch_min(most, Ordering::Relaxed)).min(most);
            let wait = Duration::from_nanos((level_at + step - latest).max(0).cast_unsigned());
            let message = format!("over the limit of {} requests per second", limit.per_second);
            Code::RateLimited.because(message).retry_after(wait)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn admits_a_burst_and_then_the_rate() {
        let (limiter, limit) = (RateLimiter::default(), RateLimit { per_second: 10, burst: 5 });
        let admitted = |at: i64| (0..100).filter(|_| limiter.admit(limit, at).is_ok()).count();
        assert_eq!(admitted(1_000_000), 5);
        assert_eq!(limiter.admit(limit, 1_040_000).unwrap_err().retry_after, Some(Duration::from_millis(60)));
        assert_eq!(admitted(1_300_000), 3);
        assert_eq!(admitted(9_000_000), 5);
        // The clock is set back.
        assert_eq!(admitted(2_000_000), 0);
        assert_eq!(admitted(2_200_000), 2);
    }

    #[test]
    fn gateways_that_report_to_each_other_keep_to_the_limit_together() {
        for (gateways, per_second, burst) in [(2, 10, 1), (2, 1000, 1000), (3, 1000, 10), (5, 100, 200)] {
            let (limit, limiters) = (RateLimit { per_second, burst }, [(); 5].map(|()| RateLimiter::default()));
            let (mut unreported, mut total) = (vec![0; gateways], 0);
            for now in (0..30_000).map(|millis| millis * 1000) {
                for (own, count) in unreported.iter_mut().enumerate() {
                    *count += (0..2).filter(|_| limiters[own].admit(limit, now).is_ok()).count() as u32;
                    if (now + own as i64 * 7000) % 100_000 == 0 {
                        let others = limiters[..gateways].iter().enumerate().filter(|&(other, _)| other != own);
                        others.for_each(|(_, limiter)| limiter.add(limit, *count, now));
                        total += std::mem::take(count);
                    }
                }
            }
            let allowed = f64::from(30 * per_second + burst);
            assert!((0.9..1.05).contains(&(f64::from(total) / allowed)), "{limit:?} on {gateways}: {total}");
        }
    }
}
