//! From the domain's types to the API's.

mod billing;
mod serving;
mod tenants;

pub use billing::*;
pub use serving::*;
pub use tenants::*;
