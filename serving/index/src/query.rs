//! One search, and its limits.

use crate::{BadFilter, BadVector, Space, filter::Filter};

const MAX_K: usize = 1000;
const MAX_EXPANSION: usize = 4096;

#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub vector: Vec<f32>,
    pub k: usize,
    /// As JSON.
    pub filter: Option<Vec<u8>>,
    /// The candidates that an approximate search keeps. More are slower, and miss fewer.
    pub expansion: usize,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadQuery {
    #[error("k must be from 1 to {MAX_K}")]
    K,
    #[error("expansion must be from 1 to {MAX_EXPANSION}")]
    Expansion,
    #[error("the vector is refused: {0}")]
    Vector(#[from] BadVector),
    #[error(transparent)]
    Filter(#[from] BadFilter),
}

impl BadQuery {
    /// As the API calls it.
    pub fn field(&self) -> &'static str {
        match self {
            Self::K => "k",
            Self::Expansion => "expansion",
            Self::Vector(_) => "vector",
            Self::Filter(_) => "filter",
        }
    }
}

impl Query {
    pub const DEFAULT_K: usize = 10;
    pub const DEFAULT_EXPANSION: usize = 96;

    /// All but the vector, which a text gets only once the rest has passed.
    pub fn check_terms(&self) -> Result<(), BadQuery> {
        self.terms().map(drop)
    }

    pub(crate) fn checked(&self, space: Space) -> Result<Option<Filter>, BadQuery> {
        space.check(&self.vector)?;
        self.terms()
    }

    fn terms(&self) -> Result<Option<Filter>, BadQuery> {
        if !(1..=MAX_K).contains(&self.k) {
            return Err(BadQuery::K);
        }
        if !(1..=MAX_EXPANSION).contains(&self.expansion) {
            return Err(BadQuery::Expansion);
        }
        Ok(self.filter.as_deref().map(Filter::parse).transpose()?)
    }
}
