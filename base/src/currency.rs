use std::{fmt, str::FromStr};

use crate::{Code, Error, Money, Result};

/// An ISO 4217 currency, which knows its minor unit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Currency(iso_currency::Currency);

impl Currency {
    pub fn code(self) -> &'static str {
        self.0.code()
    }

    pub fn decimals(self) -> u32 {
        self.0.exponent().map_or(2, u32::from)
    }

    /// The smallest amount that can be paid, such as a cent.
    pub fn minor_unit(self) -> Money {
        Money::whole(1).divided_by(10u32.pow(self.decimals()))
    }

    /// To the minor unit, with halves away from zero.
    pub fn round(self, amount: Money) -> Money {
        let half = self.minor_unit().divided_by(2);
        self.truncate(if amount < Money::ZERO { amount - half } else { amount + half })
    }

    /// To the minor unit, toward zero.
    pub fn truncate(self, amount: Money) -> Money {
        Money::from_trillionths(amount.trillionths() - amount.trillionths() % self.minor_unit().trillionths())
    }

    /// Refuses an amount that nobody could pay.
    pub fn check_payable(self, amount: Money) -> Result<()> {
        if self.truncate(amount) != amount {
            let decimals = self.decimals();
            return Err(
                Code::InvalidRequest.because(format!("{amount} is too precise: {self} has {decimals} decimals"))
            );
        }
        Ok(())
    }

    /// A rounded amount, with exactly this currency's decimals.
    pub fn show(self, amount: Money) -> String {
        amount.with_decimals(self.decimals() as usize)
    }
}

impl FromStr for Currency {
    type Err = Error;

    fn from_str(code: &str) -> Result<Self> {
        let unknown = || Code::InvalidRequest.because("write a currency's three letters from ISO 4217, such as USD");
        iso_currency::Currency::from_code(&code.to_ascii_uppercase()).map(Self).ok_or_else(unknown)
    }
}

impl fmt::Display for Currency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.code())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn halves_round_away_from_zero_to_each_currencys_minor_unit() {
        for (code, exact, rounded) in [
            ("USD", "0.005", "0.01"),
            ("USD", "0.004999999999", "0.00"),
            ("usd", "-2.345", "-2.35"),
            ("JPY", "149.5", "150"),
            ("KWD", "1.2", "1.200"),
        ] {
            let currency: Currency = code.parse().unwrap();
            assert_eq!(currency.show(currency.round(exact.parse().unwrap())), rounded);
        }
    }
}
