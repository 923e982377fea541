//! Ways into a guest: its ports, its console, its screen and its console's log.

use std::{
    collections::HashMap,
    io::{self, SeekFrom},
    os::fd::{FromRawFd, OwnedFd},
    sync::Arc,
    time::Duration,
};

use anser_host_protocol::{Bytes, Door, Opening, State};
use futures_util::{Stream, StreamExt, stream, stream::BoxStream};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncSeekExt, AsyncWrite, AsyncWriteExt},
    net::{TcpStream, UnixStream},
};
use tokio_util::{
    io::ReaderStream,
    sync::{CancellationToken, DropGuard},
};
use uuid::Uuid;

use crate::{
    agent::Agent,
    error::{Error, Result},
    service::blocking,
};

const CHUNK_BYTES: usize = 32 << 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const LOG_INTERVAL: Duration = Duration::from_millis(250);

type Output = BoxStream<'static, io::Result<Bytes>>;

#[derive(Default)]
pub struct Doors(Mutex<HashMap<Uuid, Open>>);

#[derive(Default)]
struct Open {
    closed: CancellationToken,
    /// QEMU serves one console at a time, so dropping the last makes way.
    console: Option<DropGuard>,
}

impl Doors {
    /// A guest that has gone closes no connection of its own.
    pub fn close(&self, guest: Uuid) {
        self.0.lock().remove(&guest).inspect(|open| open.closed.cancel());
    }

    pub async fn open(
        &self,
        agent: &Arc<Agent>,
        Opening { guest, door }: Opening,
        input: impl Stream<Item = Bytes> + Send + Unpin + 'static,
    ) -> Result<Output> {
        let address = agent.sighting(&agent.record(guest)?).address;
        let closed = self.0.lock().entry(guest).or_default().closed.child_token();
        match door {
            Door::Port(port) => {
                let connected = tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect((address, port))).await;
                let Ok(Ok(socket)) = connected else {
                    return Err(Error::Refused(format!("nothing listens on port {port}")));
                };
                socket.set_nodelay(true)?;
                Ok(join(socket, input, closed))
            }
            Door::Console => {
                self.0.lock().entry(guest).or_default().console = Some(closed.clone().drop_guard());
                Ok(join(UnixStream::connect(agent.storage.console(guest)).await?, input, closed))
            }
            Door::Screen => Ok(join(screen(agent, guest).await?, input, closed)),
            Door::Log(skip) => Ok(log(Arc::clone(agent), guest, skip)),
        }
    }
}

#[expect(unsafe_code)]
async fn screen(agent: &Arc<Agent>, guest: Uuid) -> Result<UnixStream> {
    let open = move |agent: &Agent| {
        let descriptor = agent.domain(guest)?.open_graphics_fd(0, virt::sys::VIR_DOMAIN_OPEN_GRAPHICS_SKIPAUTH)?;
        // SAFETY: libvirt has just made this descriptor, and leaves it to the caller.
        Ok(unsafe { OwnedFd::from_raw_fd(descriptor.cast_signed()) })
    };
    let socket = std::os::unix::net::UnixStream::from(blocking(agent, open).await?);
    socket.set_nonblocking(true)?;
    Ok(UnixStream::from_std(socket)?)
}

/// The socket closes when its output is dropped, or `closed` is cancelled.
fn join(
    socket: impl AsyncRead + AsyncWrite + Send + 'static,
    mut input: impl Stream<Item = Bytes> + Send + Unpin + 'static,
    closed: CancellationToken,
) -> Output {
    let (reader, mut writer) = tokio::io::split(socket);
    tokio::spawn(closed.clone().run_until_cancelled_owned(async move {
        while let Some(bytes) = input.next().await {
            writer.write_all(&bytes).await?;
        }
        writer.shutdown().await
    }));
    let until_dropped = closed.clone().drop_guard();
    let output = ReaderStream::with_capacity(reader, CHUNK_BYTES).inspect(move |_| _ = &until_dropped);
    output.take_until(closed.cancelled_owned()).boxed()
}

fn log(agent: Arc<Agent>, guest: Uuid, skip: u64) -> Output {
    let length = agent.storage.console_log(guest).metadata().map_or(0, |file| file.len());
    let next = move |(agent, mut position): (Arc<Agent>, u64)| async move {
        loop {
            let state = agent.record(guest).map_or(State::Lost, |record| agent.sighting(&record).state);
            if let Ok(mut file) = tokio::fs::File::open(agent.storage.console_log(guest)).await {
                // libvirt starts a new file every 2 MiB.
                if file.metadata().await?.len() < position {
                    position = 0;
                }
                let mut chunk = Vec::with_capacity(CHUNK_BYTES);
                file.seek(SeekFrom::Start(position)).await?;
                if let length @ 1.. = file.read_buf(&mut chunk).await? {
                    return Ok(Some((chunk.into(), (agent, position + length as u64))));
                }
            }
            if matches!(state, State::PoweredOff | State::Lost) {
                return Ok(None);
            }
            tokio::time::sleep(LOG_INTERVAL).await;
        }
    };
    stream::try_unfold((agent, skip.min(length)), next).boxed()
}
