//! From the domain's types to the API's.

mod billing;
mod files;
mod indexes;
mod serving;
mod tenants;
mod training;
mod users;
mod vms;
mod workloads;

pub use billing::*;
pub use files::*;
pub use indexes::*;
pub use serving::*;
pub use tenants::*;
pub use training::*;
pub use users::*;
pub use vms::*;
pub use workloads::*;
