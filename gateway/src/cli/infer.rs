use std::{io::IsTerminal, path::PathBuf};

use anser_client::{Client, types::TensorSpec};
use anser_tensor::oip;
use anyhow::{Result, bail};

use super::{output, read_text};

/// The most that any server can be set to take.
const MAX_REQUEST_BYTES: u64 = 512 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// The endpoint
    name: String,
    /// A file that holds the JSON, or - for standard input [default: -]
    file: Option<PathBuf>,
    /// The JSON: a request of the Open Inference Protocol, {"INPUT": [[1, 2]]}, or for one input [[1, 2]]
    #[arg(long, short, value_name = "JSON", conflicts_with = "file", allow_hyphen_values = true)]
    data: Option<String>,
}

impl Args {
    pub async fn run(self, client: &Client) -> Result<()> {
        let text = match (self.data, self.file) {
            (Some(data), _) => data,
            (None, None) if std::io::stdin().is_terminal() => bail!("give the input as a file, or with --data"),
            (None, file) => read_text(&file.unwrap_or_else(|| "-".into()), MAX_REQUEST_BYTES)?,
        };
        let answer = client.infer(&self.name, request(client, &self.name, &text).await?).await?;
        output::write(&[&answer[..], b"\n"].concat())
    }
}

/// Makes a request of the protocol from what a user has typed.
pub async fn request(client: &Client, endpoint: &str, text: &str) -> Result<Vec<u8>> {
    let signature = client.signature(endpoint).await?;
    Ok(oip::expand(text.as_bytes(), &signature.inputs.iter().map(input).collect::<Vec<_>>())?)
}

fn input(TensorSpec { name, datatype, shape }: &TensorSpec) -> oip::Input<'_> {
    oip::Input { name, datatype, rank: shape.len() }
}
