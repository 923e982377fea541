//! How far one answer is from another.

use half::{bf16, f16};

use crate::{Datatype, Tensor};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Difference {
    /// The length of the difference over that of the expected values, both taken as vectors.
    /// It is infinite if the shapes differ, or anything that is not a finite float.
    pub relative_error: f64,
    /// Whether no value is off by more than rounding, judged against the largest.
    pub is_rounding: bool,
}

impl Difference {
    const NONE: Self = Self { relative_error: 0.0, is_rounding: true };
    const TOTAL: Self = Self { relative_error: f64::INFINITY, is_rounding: false };

    pub fn between(expected: &Tensor, found: &Tensor) -> Self {
        match expected.datatype() {
            _ if expected == found => Self::NONE,
            datatype if datatype != found.datatype() || expected.shape() != found.shape() => Self::TOTAL,
            Datatype::Fp16 => Self::of_floats(expected, found, 4e-3, |bytes| f16::from_le_bytes(bytes).into()),
            Datatype::Bf16 => Self::of_floats(expected, found, 2e-2, |bytes| bf16::from_le_bytes(bytes).into()),
            Datatype::Fp32 => Self::of_floats(expected, found, 1e-4, |bytes| f32::from_le_bytes(bytes).into()),
            Datatype::Fp64 => Self::of_floats(expected, found, 1e-4, f64::from_le_bytes),
            _ => Self::TOTAL,
        }
    }

    fn of_floats<const WIDTH: usize>(a: &Tensor, b: &Tensor, rounding: f64, read: fn([u8; WIDTH]) -> f64) -> Self {
        let [a, b] = [a, b].map(|tensor| tensor.data().as_chunks().0.iter().copied().map(read));
        let (mut scale, mut worst, mut length, mut distance) = (1e-3_f64, 0.0_f64, 0.0, 0.0);
        for (x, y) in a.zip(b) {
            if x.is_finite() && y.is_finite() {
                (scale, worst) = (scale.max(x.abs()), worst.max((x - y).abs()));
                (length, distance) = (length + x * x, distance + (x - y).powi(2));
            } else if x != y && !(x.is_nan() && y.is_nan()) {
                return Self::TOTAL;
            }
        }
        let relative_error = if distance == 0.0 { 0.0 } else { f64::sqrt(distance / length) };
        // Squares of the very largest doubles overflow.
        let relative_error = if relative_error.is_nan() { f64::INFINITY } else { relative_error };
        Self { relative_error, is_rounding: worst <= rounding * scale }
    }

    pub fn is_within(self, tolerance: Option<f64>) -> bool {
        tolerance.map_or(self.is_rounding, |tolerance| self.relative_error <= tolerance)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn difference(expected: &[f32], found: &[f32]) -> Difference {
        let [expected, found] = [expected, found].map(|values| {
            let data: Vec<_> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
            Tensor::new(Datatype::Fp32, [values.len()][..].into(), data.into()).unwrap()
        });
        Difference::between(&expected, &found)
    }

    #[test]
    fn more_than_rounding_passes_only_within_a_tolerance_at_any_scale() {
        assert!(!difference(&[3e-9, 4e-9], &[3e-9, 4.5e-9]).is_within(Some(0.09)));
        assert!(difference(&[300.0, 0.0], &[300.01, 0.01]).is_within(None));
        let tenth = difference(&[3.0, 4.0], &[3.0, 4.5]);
        assert!((tenth.relative_error - 0.1).abs() < 1e-9);
        assert_eq!([None, Some(0.09), Some(0.11)].map(|it| tenth.is_within(it)), [false, false, true]);
    }

    #[test]
    fn no_tolerance_covers_another_shape_or_a_new_nan() {
        assert!(difference(&[f32::NAN, f32::INFINITY, 1.0], &[f32::NAN, f32::INFINITY, 1.00001]).is_within(None));
        for found in [&[1.0][..], &[1.0, f32::NAN], &[1.0, f32::INFINITY]] {
            assert!(!difference(&[1.0, 1.0], found).is_within(Some(1.0)), "{found:?}");
        }
    }
}
