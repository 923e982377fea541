use std::{ops::RangeInclusive, time::Duration};

use anser_base::{Code, Result};
use anser_billing::Labels;
use anser_provisioner::Resources;
use sea_orm::FromJsonQueryResult;
use serde::{Deserialize, Serialize};

/// What a tenant can choose about an endpoint.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, FromJsonQueryResult)]
#[serde(default)]
pub struct Options {
    pub batching: Batching,
    pub max_batch_rows: u32,
    pub latency_target_ms: u32,
    pub timeout_ms: u32,
    pub max_queue: u32,
    pub max_wait_ms: u32,
    pub min_replicas: u32,
    /// Absent for the server's choice.
    pub max_replicas: Option<u32>,
    pub idle_timeout_seconds: u32,
    pub resources: Resources,
    pub labels: Labels,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Batching {
    Auto,
    On,
    Off,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            batching: Batching::Auto,
            max_batch_rows: 1024,
            latency_target_ms: 100,
            timeout_ms: 60_000,
            max_queue: 2048,
            max_wait_ms: 10_000,
            min_replicas: 0,
            max_replicas: None,
            idle_timeout_seconds: 300,
            resources: Resources::default(),
            labels: Labels::default(),
        }
    }
}

impl Options {
    pub(crate) const MAX_BATCH_ROWS: u32 = 1 << 16;
    const MAX_REPLICAS: u32 = 16;
    /// A request must end well before the lease of credit that pays for it.
    const MAX_TIMEOUT_MS: u32 = 8 * 60_000;

    pub(crate) fn checked(self) -> Result<Self> {
        let check = |name, value, range: RangeInclusive<u32>| match range.contains(&value) {
            true => Ok(()),
            false => {
                Err(Code::InvalidRequest.because(format!("{name} must be from {} to {}", range.start(), range.end())))
            }
        };
        check("max_batch_rows", self.max_batch_rows, 1..=Self::MAX_BATCH_ROWS)?;
        check("latency_target_ms", self.latency_target_ms, 1..=Self::MAX_TIMEOUT_MS)?;
        check("timeout_ms", self.timeout_ms, 1..=Self::MAX_TIMEOUT_MS)?;
        check("max_queue", self.max_queue, 1..=1_000_000)?;
        check("max_wait_ms", self.max_wait_ms, 1..=Self::MAX_TIMEOUT_MS)?;
        check("min_replicas", self.min_replicas, 0..=Self::MAX_REPLICAS)?;
        check(
            "max_replicas",
            self.max_replicas.unwrap_or(Self::MAX_REPLICAS),
            self.min_replicas.max(1)..=Self::MAX_REPLICAS,
        )?;
        check("idle_timeout_seconds", self.idle_timeout_seconds, 1..=30 * 24 * 3600)?;
        self.labels.check().map(|()| self)
    }

    pub(crate) fn idle_timeout(&self) -> Duration {
        Duration::from_secs(self.idle_timeout_seconds.into())
    }

    pub(crate) fn reason_for_sleep(&self) -> String {
        format!("scaled to zero after {} s without a request", self.idle_timeout_seconds)
    }

    pub(crate) fn latency_target(&self) -> Duration {
        Duration::from_millis(self.latency_target_ms.into())
    }

    pub(crate) fn max_wait(&self) -> Duration {
        Duration::from_millis(self.max_wait_ms.min(self.timeout_ms).into())
    }

    pub(crate) fn timeout(&self) -> Duration {
        Duration::from_millis(self.timeout_ms.into())
    }
}
