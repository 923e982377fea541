//! Reading the books: usage, revenue, estimates and the check of it all.

mod estimate;
mod revenue;
pub(crate) mod samples;
mod sums;
mod usage;
mod verify;

pub use estimate::{Estimate, Load, Spell};
pub use revenue::Revenue;
pub(crate) use sums::{By, Sum, date, minute_sums, sources, sums};
pub use usage::{Group, Usage, UsageLine};
pub use verify::Verdict;
