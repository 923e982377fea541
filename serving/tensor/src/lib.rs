//! Tensors and their wire forms, shared by the gateway and the worker. No I/O happens here.

pub mod batch;
pub mod chat;
mod compare;
mod datatype;
mod execution;
pub mod frame;
mod json;
pub mod oip;
mod open;
pub mod openai;
pub mod probe;
mod request;
pub mod sample;
mod signature;
mod tensor;
#[cfg(test)]
mod testing;
pub mod text;
pub mod tf_serving;
pub mod vectors;

pub use compare::Difference;
pub use datatype::Datatype;
pub use execution::{Execution, Precision, Provider};
pub use request::{BadRequest, Served};
pub use signature::{Dim, Signature, TensorSpec};
pub use tensor::{MAX_RANK, Shape, Tensor, TensorError, push_string};
