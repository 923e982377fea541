//! The part of one budget that this gateway may spend without asking.

use anser_base::{Code, Error, Money};

/// After the database has had nothing to give, or no answer, it is left alone for this long.
const ASK_AGAIN_MICROS: i64 = 1_000_000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Limit {
    Credit,
    Cap,
    KeyCap,
}

impl Limit {
    pub fn refusal(self) -> Error {
        match self {
            Self::Credit => {
                Code::NoCredit.because("this tenant's prepaid credit is used up, or too low for this request")
            }
            Self::Cap => Code::SpendCapReached.because("this tenant has reached its spending cap for the month"),
            Self::KeyCap => Code::SpendCapReached.because("this key has reached its spending cap for the month"),
        }
    }
}

/// A budget, as the database last had it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Budget {
    pub limit: Limit,
    /// Less what other gateways hold.
    pub left: Money,
    pub held_elsewhere: Money,
    /// Until then even what costs nothing at once is refused, as it may cost something later.
    pub exhausted_until: i64,
}

#[derive(Debug, Default)]
pub(crate) struct Lease {
    /// Absent while spending has no limit.
    pub budget: Option<Budget>,
    /// The most that one request has asked for since the last renewal.
    needed: Money,
    /// Leased and not yet spent.
    available: Money,
    /// Held for requests in flight, or journaled and not yet settled. It is counted even without a limit.
    committed: Money,
    usable_until: i64,
    /// Past either mark, the next slice is fetched while this one still lasts.
    low_water: Money,
    renew_at: i64,
    renewing: bool,
    dry_until: i64,
    unreachable_until: i64,
    /// Whether the last renewal ended in asking other gateways for what they hold.
    has_asked: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Obstacle {
    NeedsLease,
    Refused(Limit),
    Unreachable,
}

/// What a request needs, and what the gateway holds.
#[derive(Clone, Copy)]
pub(crate) struct Want {
    pub needed: Money,
    pub available: Money,
    pub committed: Money,
}

/// The result of asking the database for more.
pub(crate) struct Grant {
    pub amount: Money,
    /// Whether the budget has anything left that nobody holds.
    pub more_left: bool,
    pub others_hold_some: bool,
    pub usable_until: i64,
}

impl Lease {
    /// Other charges may have eaten into what was leased, and a payment or a higher cap may have added to what is free.
    pub fn follow(&mut self, budget: Option<Budget>) {
        let room = budget.map_or(Money::ZERO, |budget| budget.left - self.committed);
        if room > self.available {
            self.dry_until = 0;
        }
        (self.budget, self.available) = (budget, self.available.min(room).max(Money::ZERO));
    }

    pub fn check(&mut self, amount: Money, now: i64) -> Result<(), Obstacle> {
        let Some(Budget { limit, exhausted_until, .. }) = self.budget else { return Ok(()) };
        self.needed = self.needed.max(amount);
        match () {
            () if now < exhausted_until => Err(Obstacle::Refused(limit)),
            () if amount == Money::ZERO || (self.available >= amount && now < self.usable_until) => Ok(()),
            () if now < self.dry_until => Err(Obstacle::Refused(limit)),
            () if now < self.unreachable_until => Err(Obstacle::Unreachable),
            () => Err(Obstacle::NeedsLease),
        }
    }

    /// A negative amount is given back.
    pub fn spend(&mut self, amount: Money) {
        self.committed += amount;
        if self.budget.is_some() {
            self.available -= amount;
        }
    }

    pub fn settled(&mut self, amount: Money) {
        self.committed -= amount;
    }

    /// Whether the caller must start a renewal, as one is due and none is under way.
    pub fn claim_renewal(&mut self, now: i64) -> bool {
        !self.renewing && self.wants_more(now) && !std::mem::replace(&mut self.renewing, true)
    }

    fn wants_more(&self, now: i64) -> bool {
        let is_low = self.available < self.low_water.max(self.needed) || now >= self.renew_at.min(self.usable_until);
        self.budget.is_some()
            && self.needed > Money::ZERO
            && is_low
            && now >= self.dry_until.max(self.unreachable_until)
    }

    /// Absent if there is no need any more.
    pub fn begin_renewal(&mut self, now: i64) -> Option<Want> {
        self.renewing = self.wants_more(now);
        if now >= self.usable_until {
            self.available = Money::ZERO;
        }
        let Self { available, committed, .. } = *self;
        self.renewing.then(|| Want { needed: std::mem::take(&mut self.needed), available, committed })
    }

    /// Returns whether to ask other gateways for what they hold. Requests then wait until [`Self::end_asking`].
    pub fn end_renewal(&mut self, grant: Option<Grant>, needed: Money, now: i64) -> bool {
        self.renewing = false;
        let Some(grant) = grant else {
            self.unreachable_until = now + ASK_AGAIN_MICROS;
            return false;
        };
        self.available += grant.amount;
        self.low_water = if grant.more_left { self.available } else { grant.amount }.divided_by(2);
        (self.usable_until, self.renew_at) = (grant.usable_until, now.midpoint(grant.usable_until));
        let is_short = self.available < needed;
        self.has_asked = !self.has_asked && grant.others_hold_some && is_short;
        self.renewing = self.has_asked;
        // While others hold some, it is not dry until it has run short and asked for that.
        if !grant.more_left && !self.has_asked && (is_short || !grant.others_hold_some) {
            self.dry_until = grant.usable_until.min(now + ASK_AGAIN_MICROS);
        }
        self.has_asked
    }

    pub fn end_asking(&mut self) {
        self.renewing = false;
    }

    /// Lets go of what is not spent. If there was any, it returns what the gateway still holds.
    pub fn hand_back(&mut self) -> Option<Money> {
        self.needed = Money::ZERO;
        (std::mem::take(&mut self.available) > Money::ZERO).then_some(self.committed)
    }

    pub fn release(&mut self) {
        (self.available, self.usable_until, self.dry_until) = (Money::ZERO, 0, 0);
    }
}
