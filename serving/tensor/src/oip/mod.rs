//! The Open Inference Protocol, with Triton's binary tensor and classification extensions.

pub mod grpc;
mod request;
mod response;
mod shorthand;
#[cfg(test)]
mod tests;
mod wanted;

pub use request::{Request, decode};
pub use response::{Response, encode};
pub use shorthand::{Input, expand};
pub use wanted::{OutputNames, Wanted, WantedOutput, classified_size};
