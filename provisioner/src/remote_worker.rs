//! Starting a model worker that cannot see this machine's files, through a keeper.

use std::{io, path::PathBuf};

use anser_base::{Result, VersionId};
use anser_keeper::{Request, files};
use tokio_util::{
    io::{ReaderStream, SyncIoBridge},
    task::AbortOnDropHandle,
};

use crate::{Channel, Worker, keeper_error};

const BUFFER_BYTES: usize = 256 << 10;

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
        let (reader, writer) = tokio::io::duplex(BUFFER_BYTES);
        let writer = SyncIoBridge::new(writer);
        tokio::task::spawn_blocking(move || files::pack(&folder, writer));
        if let Err(error) = keeper.send_stream(ReaderStream::with_capacity(reader, BUFFER_BYTES)).await {
            tracing::warn!("a model did not reach its worker: {error}");
        }
    }
}
