use std::path::{Path, PathBuf};

use anser_base::Sha256;
use anser_client::{
    Client, Error,
    types::{Firmware, NewImage},
};
use anyhow::{Context, Result};
use futures_util::TryStreamExt;
use tokio_util::io::ReaderStream;

use crate::cli::{
    output::{self, Output},
    word,
};

const CHUNK_BYTES: usize = 1 << 20;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the images
    List,
    /// Add or replace one. Under the name anser-runner, it is what jobs and endpoints in VMs run on
    Add {
        name: String,
        /// A qcow2 image with cloud-init
        file: PathBuf,
        /// As its publisher states it [default: that of the file]
        #[arg(long, value_name = "DIGEST")]
        sha256: Option<String>,
        /// uefi, which large GPUs need, or bios [default: uefi]
        #[arg(long, value_name = "KIND", value_parser = word::<Firmware>)]
        firmware: Option<Firmware>,
        /// Who gets a VM's SSH keys [default: anser]
        #[arg(long)]
        user: Option<String>,
    },
    /// Delete one. VMs that were made from it are not changed
    Delete { name: String },
}

impl Command {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        match self {
            Self::List => {
                let images = match client.images().await {
                    Err(Error::Refused { status: 403, .. }) if let Ok(all) = client.all_images().await => all,
                    images => images?,
                };
                out.list(images, ["NAME", "DISK", "FIRMWARE", "USER", "ADDED"], |it| {
                    [
                        it.name.clone(),
                        output::size(it.disk_bytes),
                        output::word(it.firmware),
                        it.user.clone(),
                        output::time(&it.created_at),
                    ]
                })
            }
            Self::Add { name, file, sha256, firmware, user } => {
                // A refusal that comes in the middle of an upload may be lost with the connection.
                client.all_images().await?;
                let sha256 = if let Some(given) = sha256 { given } else { digest(&file).await? };
                let (chunks, bar) =
                    (read(&file).await?, output::progress(format!("Uploading {name}"), file.metadata()?.len())?);
                let chunks = chunks.inspect_ok(move |chunk| bar.inc(chunk.len() as u64));
                let image = client.put_image(&name, &NewImage { sha256, firmware, user }, chunks).await?;
                out.show(&image, |it| format!("Added {name}, whose SHA-256 is {}.", it.sha256))
            }
            Self::Delete { name } => {
                client.delete_image(&name).await?;
                out.done(format!("Deleted {name}."))
            }
        }
    }
}

async fn read(file: &Path) -> Result<ReaderStream<tokio::fs::File>> {
    let opened = tokio::fs::File::open(file).await.with_context(|| format!("cannot read {}", file.display()))?;
    Ok(ReaderStream::with_capacity(opened, CHUNK_BYTES))
}

async fn digest(file: &Path) -> Result<String> {
    let (mut chunks, mut hash) = (read(file).await?, Sha256::default());
    while let Some(chunk) = chunks.try_next().await.with_context(|| format!("cannot read {}", file.display()))? {
        hash.update(&chunk);
    }
    Ok(hex::encode(hash.finish()))
}
