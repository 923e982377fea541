//! Billing workers that have resources, by the second, from when each is running until its stop is asked for.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
};

use anser_base::{ClaimId, Clock, Result, RunId, SourceId, TenantId};
use anser_billing::{Billing, Holding};
use parking_lot::Mutex;

use crate::link::Launcher;

pub(crate) struct Timesheet {
    billing: Arc<Billing>,
    clock: Clock,
    /// The last second at which this gateway was known to lead. Past it, another may be billing the same endpoints.
    pub led_until: AtomicI64,
    /// Oldest first.
    shifts: Mutex<BTreeMap<(ClaimId, RunId), Shift>>,
}

struct Shift {
    tenant: TenantId,
    source: SourceId,
    holding: Holding,
    billed_until: i64,
}

/// A worker's entry. Dropping it ends the billing.
pub(crate) struct OnDuty(Arc<Timesheet>, (ClaimId, RunId));

impl Timesheet {
    pub fn new(billing: Arc<Billing>, clock: Clock) -> Arc<Self> {
        Arc::new(Self { billing, clock, led_until: i64::MAX.into(), shifts: Mutex::default() })
    }

    pub fn check_funds(&self, tenant: TenantId) -> Result<()> {
        self.billing.check_funds(tenant)
    }

    pub fn clock_in(self: &Arc<Self>, worker: RunId, launcher: &Launcher, source: SourceId) -> OnDuty {
        let crate::Resources { cpu_millis, memory_bytes, gpu_millis, gpu_type, .. } = launcher.resources.clone();
        let holding = Holding { cpu_millis, memory_bytes, gpu_millis, gpu_type, is_preemptible: false };
        let (mut shifts, key) = (self.shifts.lock(), (launcher.claim, worker));
        let billed_until = self.bill(&mut shifts, Some(launcher.claim));
        shifts.insert(key, Shift { tenant: launcher.tenant, source, holding, billed_until });
        OnDuty(Arc::clone(self), key)
    }

    /// Call it every second: a gateway that dies bills nothing after the last call.
    pub fn bill_all(&self) {
        self.bill(&mut self.shifts.lock(), None);
    }

    /// Returns the present second.
    fn bill(&self, shifts: &mut BTreeMap<(ClaimId, RunId), Shift>, only: Option<ClaimId>) -> i64 {
        let (now, mut last_claim) = (self.clock.now().timestamp(), None);
        let until = now.min(self.led_until.load(Relaxed));
        for (&(claim, _), shift) in shifts.iter_mut().filter(|((claim, _), _)| only.is_none_or(|only| only == *claim)) {
            // Workers with one claim share a GPU, which only the oldest pays for.
            let pays_for_gpu = shift.holding.gpu_millis > 0 && last_claim.replace(claim) != Some(claim);
            let holding = Holding {
                gpu_millis: if pays_for_gpu { shift.holding.gpu_millis } else { 0 },
                ..shift.holding.clone()
            };
            // A failure is in the log, and those seconds go with the next.
            if self.billing.record_time(shift.tenant, shift.source, &holding, shift.billed_until..until).is_ok() {
                shift.billed_until = shift.billed_until.max(until);
            }
        }
        now
    }
}

impl Drop for OnDuty {
    fn drop(&mut self) {
        let (Self(timesheet, key), mut shifts) = (&*self, self.0.shifts.lock());
        timesheet.bill(&mut shifts, Some(key.0));
        shifts.remove(key);
    }
}
