//! How often something may be tried, by callers whom nobody has vouched for.

use std::{
    hash::{BuildHasher, Hash, RandomState},
    net::{IpAddr, Ipv6Addr},
    time::Duration,
};

use anser_base::{Code, Result, TenantId};
use parking_lot::Mutex;

use super::Email;

const CELLS: usize = 1 << 18;

#[derive(Clone, Copy, Hash)]
pub(crate) enum Attempt<'a> {
    /// Any call that needs no credential.
    From(Network),
    PasswordFrom(&'a Email, Network),
    /// From anywhere. It is looser, so that one stranger cannot lock a user out.
    Password(&'a Email),
    SignUp(Network),
    ResetMail(&'a Email),
    Invitation(TenantId),
    InvitationMail(&'a Email),
    /// The invitations of all tenants together, where anyone can have one.
    StrangersMail,
}

impl Attempt<'_> {
    /// How many may come at once, and how long it takes to earn another.
    fn allowance(self) -> (i64, Duration) {
        match self {
            Self::From(_) => (300, Duration::from_secs(1)),
            Self::PasswordFrom(..) => (10, Duration::from_mins(2)),
            Self::Password(_) => (100, Duration::from_secs(30)),
            Self::SignUp(_) => (30, Duration::from_mins(2)),
            Self::ResetMail(_) => (5, Duration::from_mins(15)),
            Self::InvitationMail(_) => (20, Duration::from_hours(1)),
            Self::StrangersMail => (100, Duration::from_mins(2)),
            Self::Invitation(_) => (200, Duration::from_mins(5)),
        }
    }
}

/// An IPv4 address, or the /64 that one IPv6 customer has.
#[derive(Clone, Copy, Hash, PartialEq)]
pub(crate) struct Network(IpAddr);

impl From<IpAddr> for Network {
    fn from(address: IpAddr) -> Self {
        Self(match address.to_canonical() {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() & !u128::from(u64::MAX)).into(),
            address => address,
        })
    }
}

/// Each cell has the time at which its attempts are all forgiven. Strangers choose the keys, so the table does not
/// grow: two that meet in a cell share it, and a secret hash keeps anyone from aiming at another's.
pub(crate) struct Attempts {
    cells: Mutex<Vec<i64>>,
    hasher: RandomState,
}

impl Default for Attempts {
    fn default() -> Self {
        Self { cells: Mutex::new(vec![0; CELLS]), hasher: RandomState::new() }
    }
}

impl Attempts {
    pub fn count(&self, attempt: Attempt, now_micros: i64) -> Result<()> {
        let (burst, step) = attempt.allowance();
        let (step, cell) = (step.as_micros() as i64, &mut self.cells.lock()[self.index(attempt)]);
        let latest = now_micros + step * burst;
        let next = (*cell).clamp(now_micros, latest) + step;
        if next <= latest {
            *cell = next;
            return Ok(());
        }
        *cell = next - step;
        let wait = Duration::from_micros((next - latest).cast_unsigned());
        let message = format!("there have been too many attempts; try again in {} s", wait.as_secs() + 1);
        Err(Code::RateLimited.because(message).retry_after(wait))
    }

    /// For one that was counted before it turned out well.
    pub fn forgive(&self, attempt: Attempt) {
        self.cells.lock()[self.index(attempt)] -= attempt.allowance().1.as_micros() as i64;
    }

    fn index(&self, attempt: Attempt) -> usize {
        self.hasher.hash_one(attempt) as usize % CELLS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_addresses_of_one_customer_share_an_allowance() {
        let attempts = Attempts::default();
        let from = |address: String| Attempt::SignUp(address.parse::<IpAddr>().unwrap().into());
        let admitted = |at, address: fn(u32) -> String| {
            (0..100).filter(|&number| attempts.count(from(address(number)), at).is_ok()).count()
        };
        assert_eq!(admitted(1, |number| format!("2001:db8::{number}")), 30);
        assert_eq!(admitted(240_000_001, |number| format!("2001:db8::1:{number}")), 2);
        assert_eq!(admitted(1, |number| ["192.0.2.1", "::ffff:192.0.2.1"][number as usize % 2].into()), 30);
    }
}
