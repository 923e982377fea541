//! usearch's HNSW without its store of vectors: numbered nodes, and the links between them.
//!
//! usearch offers that in C++ alone. Through its Rust binding, each step of a walk looks its vector up in a table,
//! and cannot fetch the next one ahead, which takes twice as long.
#![expect(unsafe_code)]

use cxx::UniquePtr;

pub(crate) use self::ffi::{Reached, prefetch};

pub(crate) type Node = u32;

const CONNECTIVITY: usize = 16;
const BUILD_EXPANSION: usize = 128;

/// What a walk towards one vector must know of the nodes.
pub(crate) trait Compass {
    fn distance_to(&self, node: Node) -> f32;
    fn distance_between(&self, one: Node, other: Node) -> f32;
    /// Whether it may be in an answer. Others are still walked through.
    fn wants(&self, node: Node) -> bool;
    /// Begins to fetch what [`Self::distance_to`] will read. A step does so for all of a node's neighbours at once.
    fn prefetch(&self, node: Node);
}

pub(crate) struct Links(UniquePtr<ffi::Links>);

impl Links {
    pub fn new() -> Result<Self, cxx::Exception> {
        ffi::new_links(CONNECTIVITY).map(Self)
    }

    /// Adds the next node, or moves an older one, to where `compass` points.
    pub fn link(&mut self, node: Node, compass: &dyn Compass) -> Result<(), cxx::Exception> {
        self.0.pin_mut().link(node, BUILD_EXPANSION, &Guide(compass))
    }

    /// Keeps `count` candidates in hand, and returns them, the nearest first.
    pub fn walk(&self, count: usize, compass: &dyn Compass) -> Result<Vec<Reached>, cxx::Exception> {
        self.0.walk(count, &Guide(compass))
    }
}

/// The bridge takes no trait.
pub(crate) struct Guide<'a>(&'a dyn Compass);

impl Guide<'_> {
    fn distance_to(&self, node: Node) -> f32 {
        self.0.distance_to(node)
    }

    fn distance_between(&self, one: Node, other: Node) -> f32 {
        self.0.distance_between(one, other)
    }

    fn wants(&self, node: Node) -> bool {
        self.0.wants(node)
    }

    fn prefetch(&self, node: Node) {
        self.0.prefetch(node);
    }
}

#[cxx::bridge(namespace = "anser")]
mod ffi {
    struct Reached {
        node: u32,
        distance: f32,
    }

    extern "Rust" {
        type Guide<'a>;

        fn distance_to(self: &Guide, node: u32) -> f32;
        fn distance_between(self: &Guide, one: u32, other: u32) -> f32;
        fn wants(self: &Guide, node: u32) -> bool;
        fn prefetch(self: &Guide, node: u32);
    }

    // SAFETY: these check their arguments, and keep no guide. A walk writes to buffers within, but `Links` is not `Sync`.
    unsafe extern "C++" {
        include!("anser-index/src/links.h");

        type Links;

        /// Stable Rust has none for every processor.
        fn prefetch(bytes: &[u8]);
        fn new_links(connectivity: usize) -> Result<UniquePtr<Links>>;
        fn link(self: Pin<&mut Links>, node: u32, expansion: usize, guide: &Guide) -> Result<()>;
        fn walk(self: &Links, count: usize, guide: &Guide) -> Result<Vec<Reached>>;
    }
}
