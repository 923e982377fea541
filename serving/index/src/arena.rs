//! The memory that holds an index's vectors, each at an address that never changes.
#![expect(unsafe_code)]

use std::{io, marker::PhantomData};

use memmap2::{Advice, MmapOptions, MmapRaw};

use crate::{graph::Key, scalar::Scalar};

const BLOCK_BYTES: usize = 16 << 20;

pub(crate) struct Arena<T> {
    blocks: Vec<MmapRaw>,
    dimension: usize,
    per_block: usize,
    values: PhantomData<T>,
}

impl<T: Scalar> Arena<T> {
    pub fn new(dimension: usize) -> Self {
        Self {
            blocks: Vec::new(),
            dimension,
            per_block: BLOCK_BYTES / (dimension * size_of::<T>()),
            values: PhantomData,
        }
    }

    pub fn set(&mut self, key: Key, values: impl IntoIterator<Item = T>) -> io::Result<()> {
        while self.blocks.len() <= key as usize / self.per_block {
            let block = MmapRaw::from(MmapOptions::new().len(BLOCK_BYTES).map_anon()?);
            // A walk jumps about, and loses much of its time to finding small pages. Not every kernel has large ones.
            let _ = block.advise(Advice::HugePage);
            self.blocks.push(block);
        }
        // SAFETY: see `start`. Nothing else refers to the vector while the arena is borrowed mutably.
        let vector = unsafe { std::slice::from_raw_parts_mut(self.start(key), self.dimension) };
        vector.iter_mut().zip(values).for_each(|(place, value)| *place = value);
        Ok(())
    }

    /// Of a key that has been set.
    pub fn get(&self, key: Key) -> &[T] {
        // SAFETY: see `start`. Only `set` changes it.
        unsafe { std::slice::from_raw_parts(self.start(key), self.dimension) }
    }

    /// A whole vector follows within its block, aligned, and any bits are a value of a [`Scalar`].
    pub fn start(&self, key: Key) -> *mut T {
        let (block, place) = (key as usize / self.per_block, key as usize % self.per_block);
        self.blocks[block].as_mut_ptr().cast::<T>().wrapping_add(place * self.dimension)
    }
}
