//! A vector index in memory: usearch's graph, and bitmaps of the metadata for filters. No I/O happens here.
//!
//! It is a copy of vectors that are stored elsewhere, so it may normalise or round them, and can be made anew.

mod filter;
mod graph;
mod index;
mod metadata;
mod postings;
mod space;
#[cfg(test)]
mod tests;

pub use filter::{BadFilter, Filter};
pub use index::{Error, Hit, Index, Item, Query};
pub use metadata::{BadMetadata, Metadata};
pub use space::{BadVector, Metric, Space, Storage};
