//! Vectors in NumPy, Parquet and JSON Lines files. The command line reads and writes them, so no server parses one.

mod columns;
mod lines;
mod numpy;
mod table;

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use anser_client::types::VectorItem;
use base64::{Engine, prelude::BASE64_STANDARD};
pub use columns::Columns;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Content(String),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Parquet(#[from] parquet::errors::ParquetError),
}

macro_rules! bad {
    ($($format:tt)*) => { $crate::Error::Content(format!($($format)*)) };
}
use bad;

/// A file's items, read as they are asked for.
pub struct Source {
    pub count: u64,
    pub items: Box<dyn Iterator<Item = Result<VectorItem>>>,
}

impl Source {
    /// The kind of file is told by its first bytes. `ids` has one for each row, where the file has none.
    pub fn open(path: &Path, columns: Columns, ids: Option<Vec<String>>) -> Result<Self> {
        if !path.metadata()?.is_file() {
            return Err(bad!("it is read more than once, so it must be a plain file"));
        }
        let mut start = Vec::new();
        File::open(path)?.take(8).read_to_end(&mut start)?;
        let Self { count, items } = match &start[..] {
            [0x93, ..] if columns.names_any() => Err(bad!("an array has no columns to name")),
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => numpy::read(path),
            [b'P', b'A', b'R', b'1', ..] => table::read(path, columns),
            [b'P', b'K', ..] => Err(bad!("it is a zip archive, such as .npz; save the one array with numpy.save")),
            [0x1f, 0x8b, ..] => Err(bad!("it is compressed; unpack it first")),
            _ => lines::read(path, columns),
        }?;
        if let Some(ids) = ids.as_ref().filter(|ids| ids.len() as u64 != count) {
            return Err(bad!("it has {count} rows, but there are {} ids", ids.len()));
        }
        let mut ids = ids.into_iter().flatten();
        let items = items.map(move |item| item.map(|item| VectorItem { id: ids.next().unwrap_or(item.id), ..item }));
        Ok(Self { count, items: Box::new(items) })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Numpy,
    Parquet,
    JsonLines,
}

impl Format {
    pub fn of(path: &Path) -> Result<Self> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("npy") => Ok(Self::Numpy),
            Some("parquet") => Ok(Self::Parquet),
            Some("jsonl" | "ndjson") => Ok(Self::JsonLines),
            _ => Err(bad!("the file's name must end in .parquet, .jsonl or .npy")),
        }
    }

    pub fn sink(self, file: File, dimension: u32) -> Result<Box<dyn Sink>> {
        Ok(match self {
            Self::Numpy => Box::new(numpy::Writer::new(file, dimension)?),
            Self::Parquet => Box::new(table::Writer::new(file)?),
            Self::JsonLines => Box::new(lines::Writer::new(file)),
        })
    }
}

/// A file being written.
pub trait Sink {
    fn write(&mut self, items: Vec<VectorItem>) -> Result<()>;
    fn finish(self: Box<Self>) -> Result<()>;
}

fn encode(values: impl IntoIterator<Item = f32>) -> String {
    BASE64_STANDARD.encode(Vec::from_iter(values.into_iter().flat_map(f32::to_le_bytes)))
}

/// From whichever form the item has.
fn take_values(item: &mut VectorItem) -> Result<Vec<f32>> {
    let Some(text) = item.vector_base64.take() else { return Ok(item.vector.take().unwrap_or_default()) };
    let bytes = BASE64_STANDARD.decode(text).map_err(|error| bad!("a vector is not base64: {error}"))?;
    Ok(bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
}
