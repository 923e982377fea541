//! The gRPC server. A call's work is on a thread of its own, and is finished even if its caller goes.

use std::{fs::File, sync::Arc, thread, time::Duration};

use anser_host_protocol::{
    ARGUMENT, Bytes, CONNECTION_WINDOW_BYTES, Digest, DiskCopy, Done, Id, Outbound, Press, Release, Report,
    STREAM_WINDOW_BYTES, Start,
    host_server::{Host, HostServer},
};
use anyhow::Context;
use futures_util::{StreamExt, TryStreamExt, stream, stream::BoxStream};
use tokio::io::AsyncWriteExt;
use tonic::{
    Request, Response, Status, Streaming,
    transport::{Server, server::TcpIncoming},
};

use crate::{
    agent::Agent,
    doors::Doors,
    error::{Error, Result},
    identity,
    settings::Settings,
};

const HEARTBEAT: Duration = Duration::from_secs(1);
const LOOK_INTERVAL: Duration = Duration::from_millis(300);
/// Reloading the host's own firewall can flush ours.
const REWIRE_INTERVAL: Duration = Duration::from_secs(10);
const PING_INTERVAL: Duration = Duration::from_secs(20);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

type Reply<T> = Result<Response<T>, Status>;
type Replies<T> = BoxStream<'static, Result<T, Status>>;

pub fn run(settings: Settings) -> anyhow::Result<()> {
    let (tls, listen) = (identity::tls(&settings)?.timeout(HANDSHAKE_TIMEOUT), settings.listen);
    let lock = File::open(&settings.data_dir)?;
    lock.try_lock().with_context(|| format!("another anser-host is using {}", settings.data_dir.display()))?;
    let agent = Arc::new(Agent::open(settings)?);
    for gpu in agent.report().inventory.gpus.iter().filter(|gpu| gpu.kind.is_some()) {
        gpu.obstacle.iter().for_each(|why| tracing::warn!("the GPU {} is not offered, as {why}", gpu.address));
    }
    every(LOOK_INTERVAL, &agent, Agent::look);
    every(REWIRE_INTERVAL, &agent, |agent| agent.raise_firewall());
    every(Duration::from_mins(1), &agent, |agent| agent.wire());
    every(Duration::from_hours(1), &agent, |agent| Ok(agent.storage.forget_unused_images()?));

    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let incoming = TcpIncoming::bind(listen).with_context(|| format!("cannot listen on {listen}"))?;
        println!("Listening on {}", incoming.local_addr()?);
        let server = Server::builder().tls_config(tls)?.http2_keepalive_interval(Some(PING_INTERVAL));
        let server = server.initial_stream_window_size(STREAM_WINDOW_BYTES);
        let server = server.initial_connection_window_size(CONNECTION_WINDOW_BYTES).max_concurrent_streams(u32::MAX);
        let service = HostServer::new(Service { agent, doors: Doors::default() });
        Ok(server.serve_with_incoming(service, incoming.with_nodelay(Some(true))).await?)
    })
}

/// A failure is logged when it is new.
fn every(period: Duration, agent: &Arc<Agent>, chore: fn(&Arc<Agent>) -> Result<()>) {
    let (agent, mut last) = (Arc::clone(agent), None);
    thread::spawn(move || {
        loop {
            let failure = chore(&agent).err().map(|error| error.to_string());
            failure.iter().filter(|_| failure != last).for_each(|failure| tracing::warn!("{failure}"));
            last = failure;
            thread::sleep(period);
        }
    });
}

pub async fn blocking<T: Send + 'static>(
    agent: &Arc<Agent>,
    work: impl FnOnce(&Agent) -> Result<T> + Send + 'static,
) -> Result<T> {
    let agent = Arc::clone(agent);
    tokio::task::spawn_blocking(move || work(&agent)).await.map_err(std::io::Error::other)?
}

fn argument<T: serde::de::DeserializeOwned>(request: &Request<Streaming<Bytes>>) -> Result<T> {
    let json = request.metadata().get(ARGUMENT).map_or(&[][..], |value| value.as_bytes());
    serde_json::from_slice(json).map_err(|error| Error::Refused(format!("{ARGUMENT}: {error}")))
}

struct Service {
    agent: Arc<Agent>,
    doors: Doors,
}

impl Service {
    async fn call<T: Send + 'static>(&self, request: Request<T>, work: fn(&Agent, T) -> Result<()>) -> Reply<Done> {
        blocking(&self.agent, move |agent| work(agent, request.into_inner())).await?;
        Ok(Done {}.into())
    }
}

#[tonic::async_trait]
impl Host for Service {
    type WatchStream = Replies<Report>;
    type OpenStream = Replies<Bytes>;

    async fn watch(&self, request: Request<Outbound>) -> Reply<Replies<Report>> {
        self.call(request, Agent::set_outbound).await?;
        let mut changes = self.agent.changed.subscribe();
        changes.mark_changed();
        let reports = stream::unfold((Arc::clone(&self.agent), changes), async |(agent, mut changes)| {
            let _ = tokio::time::timeout(HEARTBEAT, changes.changed()).await;
            Some((blocking(&agent, |agent| Ok(agent.report())).await.map_err(Status::from), (agent, changes)))
        });
        Ok(reports.boxed().into())
    }

    async fn start(&self, request: Request<Start>) -> Reply<Done> {
        self.call(request, Agent::start).await
    }

    async fn press(&self, request: Request<Press>) -> Reply<Done> {
        self.call(request, |agent, Press { guest, button }| agent.press(guest, button)).await
    }

    async fn remove(&self, request: Request<Id>) -> Reply<Done> {
        let guest = request.get_ref().id;
        self.call(request, |agent, Id { id }| agent.remove(id)).await.inspect(|_| self.doors.close(guest))
    }

    async fn open(&self, request: Request<Streaming<Bytes>>) -> Reply<Replies<Bytes>> {
        let opening = argument(&request)?;
        let input = request.into_inner().scan((), |(), bytes| std::future::ready(bytes.ok()));
        let output = self.doors.open(&self.agent, opening, input).await?;
        Ok(output.map_err(|error| Status::unavailable(error.to_string())).boxed().into())
    }

    async fn put_image(&self, request: Request<Streaming<Bytes>>) -> Reply<Done> {
        let (digest, draft): (Digest, _) = (argument(&request)?, self.agent.storage.draft_file().map_err(Error::Io)?);
        let (mut chunks, mut file) = (request.into_inner(), tokio::fs::File::from(draft.reopen().map_err(Error::Io)?));
        let mut hash = aws_lc_rs::digest::Context::new(&aws_lc_rs::digest::SHA256);
        while let Some(chunk) = chunks.message().await? {
            hash.update(&chunk);
            file.write_all(&chunk).await.map_err(Error::Io)?;
        }
        file.flush().await.map_err(Error::Io)?;
        if identity::finished(hash) != digest {
            return Err(Error::Refused("the image is refused, as it does not have its SHA-256".into()).into());
        }
        blocking(&self.agent, move |agent| agent.storage.keep_image(draft, &digest)).await?;
        Ok(Done {}.into())
    }

    async fn copy_disk(&self, request: Request<DiskCopy>) -> Reply<Done> {
        self.call(request, Agent::copy_disk).await
    }

    async fn remove_disk(&self, request: Request<Id>) -> Reply<Done> {
        self.call(request, |agent, Id { id }| agent.remove_disk(id)).await
    }

    async fn release(&self, request: Request<Release>) -> Reply<Done> {
        self.call(request, |agent, Release { gpu }| agent.release(&gpu)).await
    }
}
