#![doc = include_str!("../README.md")]

mod billing_calls;
mod calls;
mod index_calls;
mod training_calls;
mod transport;
pub mod types;
mod user_calls;
mod vm_calls;
mod workload_calls;

pub use calls::LocalFile;
pub use transport::{Client, Error};
pub use workload_calls::{Download, Tunnel};
