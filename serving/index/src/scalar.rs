//! The types that a vector's values can have.

use std::convert::identity;

use bytemuck::Pod;

pub(crate) trait Scalar: Pod {
    fn narrow(value: f32) -> Self;
    fn widen(self) -> f32;
    fn pack(values: &[Self]) -> Vec<u8>;
    fn unpack(bytes: &[u8]) -> impl Iterator<Item = Self>;
}

/// The bits of a finite f16.
pub(crate) type Half = i16;
/// The upper bits of an f32, rounded, which are a bf16.
pub(crate) type Upper = u16;

macro_rules! scalar {
    ($type:ty, $narrow:expr, $widen:expr) => {
        impl Scalar for $type {
            fn narrow(value: f32) -> Self {
                $narrow(value)
            }

            #[inline(always)]
            fn widen(self) -> f32 {
                $widen(self)
            }

            fn pack(values: &[Self]) -> Vec<u8> {
                values.iter().flat_map(|it| it.to_le_bytes()).collect()
            }

            fn unpack(bytes: &[u8]) -> impl Iterator<Item = Self> {
                bytes.as_chunks().0.iter().copied().map(Self::from_le_bytes)
            }
        }
    };
}

scalar!(f32, identity, identity);
scalar!(Half, narrow_half, widen_half);
scalar!(Upper, |value: f32| (value.to_bits().wrapping_add(0x8000) >> 16) as Upper, widen_upper);
scalar!(i8, |value: f32| value.round() as i8, f32::from);

#[inline(always)]
fn widen_upper(bits: Upper) -> f32 {
    f32::from_bits(u32::from(bits) << 16)
}

fn narrow_half(value: f32) -> Half {
    half::f16::from_f32(value).to_bits().cast_signed()
}

/// Without the library's branches for infinity and NaN, so that a loop of it is vectorised.
#[inline(always)]
fn widen_half(bits: Half) -> f32 {
    const SIGN_AND_MAGNITUDE: u32 = 0x8fff_e000;
    /// Two to the difference of the exponents' biases.
    const REBIAS: f32 = (1u128 << 112) as f32;
    f32::from_bits((i32::from(bits) << 13).cast_unsigned() & SIGN_AND_MAGNITUDE) * REBIAS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_finite_half_widens_as_the_library_has_it() {
        for half in (0..=u16::MAX).map(half::f16::from_bits).filter(|it| it.is_finite()) {
            assert_eq!(half.to_bits().cast_signed().widen().to_bits(), half.to_f32().to_bits());
        }
    }
}
