use std::{fmt, ops::Range, str::FromStr};

use chrono::{Datelike, NaiveDate, NaiveTime};
use sea_orm::DeriveValueType;
use serde::{Deserialize, Serialize};

use crate::{Code, Error, Time};

/// A calendar month in UTC, written `2027-01`. It is stored as the number of months since the year 0.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, DeriveValueType)]
pub struct Month(i32);

impl Month {
    pub fn of(time: Time) -> Self {
        Self(time.year() * 12 + time.month0().cast_signed())
    }

    pub fn of_second(second: i64) -> Self {
        Self::of(Time::from_timestamp(second, 0).unwrap_or_default())
    }

    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }

    pub fn previous(self) -> Self {
        Self(self.0 - 1)
    }

    /// From this month to `last`, both included.
    pub fn through(self, last: Self) -> impl Iterator<Item = Self> {
        (self.0..=last.0).map(Self)
    }

    pub fn start(self) -> Time {
        let first = NaiveDate::from_ymd_opt(self.0.div_euclid(12), self.0.rem_euclid(12).cast_unsigned() + 1, 1);
        first.unwrap_or_default().and_time(NaiveTime::MIN).and_utc()
    }

    pub fn end(self) -> Time {
        self.next().start()
    }

    /// In seconds since 1970.
    pub fn seconds(self) -> Range<i64> {
        self.start().timestamp()..self.end().timestamp()
    }

    pub fn length_in_seconds(self) -> u64 {
        (self.end() - self.start()).num_seconds().cast_unsigned()
    }
}

impl FromStr for Month {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let first = format!("{text}-01").parse::<NaiveDate>().ok().filter(|day| (1970..10_000).contains(&day.year()));
        let invalid = || Code::InvalidRequest.because(format!("'{text:.20}' is not a month: write it as 2027-01"));
        first.map(|day| Self::of(day.and_time(NaiveTime::MIN).and_utc())).ok_or_else(invalid)
    }
}

impl fmt::Display for Month {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04}-{:02}", self.0.div_euclid(12), self.0.rem_euclid(12) + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_month_ends_where_the_next_begins() {
        let december: Month = "2027-12".parse().unwrap();
        assert_eq!(Month::of_second(december.seconds().end - 1), december);
        assert_eq!(Month::of(december.end()).to_string(), "2028-01");
        assert_eq!(december.next().next().length_in_seconds(), 29 * 86_400);
        assert!(["2027", "2027-13", "27-01", "2027-01-01"].iter().all(|text| text.parse::<Month>().is_err()));
    }
}
