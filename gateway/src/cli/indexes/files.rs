//! Filling an index from a file, and saving it to one.

use std::{
    io::{BufWriter, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use anser_client::{
    Client, Error,
    types::{VectorCount, VectorItem, VectorWrite, VectorsQuery},
};
use anser_index_files::{Columns, Format, Source};
use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use crate::cli::{
    output::{self, Output},
    read_text,
};

const MAX_IDS_BYTES: u64 = 1 << 30;
/// A write ends at the first of these. A text takes far longer to embed than a vector to store.
const ITEMS_PER_WRITE: usize = 2000;
const BYTES_PER_WRITE: usize = 4 << 20;
const TEXTS_PER_WRITE: usize = 256;
const RETRIES: u32 = 8;

#[derive(clap::Args)]
pub struct Import {
    name: String,
    /// A .npy array with a row for each vector, or a table or JSON Lines. Their other columns become metadata
    file: PathBuf,
    /// A text file with each row's id on a line [default for .npy: the rows' numbers, from 0]
    #[arg(long, value_name = "FILE", conflicts_with_all = ["id_column", "row_ids"])]
    ids: Option<PathBuf>,
    /// Give a row that has no id its number, from 0
    #[arg(long)]
    row_ids: bool,
    /// [default: id]
    #[arg(long, value_name = "NAME")]
    id_column: Option<String>,
    /// [default: vector, embedding or values]
    #[arg(long, value_name = "NAME")]
    vector_column: Option<String>,
    /// [default: text]
    #[arg(long, value_name = "NAME")]
    text_column: Option<String>,
    /// A column to leave out. It can be given more than once
    #[arg(long, value_name = "NAME")]
    skip_column: Vec<String>,
}

impl Import {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let (name, file, numbers_rows) = (&self.name, &self.file, self.row_ids || self.ids.is_some());
        // A server that refuses a large write hangs up on it, which would hide the cause.
        client.index(name).await?;
        let ids = self.ids.as_deref().map(read_ids).transpose()?;
        let columns = Columns {
            id: self.id_column,
            vector: self.vector_column,
            text: self.text_column,
            skipped: self.skip_column,
            numbers_rows,
        };
        let cannot_read = || format!("cannot read {}", file.display());
        let Source { count, mut items } = Source::open(file, columns, ids).with_context(cannot_read)?;
        ensure!(count > 0, "{} has no rows", file.display());

        let bar = output::counter("Importing", count)?;
        let import = async {
            while let write = next_write(&mut items).with_context(cannot_read)?
                && !write.vectors.is_empty()
            {
                patiently(async || client.write_vectors(name, &write).await).await?;
                bar.inc(write.vectors.len() as u64);
            }
            anyhow::Ok(())
        };
        import.await.with_context(|| format!("the import stopped after {} of {count} rows", bar.position()))?;
        let imported = VectorCount { count: bar.position() };
        drop(bar);
        out.show(&imported, |it| format!("Imported {} rows into {name}.", it.count))
    }
}

fn read_ids(file: &Path) -> Result<Vec<String>> {
    let text = read_text(file, MAX_IDS_BYTES)?;
    Ok(text.split(['\r', '\n']).map(str::trim).filter(|id| !id.is_empty()).map(Into::into).collect())
}

fn next_write(items: &mut dyn Iterator<Item = anser_index_files::Result<VectorItem>>) -> Result<VectorWrite> {
    let (mut vectors, mut bytes, mut texts) = (Vec::new(), 0, 0);
    while vectors.len() < ITEMS_PER_WRITE
        && bytes < BYTES_PER_WRITE
        && texts < TEXTS_PER_WRITE
        && let Some(item) = items.next().transpose()?
    {
        bytes += serde_json::to_vec(&item)?.len();
        texts += usize::from(item.vector_base64.is_none());
        vectors.push(item);
    }
    Ok(VectorWrite { vectors })
}

/// Waits out a rate limit or a change of leader. A write that is repeated stores the same.
async fn patiently<T>(call: impl AsyncFn() -> Result<T, Error>) -> Result<T, Error> {
    for attempt in 0..RETRIES {
        match call().await {
            Err(Error::Refused { status: 429 | 503, .. }) => {
                tokio::time::sleep(Duration::from_millis(250 << attempt)).await
            }
            outcome => return outcome,
        }
    }
    call().await
}

#[derive(clap::Args)]
pub struct Export {
    name: String,
    /// A .parquet or .jsonl file, or a .npy, which has only the vectors and gets a .ids.txt beside it
    file: PathBuf,
}

impl Export {
    /// The file appears only when it is whole.
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let (format, index) = (Format::of(&self.file)?, client.index(&self.name).await?);
        let (file, cannot_write) =
            (std::path::absolute(&self.file)?, || format!("cannot write {}", self.file.display()));
        let draft = || NamedTempFile::new_in(file.parent().unwrap_or(&file)).with_context(cannot_write);
        let (vectors, mut ids) = (draft()?, (format == Format::Numpy).then(draft).transpose()?.map(BufWriter::new));
        let (mut sink, bar) =
            (format.sink(vectors.reopen()?, index.dimension)?, output::counter("Exporting", index.count)?);

        let mut query = VectorsQuery { cursor: None, limit: Some(1000), base64: Some(true) };
        loop {
            let page = patiently(async || client.vectors(&self.name, &query).await).await?;
            bar.inc(page.items.len() as u64);
            if let Some(ids) = &mut ids {
                page.items.iter().try_for_each(|item| writeln!(ids, "{}", item.id)).with_context(cannot_write)?;
            }
            sink.write(page.items).with_context(cannot_write)?;
            query.cursor = page.next;
            if query.cursor.is_none() {
                break;
            }
        }
        sink.finish().with_context(cannot_write)?;
        if let Some(ids) = ids {
            keep(ids.into_inner()?, &file.with_extension("ids.txt")).with_context(cannot_write)?;
        }
        keep(vectors, &file).with_context(cannot_write)?;
        let exported = VectorCount { count: bar.position() };
        drop(bar);
        out.show(&exported, |it| format!("Saved {} vectors in {}.", it.count, self.file.display()))
    }
}

fn keep(draft: NamedTempFile, file: &Path) -> std::io::Result<()> {
    draft.as_file().sync_all()?;
    Ok(draft.persist(file).map(drop)?)
}
