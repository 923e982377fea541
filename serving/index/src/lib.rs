//! A vector index in memory: usearch's graph, and bitmaps of the metadata for filters. No I/O happens here.
//!
//! It is a copy of vectors that are stored elsewhere, and can be made anew. The gateway uses [`Space`] to check and
//! pack what it stores, and only a worker holds an [`Index`].

mod arena;
mod distance;
mod filter;
mod graph;
mod index;
mod item;
mod links;
mod metadata;
mod postings;
mod query;
mod scalar;
mod space;
mod store;
#[cfg(test)]
mod tests;
pub mod wire;

pub use filter::BadFilter;
pub use index::{Error, Hit, Index};
pub use item::{BadItem, Item, is_id};
pub use metadata::{BadMetadata, Metadata};
pub use query::{BadQuery, Query};
pub use space::{BadVector, Metric, Space, Storage};
