//! A client for the Anser ML cloud.
//!
//! ```no_run
//! # async fn example() -> Result<(), anser_client::Error> {
//! use anser_client::{Client, LocalFile, types::Deployment};
//!
//! let client = Client::new("http://127.0.0.1:8080", "ansr_...")?;
//! let file = LocalFile { name: "model.onnx".into(), path: "digits.onnx".into() };
//! client.upload("digits", &[file], |_bytes_sent| {}).await?;
//! let endpoint = client.deploy("digits", &Deployment::default()).await?;
//! println!("{:?}", endpoint.signature);
//! # Ok(()) }
//! ```
//!
//! Later versions add fields to the request types, so build them with `..Default::default()`.

mod billing_calls;
mod calls;
mod transport;
pub mod types;
mod user_calls;
mod vm_calls;
mod workload_calls;

pub use calls::LocalFile;
pub use transport::{Client, Error};
pub use workload_calls::{Download, Tunnel};
