//! The vectors by their keys, exactly, and in a rough form that is quicker to read.

use std::io;

use crate::{
    Space,
    arena::Arena,
    distance::{LANES, Values},
    graph::Key,
    scalar::{Scalar, Upper},
};

pub(crate) trait Store: 'static {
    type Rough: Scalar;

    fn new(dimension: usize) -> Self;
    fn set(&mut self, key: Key, space: Space, packed: &[u8]) -> io::Result<()>;
    fn exact(&self, key: Key) -> impl Values;
    fn rough(&self, key: Key) -> &[Self::Rough];
}

/// Values that are small already, and were packed as they are compared.
impl<T: Scalar> Store for Arena<T> {
    type Rough = T;

    fn new(dimension: usize) -> Self {
        Arena::new(dimension)
    }

    fn set(&mut self, key: Key, _: Space, packed: &[u8]) -> io::Result<()> {
        Arena::set(self, key, T::unpack(packed))
    }

    fn exact(&self, key: Key) -> impl Values {
        self.get(key)
    }

    fn rough(&self, key: Key) -> &[T] {
        self.get(key)
    }
}

/// Each `f32` in two halves, which lie apart. A walk mostly waits for memory, and reads the upper ones alone.
pub(crate) struct Halves {
    upper: Arena<Upper>,
    lower: Arena<i16>,
}

impl Store for Halves {
    type Rough = Upper;

    fn new(dimension: usize) -> Self {
        Self { upper: Arena::new(dimension), lower: Arena::new(dimension) }
    }

    fn set(&mut self, key: Key, space: Space, packed: &[u8]) -> io::Result<()> {
        let point = space.point::<f32>(&space.unpack(packed));
        self.upper.set(key, point.iter().copied().map(Upper::narrow))?;
        self.lower.set(key, point.iter().copied().map(lower_half))
    }

    fn exact(&self, key: Key) -> impl Values {
        Joined(self.upper.get(key), self.lower.get(key))
    }

    fn rough(&self, key: Key) -> &[Upper] {
        self.upper.get(key)
    }
}

/// It is negative where the upper half was rounded up.
fn lower_half(value: f32) -> i16 {
    value.to_bits() as i16
}

#[inline(always)]
fn join(upper: Upper, lower: i16) -> f32 {
    f32::from_bits(upper.widen().to_bits().wrapping_add_signed(lower.into()))
}

#[derive(Clone, Copy)]
struct Joined<'a>(&'a [Upper], &'a [i16]);

impl Values for Joined<'_> {
    #[inline(always)]
    fn count(self) -> usize {
        self.0.len().min(self.1.len())
    }

    #[inline(always)]
    fn at(self, position: usize) -> f32 {
        join(self.0[position], self.1[position])
    }

    #[inline(always)]
    fn lanes(self, start: usize) -> Self {
        Self(self.0.lanes(start), &self.1[start..][..LANES])
    }

    fn prefetch(self) {
        self.0.prefetch();
        self.1.prefetch();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_halves_join_to_the_same_bits_and_the_upper_is_the_nearest() {
        let mut random = fastrand::Rng::with_seed(1);
        let edges = [0, 1, 0x7fff, 0x8000, 0x8000_0000, 0x8000_8000, 0x3f7f_8000, 0x3f7f_ffff];
        let values = edges.into_iter().chain((0..100_000).map(|_| random.u32(..))).map(f32::from_bits);
        for value in values.filter(|it| it.abs() < 1e30) {
            let upper = Upper::narrow(value);

            assert_eq!(join(upper, lower_half(value)).to_bits(), value.to_bits());
            assert!((upper.widen() - value).abs() <= value.abs().max(f32::MIN_POSITIVE) / 256.0, "{value:e}");
        }
    }
}
