//! The memory that holds an index's vectors. It grows by blocks, so that none is ever copied.

use std::{io, marker::PhantomData, ops::Range};

use bytemuck::Pod;
use memmap2::{Advice, MmapMut};

use crate::graph::Key;

/// Small beside the least `worker_memory`, against which a block counts in full.
const BLOCK_BYTES: usize = 8 << 20;

pub(crate) struct Arena<T> {
    blocks: Vec<MmapMut>,
    row_bytes: u32,
    per_block: u32,
    values: PhantomData<T>,
}

impl<T: Pod> Arena<T> {
    pub fn new(dimension: usize) -> Self {
        let row_bytes = (dimension * size_of::<T>()) as u32;
        Self { blocks: Vec::new(), row_bytes, per_block: BLOCK_BYTES as u32 / row_bytes, values: PhantomData }
    }

    pub fn set(&mut self, key: Key, values: impl IntoIterator<Item = T>) -> io::Result<()> {
        let (block, bytes) = self.place(key);
        while self.blocks.len() <= block {
            let block = MmapMut::map_anon(BLOCK_BYTES)?;
            // A walk jumps about, and loses much of its time to finding small pages. Not every kernel has large ones.
            let _ = block.advise(Advice::HugePage);
            self.blocks.push(block);
        }
        let row: &mut [T] = bytemuck::cast_slice_mut(&mut self.blocks[block][bytes]);
        row.iter_mut().zip(values).for_each(|(place, value)| *place = value);
        Ok(())
    }

    /// Of a key that has been set.
    pub fn get(&self, key: Key) -> &[T] {
        let (block, bytes) = self.place(key);
        bytemuck::cast_slice(&self.blocks[block][bytes])
    }

    fn place(&self, key: Key) -> (usize, Range<usize>) {
        let start = (key % self.per_block * self.row_bytes) as usize;
        ((key / self.per_block) as usize, start..start + self.row_bytes as usize)
    }
}
