//! Stripe counts in whole minor units, which are not always those of ISO 4217.

use std::ops::RangeInclusive;

use anser_base::{Code, Currency, Money, Result};

#[rustfmt::skip]
const WITHOUT_DECIMALS: [&str; 15] =
    ["BIF", "CLP", "DJF", "GNF", "JPY", "KMF", "KRW", "MGA", "PYG", "RWF", "VND", "VUV", "XAF", "XOF", "XPF"];
const MAX_UNITS: u64 = 99_999_999;

#[derive(Clone, Copy)]
pub struct Amounts {
    currency: Currency,
    /// What Stripe's 1 stands for.
    unit: Money,
}

impl Amounts {
    /// Refuses a currency in which some of our invoices' amounts could not be charged exactly.
    pub fn of(currency: Currency) -> Result<Self> {
        let decimals = if WITHOUT_DECIMALS.contains(&currency.code()) { 0 } else { 2 };
        if currency.decimals() > decimals || currency.code() == "UGX" {
            return Err(Code::InvalidRequest
                .because(format!("Stripe cannot be used with {currency}, whose minor unit it treats apart")));
        }
        Ok(Self { currency, unit: Money::whole(1).divided_by(10u32.pow(decimals)) })
    }

    /// Stripe's minimum depends on the account's own currency too, and it refuses a charge below it.
    pub fn limits(self) -> RangeInclusive<Money> {
        let least =
            self.unit.times(if self.currency.code() == "GBP" { 30 } else { 50 }).max(self.currency.minor_unit());
        least..=self.currency.truncate(self.unit.times(MAX_UNITS))
    }

    pub fn to_units(self, amount: Money) -> i64 {
        (amount.trillionths() / self.unit.trillionths()) as i64
    }

    pub fn to_money(self, units: i64) -> Money {
        self.unit.times(units.unsigned_abs())
    }

    pub fn currency(self) -> stripe_types::Currency {
        let Ok(currency) = self.currency.code().to_ascii_lowercase().parse();
        currency
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_currency_has_stripes_own_unit_or_is_refused() {
        let units = |code: &str| Amounts::of(code.parse().unwrap()).ok().map(|it| it.to_units(Money::whole(12)));
        assert_eq!(["USD", "JPY", "ISK", "HUF"].map(units), [Some(1200), Some(12), Some(1200), Some(1200)]);
        assert_eq!(["UGX", "KWD", "MGA"].map(units), [None; 3]);
    }
}
