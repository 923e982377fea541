//! Volumes and secrets.

use std::{io::IsTerminal, path::PathBuf};

use anser_client::{
    Client,
    types::{FilesQuery, Isolation, NewSecret, NewVolume, Volume},
};
use anyhow::Result;
use bytesize::ByteSize;

use super::files::{self, Packed};
use crate::cli::{
    output::{self, Output},
    read_text, word,
};

const MAX_SECRET_BYTES: u64 = 64 << 10;

#[derive(clap::Subcommand)]
pub enum Volumes {
    /// List the volumes
    List,
    /// Create a volume
    Create {
        name: String,
        /// [default: 10Gi]
        #[arg(long)]
        size: Option<ByteSize>,
        /// Of the workloads that can use it: container or vm [default: the server's]
        #[arg(long, value_name = "KIND", value_parser = word::<Isolation>)]
        isolation: Option<Isolation>,
    },
    /// Copy a file, or what is in a folder, into a volume
    Upload {
        name: String,
        path: PathBuf,
        /// The folder in the volume [default: its top]
        #[arg(long, value_name = "PATH")]
        to: Option<String>,
    },
    /// Copy a volume, or a file or folder in it, to this machine
    Download {
        name: String,
        path: Option<String>,
        /// [default: the volume's name]
        #[arg(long, short, value_name = "DIR")]
        output: Option<PathBuf>,
    },
    /// Delete a volume and its files
    Delete { name: String },
}

impl Volumes {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let row = |it: &Volume| {
            [it.name.clone(), output::size(it.size_bytes), output::word(it.isolation), output::time(&it.created_at)]
        };
        match self {
            Self::List => out.list(client.volumes().await?, ["NAME", "SIZE", "ISOLATION", "CREATED"], row),
            Self::Create { name, size, isolation } => {
                let volume = client
                    .create_volume(&NewVolume { name, size_bytes: size.map(|size| size.as_u64()), isolation })
                    .await?;
                out.show(&volume, |it| format!("Created {}, of {}.", it.name, output::size(it.size_bytes)))
            }
            Self::Upload { name, path, to } => {
                let (volume, packed) = (client.volume(&name).await?, Packed::whole(&path)?);
                anyhow::ensure!(
                    packed.size()? <= volume.size_bytes,
                    "{} is larger than the volume {name}",
                    path.display()
                );
                client.put_files(&name, &FilesQuery { path: to }, packed.upload()?.1).await?;
                out.done(format!("Copied {} into {name}.", path.display()))
            }
            Self::Download { name, path, output } => {
                let (archive, folder) =
                    (client.files(&name, &FilesQuery { path }).await?, output.unwrap_or_else(|| name.into()));
                files::unpack(archive, &folder).await?;
                out.done(format!("Saved in {}.", folder.display()))
            }
            Self::Delete { name } => {
                client.delete_volume(&name).await?;
                out.done(format!("Deleted {name}."))
            }
        }
    }
}

#[derive(clap::Subcommand)]
pub enum Secrets {
    /// List the secrets' names
    List,
    /// Create or replace a secret. Its value is asked for, or read from standard input
    Set { name: String },
    /// Delete a secret
    Delete { name: String },
}

impl Secrets {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        match self {
            Self::List => out.list(client.secrets().await?, ["NAME", "UPDATED"], |it| {
                [it.name.clone(), output::time(&it.updated_at)]
            }),
            Self::Set { name } => {
                let value = match std::io::stdin().is_terminal() {
                    true => rpassword::prompt_password(format!("The value of {name}: "))?,
                    false => read_text("-".as_ref(), MAX_SECRET_BYTES)?,
                };
                // The end of a lone line is `echo`'s. That of a key file is the file's own.
                let line = value.trim_end_matches(['\r', '\n']);
                let value = if line.contains('\n') { value } else { line.into() };
                out.show(&client.set_secret(&name, &NewSecret { value }).await?, |_| format!("Set {name}."))
            }
            Self::Delete { name } => {
                client.delete_secret(&name).await?;
                out.done(format!("Deleted {name}."))
            }
        }
    }
}
