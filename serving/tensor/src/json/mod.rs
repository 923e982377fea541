//! JSON for tensors, shared by the REST protocols.
//!
//! It is read and written here rather than by a JSON library, because the protocols have bare
//! `NaN` and `Infinity`, and because numbers go straight into their tensor's type: a 64-bit
//! integer never passes through a float.

mod plain_floats;
mod reader;
mod values;
mod writer;

pub use reader::{Reader, excerpt};
pub use values::{Values, read_base64};
pub use writer::{list, object, write_flat, write_integer, write_nested, write_string};
