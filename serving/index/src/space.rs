//! Which vectors an index takes, and the form in which it holds them.

use serde::{Deserialize, Serialize};

use crate::scalar::{Half, Scalar};

/// Sums of squares of such values still fit an `f32`.
const LARGEST_F32: f32 = 1e15;
const LARGEST_F16: f32 = 65504.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Metric {
    Cosine,
    Dot,
    L2,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Storage {
    #[default]
    F32,
    F16,
    /// Under cosine, each vector is scaled to fill the range. The other metrics depend on the scale, so their vectors
    /// must be whole numbers already.
    I8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Space {
    pub dimension: usize,
    pub metric: Metric,
    pub storage: Storage,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadVector {
    #[error("it has {found} values, but the index's dimension is {expected}")]
    Dimension { found: usize, expected: usize },
    #[error("its value at {position} is {value}")]
    NotFinite { position: usize, value: f32 },
    #[error("it is all zeros, which has no direction for cosine to compare")]
    Zero,
    #[error("its value at {position} is {value:e}, and this index holds none beyond ±{largest:e}")]
    TooLarge { position: usize, value: f32, largest: f32 },
    #[error("its value at {position} is {value}, but i8 needs whole numbers from -128 to 127, except under cosine")]
    NotAByte { position: usize, value: f32 },
}

impl Space {
    pub const MAX_DIMENSION: usize = 8192;

    pub fn check(self, vector: &[f32]) -> Result<(), BadVector> {
        if vector.len() != self.dimension {
            return Err(BadVector::Dimension { found: vector.len(), expected: self.dimension });
        }
        let first = |is_bad: &dyn Fn(f32) -> bool| vector.iter().copied().enumerate().find(|&(_, it)| is_bad(it));
        if let Some((position, value)) = first(&|it| !it.is_finite()) {
            return Err(BadVector::NotFinite { position, value });
        }
        let largest = if self.storage == Storage::F16 { LARGEST_F16 } else { LARGEST_F32 };
        let fault = match (self.metric, self.storage) {
            (Metric::Cosine, _) => vector.iter().all(|&it| it == 0.0).then_some(BadVector::Zero),
            (_, Storage::I8) => {
                first(&|it| f32::from(it as i8) != it).map(|(position, value)| BadVector::NotAByte { position, value })
            }
            _ => first(&|it| it.abs() > largest).map(|(position, value)| BadVector::TooLarge {
                position,
                value,
                largest,
            }),
        };
        fault.map_or(Ok(()), Err)
    }

    /// The form in which a vector is stored: its values, little-endian. That is a released format.
    pub fn pack(self, vector: &[f32]) -> Result<Vec<u8>, BadVector> {
        self.check(vector)?;
        Ok(match self.storage {
            Storage::F32 => f32::pack(vector),
            Storage::F16 => Half::pack(&self.point(vector)),
            Storage::I8 => i8::pack(&self.point(vector)),
        })
    }

    pub fn unpack(self, packed: &[u8]) -> Vec<f32> {
        match self.storage {
            Storage::F32 => f32::unpack(packed).collect(),
            Storage::F16 => Half::unpack(packed).map(Scalar::widen).collect(),
            Storage::I8 => i8::unpack(packed).map(Scalar::widen).collect(),
        }
    }

    pub fn packed_bytes(self) -> usize {
        self.dimension
            * match self.storage {
                Storage::F32 => size_of::<f32>(),
                Storage::F16 => size_of::<Half>(),
                Storage::I8 => size_of::<i8>(),
            }
    }

    /// What is compared, of a vector that has passed [`Self::check`]. It is scaled if the metric ignores the scale.
    pub(crate) fn point<T: Scalar>(self, vector: &[f32]) -> Box<[T]> {
        // In f64, where the square of no f32 overflows or vanishes.
        let values = || vector.iter().copied().map(f64::from);
        let scale = match (self.metric, self.storage) {
            // Scaling by the length would leave about four bits for each of 384 values.
            (Metric::Cosine, Storage::I8) => 127.0 / values().map(f64::abs).fold(0.0, f64::max),
            (Metric::Cosine, _) => values().map(|it| it * it).sum::<f64>().sqrt().recip(),
            _ => 1.0,
        };
        values().map(|it| T::narrow((it * scale) as f32)).collect()
    }

    /// A query, rounded as if it were stored, so that it finds its own copy at no distance.
    pub(crate) fn target(self, vector: &[f32]) -> Box<[f32]> {
        match self.storage {
            Storage::F32 => self.point(vector),
            Storage::F16 => self.point::<Half>(vector).into_iter().map(Scalar::widen).collect(),
            Storage::I8 => self.point::<i8>(vector).into_iter().map(Scalar::widen).collect(),
        }
    }
}
