//! The three types that a vector's values can have, and the sums over them.

use std::convert::identity;

use multiversion::multiversion;

pub(crate) trait Scalar: Copy + Send + Sync + 'static {
    fn narrow(value: f32) -> Self;
    fn widen(self) -> f32;
    fn pack(values: &[Self]) -> Vec<u8>;
    fn unpack(bytes: &[u8]) -> impl Iterator<Item = Self>;
}

/// The bits of a finite f16.
pub(crate) type Half = i16;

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
scalar!(i8, |value: f32| value.round() as i8, f32::from);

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
    // Or it would follow the shape of the sum below, and work on only two lanes at a time.
    let sums = std::hint::black_box(sums);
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
