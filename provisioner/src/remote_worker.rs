//! Starting a model worker that cannot see this machine's files, through a keeper.

use std::{io, path::PathBuf};

use anser_base::{Result, VersionId};
use anser_keeper::Request;
use futures_util::StreamExt;
use tokio_util::task::AbortOnDropHandle;

use crate::{Channel, Worker, archives, keeper_error};

/// Sends a worker the models that it asks for, until it is dropped.
pub type Supplier = AbortOnDropHandle<io::Result<()>>;

pub async fn start<F>(worker: &Worker, ask: impl Fn(Request) -> F) -> Result<(Channel, Supplier)>
where
    F: Future<Output = Result<Channel>>,
{
    let mut channel = ask(Request::WorkerChannel(worker.id.to_string())).await?;
    channel.answer::<()>().await.map_err(keeper_error)?;
    let mut keeper = ask(Request::StartWorker { name: worker.id.to_string(), config: worker.config.clone() }).await?;
    keeper.answer::<()>().await.map_err(keeper_error)?;
    Ok((channel, AbortOnDropHandle::new(tokio::spawn(supply(keeper, worker.models.clone())))))
}

/// A worker can name only a folder of its own tenant's.
async fn supply(mut keeper: Channel, models: PathBuf) -> io::Result<()> {
    loop {
        let folder = models.join(keeper.answer::<VersionId>().await?.to_string());
        // A worker that gets too little finds a file missing, and says so.
        let chunks = archives::pack(folder).take_while(|chunk| std::future::ready(chunk.is_ok()));
        if let Err(error) = keeper.send_stream(chunks).await {
            tracing::warn!("a model did not reach its worker: {error}");
        }
    }
}
