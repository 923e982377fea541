use std::time::Duration;

use anser_base::{Code, Result};
use tokio::time::Instant;

const HEAD_START: Duration = Duration::from_secs(30);

/// The slowest that a transfer may go. A workload holds its place meanwhile, and does not pay for it.
pub struct Pace {
    bytes_per_second: u32,
    /// What is left of the time that it may keep us waiting.
    credit: Duration,
}

impl Pace {
    pub fn new(bytes_per_second: u32) -> Self {
        Self { bytes_per_second, credit: HEAD_START }
    }

    pub async fn wait_for<T>(&mut self, step: impl Future<Output = T>) -> Result<T> {
        let (began, kib) = (Instant::now(), self.bytes_per_second >> 10);
        let outcome = tokio::time::timeout(self.credit, step).await;
        self.credit = self.credit.saturating_sub(began.elapsed());
        outcome.map_err(|_| Code::RequestTimeout.because(format!("it came at under {kib} KiB a second")))
    }

    pub fn count(&mut self, bytes: usize) {
        self.credit += Duration::from_secs(bytes as u64) / self.bytes_per_second;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn bytes_earn_time_and_a_stall_without_any_is_cut_off() {
        let mut pace = Pace { credit: Duration::ZERO, ..Pace::new(1000) };
        assert_eq!(pace.wait_for(std::future::pending::<()>()).await.unwrap_err().code, Code::RequestTimeout);
        pace.count(2500);
        assert_eq!(pace.credit, Duration::from_millis(2500));
    }
}
