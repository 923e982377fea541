//! The three types that a vector's values can have, and the sums over them.
//!
//! usearch's own kernels use the processor's wider instructions only through a library that takes minutes to compile.

use std::convert::identity;

use multiversion::multiversion;
use usearch::{ScalarKind, VectorType};

pub(crate) trait Scalar: Copy + Default + Send + Sync + 'static {
    /// usearch's name for it, with the same layout.
    type Foreign: VectorType;
    const KIND: ScalarKind;

    fn narrow(value: f32) -> Self;
    fn widen(self) -> f32;
    fn pack(values: &[Self]) -> Vec<u8>;
    fn unpack(bytes: &[u8]) -> impl Iterator<Item = Self>;
    fn foreign(values: &[Self]) -> &[Self::Foreign];
    fn foreign_mut(values: &mut [Self]) -> &mut [Self::Foreign];
}

/// The bits of a finite f16.
pub(crate) type Half = i16;

macro_rules! scalar {
    ($own:ty as $foreign:ty, $kind:ident: $narrow:expr, $widen:expr, $lend:expr, $lend_mut:expr) => {
        impl Scalar for $own {
            type Foreign = $foreign;
            const KIND: ScalarKind = ScalarKind::$kind;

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

            fn foreign(values: &[Self]) -> &[$foreign] {
                $lend(values)
            }

            fn foreign_mut(values: &mut [Self]) -> &mut [$foreign] {
                $lend_mut(values)
            }
        }
    };
}

scalar!(f32 as f32, F32: identity, identity, identity, identity);
scalar!(i8 as i8, I8: |it: f32| it.round() as i8, f32::from, identity, identity);
scalar!(Half as usearch::f16, F16: narrow_half, widen_half, usearch::f16::from_i16s, usearch::f16::from_mut_i16s);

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

#[multiversion(targets("x86_64+avx512f+avx512bw", "x86_64+avx2"))]
pub(crate) fn dot<T: Scalar>(a: &[T], b: &[T]) -> f32 {
    sum_of(a, b, |a, b| a * b)
}

#[multiversion(targets("x86_64+avx512f+avx512bw", "x86_64+avx2"))]
pub(crate) fn squared_distance<T: Scalar>(a: &[T], b: &[T]) -> f32 {
    sum_of(a, b, |a, b| (a - b) * (a - b))
}

/// In lanes, as the compiler will not reorder one sum of floats to vectorise it.
#[inline(always)]
fn sum_of<T: Scalar>(a: &[T], b: &[T], term: impl Fn(f32, f32) -> f32) -> f32 {
    const LANES: usize = 32;

    let ((a_chunks, a_rest), (b_chunks, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..LANES {
            sums[lane] += term(a[lane].widen(), b[lane].widen());
        }
    }
    let eighths: [f32; 8] = std::array::from_fn(|lane| sums[lane] + sums[lane + 8] + sums[lane + 16] + sums[lane + 24]);
    let rest = a_rest.iter().zip(b_rest).map(|(a, b)| term(a.widen(), b.widen()));
    eighths.into_iter().chain(rest).sum()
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
