use std::{
    fmt,
    iter::Sum,
    ops::{Add, AddAssign, Neg, Sub, SubAssign},
    str::FromStr,
};

use sea_orm::DeriveValueType;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Code, Error};

const DECIMALS: usize = 12;
const ONE: i128 = 10i128.pow(DECIMALS as u32);

/// An amount of the installation's currency, exact to 12 decimal places.
///
/// It is stored as text, the one form that SQLite and PostgreSQL both keep exactly. Billing accepts
/// only amounts that are far too small for any sum to overflow.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, DeriveValueType)]
#[sea_orm(value_type = "String")]
pub struct Money(i128);

crate::usable_as_key!(Money);

impl Money {
    pub const ZERO: Self = Self(0);

    pub const fn whole(units: i64) -> Self {
        Self(units as i128 * ONE)
    }

    pub const fn from_trillionths(trillionths: i128) -> Self {
        Self(trillionths)
    }

    pub const fn trillionths(self) -> i128 {
        self.0
    }

    pub fn times(self, quantity: u64) -> Self {
        Self(self.0.saturating_mul(quantity.into()))
    }

    /// Rounds toward zero.
    pub fn divided_by(self, parts: u32) -> Self {
        Self(self.0 / i128::from(parts))
    }

    /// This amount times `part / whole`, rounded toward zero. Of nothing, every share is zero.
    pub fn share(self, part: u64, whole: u64) -> Self {
        let (size, part, whole @ 1..) = (self.0.unsigned_abs(), u128::from(part), u128::from(whole)) else {
            return Self::ZERO;
        };
        let share = (size / whole).saturating_mul(part).saturating_add(size % whole * part / whole);
        Self(i128::try_from(share).unwrap_or(i128::MAX) * self.0.signum())
    }

    /// Every significant decimal, and at least `least` of them.
    pub fn with_decimals(self, least: usize) -> String {
        let (sign, size, one) = (if self.0 < 0 { "-" } else { "" }, self.0.unsigned_abs(), ONE.unsigned_abs());
        let fraction = format!("{:0DECIMALS$}", size % one);
        let text = format!("{sign}{}.{:0<least$}", size / one, fraction.trim_end_matches('0'));
        text.trim_end_matches('.').into()
    }
}

impl FromStr for Money {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let invalid = |why: &str| Code::InvalidRequest.because(format!("'{text:.60}' is not a valid amount: {why}"));
        let digits = text.strip_prefix('-').unwrap_or(text);
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        if whole.len() + fraction.len() == 0 || !whole.bytes().chain(fraction.bytes()).all(|b| b.is_ascii_digit()) {
            return Err(invalid("write digits with '.' as the decimal point, such as 1250.50"));
        }
        let fraction = fraction.trim_end_matches('0');
        if fraction.len() > DECIMALS {
            return Err(invalid("it has more than 12 decimal places"));
        }
        let size: i128 = format!("{whole}{fraction:0<DECIMALS$}").parse().map_err(|_| invalid("it is too large"))?;
        Ok(Self(if text.starts_with('-') { -size } else { size }))
    }
}

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.with_decimals(2))
    }
}

impl Serialize for Money {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Money {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl Add for Money {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl Sub for Money {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

impl Neg for Money {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl AddAssign for Money {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Money {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Sum for Money {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_have_one_spelling() {
        for (typed, shown) in
            [("10", "10.00"), (".5", "0.50"), ("-0.010", "-0.01"), ("-0", "0.00"), ("0.000000000001", "0.000000000001")]
        {
            assert_eq!(typed.parse::<Money>().unwrap().to_string(), shown);
        }
    }

    #[test]
    fn doubtful_amounts_are_refused() {
        for typed in ["", ".", "1,50", "1e3", "$5", "--1", "1.2.3", "0.0000000000001", &"9".repeat(40)] {
            assert!(typed.parse::<Money>().is_err(), "{typed}");
        }
    }

    #[test]
    fn a_share_is_exact_even_where_the_product_would_overflow() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..2000 {
            let (amount, part, whole) = (rng.i64(..), rng.u64(..1 << 63), rng.u64(1..));
            let expected = i128::from(amount) * i128::from(part) / i128::from(whole);
            assert_eq!(Money(amount.into()).share(part, whole), Money(expected));
        }
        assert_eq!(Money(3 << 100).share(1 << 62, 3 << 62), Money(1 << 100));
    }

    #[test]
    fn any_amount_survives_text() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let amount = Money(rng.i128(-i128::MAX..) >> rng.u32(0..127));
            assert_eq!(amount.to_string().parse::<Money>().unwrap(), amount);
        }
    }
}
