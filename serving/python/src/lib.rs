//! The Python program that hosts a handler, and speaks the worker's frames for it.

/// Tar entries, with no end after them. They unpack to the folder `.anser`.
pub const CODE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/code.tar"));
