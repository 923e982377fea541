//! What a month's usage costs. Nothing here does I/O or reads a clock.

mod meter;
mod rating;
mod tally;
mod tariff;
mod terms;
#[cfg(test)]
mod tests;

pub use meter::{GpuType, Meter, Product, Quantity};
pub use rating::{Item, Line, rate, total};
pub use tally::{Tally, minutes_above_percentile};
pub use tariff::{Payment, Price, Qps, Tariff, Tier, Tiering};
pub use terms::{DAY, HOUR, MINUTE, Term, Terms, overlap, pieces};
