//! One vector with what belongs to it, as it is stored.

use crate::{BadMetadata, BadVector, Metadata};

const MAX_ID_BYTES: usize = 512;
const MAX_TEXT_BYTES: usize = 32 << 10;
/// What a row costs the database beyond its values.
const ROW_BYTES: usize = 100;
/// What an item costs a worker beyond them, in links and tables.
const NODE_BYTES: usize = 400;

#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub id: String,
    /// From [`crate::Space::pack`].
    pub vector: Vec<u8>,
    pub metadata: Metadata,
    pub text: Option<String>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadItem {
    #[error("its id must have 1 to {MAX_ID_BYTES} bytes and no control characters, and not be . or ..")]
    Id,
    #[error("the text must have 1 to {MAX_TEXT_BYTES} bytes, and no NUL")]
    Text,
    #[error("its vector is refused: {0}")]
    Vector(#[from] BadVector),
    #[error(transparent)]
    Metadata(#[from] BadMetadata),
}

impl BadItem {
    /// As the API calls it.
    pub fn field(&self) -> &'static str {
        match self {
            Self::Id => "id",
            Self::Text => "text",
            Self::Vector(_) => "vector",
            Self::Metadata(_) => "metadata",
        }
    }
}

/// An id must fit in a URL's path, where dots alone would be resolved.
pub fn is_id(text: &str) -> bool {
    (1..=MAX_ID_BYTES).contains(&text.len()) && !text.contains(char::is_control) && !matches!(text, "." | "..")
}

impl Item {
    /// Without its vector, which a text gets only once all the rest of a write has passed.
    pub fn new(id: String, metadata: Option<&[u8]>, text: Option<String>) -> Result<Self, BadItem> {
        if !is_id(&id) {
            return Err(BadItem::Id);
        }
        text.as_deref().map(Self::check_text).transpose()?;
        let metadata = metadata.map(Metadata::parse).transpose()?.unwrap_or_default();
        Ok(Self { id, vector: Vec::new(), metadata, text })
    }

    /// PostgreSQL stores no NUL.
    pub fn check_text(text: &str) -> Result<(), BadItem> {
        if (1..=MAX_TEXT_BYTES).contains(&text.len()) && !text.contains('\0') { Ok(()) } else { Err(BadItem::Text) }
    }

    /// What is metered, and counts against the quota.
    pub fn stored_bytes(&self) -> usize {
        ROW_BYTES + self.own_bytes()
    }

    /// About the most that it takes in a worker.
    pub fn memory_bytes(&self) -> usize {
        NODE_BYTES + self.own_bytes() + self.metadata.posted_bytes()
    }

    fn own_bytes(&self) -> usize {
        let [metadata, text] = [self.metadata.stored(), self.text.as_deref()].map(|it| it.map_or(0, str::len));
        self.id.len() + self.vector.len() + metadata + text
    }
}
