//! Saving all that a tenant has.

use std::{io::Write, path::PathBuf};

use anser_client::{Client, types::ExportQuery};
use anyhow::{Context, Result};
use futures_util::TryStreamExt;
use tempfile::NamedTempFile;

use super::output::{self, Output};

#[derive(clap::Args)]
pub struct Args {
    /// The zip archive to write
    file: PathBuf,
    /// Leave out the files in volumes
    #[arg(long)]
    no_volumes: bool,
}

impl Args {
    /// The operator names a `tenant`. The file appears only when it is whole.
    pub async fn run(self, client: &Client, tenant: Option<&str>, out: Output) -> Result<()> {
        let (file, cannot_write) =
            (std::path::absolute(&self.file)?, || format!("cannot write {}", self.file.display()));
        let mut draft = NamedTempFile::new_in(file.parent().unwrap_or(&file)).with_context(cannot_write)?;
        let (query, spinner) = (ExportQuery { volumes: Some(!self.no_volumes) }, output::spinner("Exporting")?);
        let mut chunks = match tenant {
            Some(tenant) => client.export_tenant(tenant, &query).await,
            None => client.export(&query).await,
        }?;
        while let Some(chunk) =
            chunks.try_next().await.context("the export broke off; the server's log has the cause")?
        {
            draft.write_all(&chunk).with_context(cannot_write)?;
        }
        draft.as_file().sync_all()?;
        let size = draft.persist(&file).map_err(std::io::Error::from).with_context(cannot_write)?.metadata()?.len();
        drop(spinner);
        out.done(format!("Saved {} ({}).", self.file.display(), output::size(size)))
    }
}
