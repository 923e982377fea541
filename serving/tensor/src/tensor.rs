use std::sync::Arc;

use bytes::{BufMut, Bytes};
use smallvec::SmallVec;

use crate::Datatype;

pub const MAX_RANK: usize = 32;
pub const MAX_NAME_BYTES: usize = 255;

pub type Shape = SmallVec<[usize; 4]>;

/// Row-major, little-endian values. A string is a `u32` length and then its bytes.
///
/// The data always matches the shape, so code that holds a `Tensor` need not check again.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tensor {
    pub(crate) datatype: Datatype,
    pub(crate) shape: Shape,
    pub(crate) data: Bytes,
    /// Only where the signature is open, and so cannot supply it.
    pub(crate) name: Option<Arc<str>>,
}

/// Each message continues a sentence that starts with the tensor's name.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TensorError {
    #[error("has a shape too large to exist; at most {MAX_RANK} dimensions are allowed")]
    Unaddressable,
    #[error("has {found} bytes, but shape {shape:?} of {datatype} needs {expected}")]
    Length { datatype: Datatype, shape: Vec<usize>, expected: usize, found: usize },
    #[error("has {found} elements, but shape {shape:?} needs {expected}")]
    Count { shape: Vec<usize>, expected: usize, found: usize },
    #[error("ends inside a string; each needs a 4-byte length and then that many bytes")]
    BrokenString,
    #[error("has a BOOL byte that is neither 0 nor 1")]
    NotBool,
}

impl Tensor {
    pub fn new(datatype: Datatype, shape: Shape, data: Bytes) -> Result<Self, TensorError> {
        let elements = element_count(&shape)?;
        if let Some(width) = datatype.width() {
            let (expected, found) = (elements * width, data.len());
            if expected != found {
                return Err(TensorError::Length { datatype, shape: shape.to_vec(), expected, found });
            }
        } else {
            let mut strings = Strings(&data);
            let found = strings.by_ref().count();
            if !strings.0.is_empty() {
                return Err(TensorError::BrokenString);
            }
            if found != elements {
                return Err(TensorError::Count { shape: shape.to_vec(), expected: elements, found });
            }
        }
        if datatype == Datatype::Bool && data.iter().any(|&byte| byte > 1) {
            return Err(TensorError::NotBool);
        }
        Ok(Self::unchecked(datatype, shape, data))
    }

    pub(crate) fn unchecked(datatype: Datatype, shape: Shape, data: Bytes) -> Self {
        Self { datatype, shape, data, name: None }
    }

    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    pub fn datatype(&self) -> Datatype {
        self.datatype
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn data(&self) -> &Bytes {
        &self.data
    }

    /// The elements of a `BYTES` tensor.
    pub fn strings(&self) -> impl Iterator<Item = &[u8]> {
        Strings(&self.data)
    }
}

/// Appends one element of a `BYTES` tensor. Bodies and frames are far below 4 GiB, so the length fits.
pub fn push_string(data: &mut Vec<u8>, string: &[u8]) {
    data.put_u32_le(string.len() as u32);
    data.put_slice(string);
}

/// Also bounds shapes such as `[0, 2^62, 2^62]`, so that no product of any of the axes overflows.
pub(crate) fn element_count(shape: &[usize]) -> Result<usize, TensorError> {
    const MAX_EXTENT: usize = 1 << 48;
    let extent = shape.iter().fold(1usize, |product, &dim| product.saturating_mul(dim.max(1)));
    if shape.len() > MAX_RANK || extent > MAX_EXTENT {
        return Err(TensorError::Unaddressable);
    }
    Ok(shape.iter().product())
}

/// Stops at the first incomplete string, and leaves it unread.
pub(crate) struct Strings<'a>(pub &'a [u8]);

impl<'a> Iterator for Strings<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<Self::Item> {
        let (length, rest) = self.0.split_first_chunk()?;
        let (string, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        self.0 = rest;
        Some(string)
    }
}
