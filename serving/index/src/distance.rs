//! How far apart two vectors are, with the processor's widest instructions.

use multiversion::multiversion;

use crate::{Metric, Space, Storage, links, scalar::Scalar};

pub(crate) const LANES: usize = 32;

/// A vector, however it lies in memory.
pub(crate) trait Values: Copy {
    fn count(self) -> usize;
    fn at(self, position: usize) -> f32;
    /// The [`LANES`] values from `start` on.
    fn lanes(self, start: usize) -> Self;
    fn prefetch(self);
}

impl<T: Scalar> Values for &[T] {
    #[inline(always)]
    fn count(self) -> usize {
        self.len()
    }

    #[inline(always)]
    fn at(self, position: usize) -> f32 {
        self[position].widen()
    }

    #[inline(always)]
    fn lanes(self, start: usize) -> Self {
        &self[start..][..LANES]
    }

    fn prefetch(self) {
        links::prefetch(bytemuck::cast_slice(self));
    }
}

/// Less is nearer: a negated cosine or product, or the square of a distance.
pub(crate) fn between(space: Space, a: impl Values, b: impl Values) -> f32 {
    match (space.metric, space.storage) {
        (Metric::Cosine, Storage::I8) => -dot(a, b) / (dot(a, a) * dot(b, b)).sqrt(),
        // Other points under cosine have the length 1.
        (Metric::Cosine | Metric::Dot, _) => -dot(a, b),
        (Metric::L2, _) => squared_distance(a, b),
    }
}

#[multiversion(targets("x86_64+avx512f+avx512bw", "x86_64+avx2"))]
fn dot<A: Values, B: Values>(a: A, b: B) -> f32 {
    sum_of(a, b, |a, b| a * b)
}

#[multiversion(targets("x86_64+avx512f+avx512bw", "x86_64+avx2"))]
fn squared_distance<A: Values, B: Values>(a: A, b: B) -> f32 {
    sum_of(a, b, |a, b| (a - b) * (a - b))
}

/// In lanes, as the compiler will not reorder one sum of floats to vectorise it.
#[inline(always)]
fn sum_of(a: impl Values, b: impl Values, term: impl Fn(f32, f32) -> f32) -> f32 {
    let (count, mut sums) = (a.count().min(b.count()), [0.0; LANES]);
    for chunk in 0..count / LANES {
        let (a, b) = (a.lanes(chunk * LANES), b.lanes(chunk * LANES));
        for (lane, sum) in sums.iter_mut().enumerate() {
            *sum += term(a.at(lane), b.at(lane));
        }
    }
    // Or it would follow the shape of the sum below, and work on only two lanes at a time.
    let sums = std::hint::black_box(sums);
    let eighths: [f32; 8] = std::array::from_fn(|lane| sums[lane] + sums[lane + 8] + sums[lane + 16] + sums[lane + 24]);
    let rest = (count / LANES * LANES..count).map(|position| term(a.at(position), b.at(position)));
    eighths.into_iter().chain(rest).sum()
}
