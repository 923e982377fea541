//! One running server: its connections, and how busy it is.

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::{Duration, Instant},
};

use anser_base::{Error, Result};
use anser_provisioner::{Channel, Keeper};
use bytes::Bytes;
use http_body_util::Full;
use hyper::{
    Request, Response,
    body::Incoming,
    client::conn::http1::{self, SendRequest},
    header::{HOST, HeaderValue},
};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::task::AbortOnDropHandle;

use crate::Server;

/// Below the 5 s after which llama.cpp and uvicorn close a connection, so that none is closed as it is used.
const IDLE_TIME: Duration = Duration::from_secs(3);

pub(crate) struct Upstream {
    keeper: Keeper,
    port: u16,
    idle: Mutex<Vec<(Instant, Connection)>>,
    seats: Arc<Semaphore>,
    concurrency: u32,
    load: Mutex<Load>,
    /// Whether any reply has made progress since this was last cleared.
    pub(super) has_spoken: AtomicBool,
}

/// Dropping it closes it, by which a server knows to stop working on its request.
pub(super) struct Connection {
    sender: SendRequest<Full<Bytes>>,
    _task: AbortOnDropHandle<hyper::Result<()>>,
}

/// The place of one of the requests that the server has at once.
pub(super) struct Seat {
    pub upstream: Arc<Upstream>,
    shared_at_start: Duration,
    _place: OwnedSemaphorePermit,
}

struct Load {
    as_of: Instant,
    seated: u32,
    /// The time so far, each moment of it divided among those then seated.
    shared: Duration,
    /// The sum of the times that they have sat.
    occupied: Duration,
}

impl Load {
    fn now(&mut self) -> &mut Self {
        let before = std::mem::replace(&mut self.as_of, Instant::now());
        self.shared += (self.as_of - before).checked_div(self.seated).unwrap_or_default();
        self.occupied += (self.as_of - before) * self.seated;
        self
    }
}

impl Upstream {
    pub(super) fn new(keeper: Keeper, &Server { port, concurrency, .. }: &Server) -> Arc<Self> {
        let load = Load { as_of: Instant::now(), seated: 0, shared: Duration::ZERO, occupied: Duration::ZERO }.into();
        let (seats, (idle, has_spoken)) = (Semaphore::new(concurrency as usize).into(), Default::default());
        Arc::new(Self { keeper, port, idle, seats, concurrency, load, has_spoken })
    }

    /// `None` if the server has gone meanwhile.
    pub(super) async fn seat(self: Arc<Self>) -> Option<Seat> {
        let place = Arc::clone(&self.seats).acquire_owned().await.ok()?;
        let mut load = self.load.lock();
        load.now().seated += 1;
        let shared_at_start = load.shared;
        drop(load);
        Some(Seat { upstream: self, shared_at_start, _place: place })
    }

    pub(super) fn close(&self) {
        self.seats.close();
    }

    /// For how long it has been full since the last call, with half the seats for a second counting as half a second.
    pub(super) fn take_busy_time(&self) -> Duration {
        self.idle.lock().retain(|(since, _)| since.elapsed() < IDLE_TIME);
        std::mem::take(&mut self.load.lock().now().occupied) / self.concurrency
    }

    pub(super) async fn connect(&self) -> Result<Connection> {
        let take_idle = || self.idle.lock().pop();
        while let Some((since, mut connection)) = take_idle() {
            if since.elapsed() < IDLE_TIME && connection.sender.ready().await.is_ok() {
                return Ok(connection);
            }
        }
        let Channel { reader, writer } = self.keeper.connect(self.port).await?;
        let (sender, task) =
            http1::handshake(TokioIo::new(tokio::io::join(reader, writer))).await.map_err(Error::internal)?;
        Ok(Connection { sender, _task: AbortOnDropHandle::new(tokio::spawn(task)) })
    }

    /// For one whose last reply has been read to its end.
    pub(super) fn keep(&self, connection: Connection) {
        self.idle.lock().push((Instant::now(), connection));
    }

    pub(super) async fn send(
        &self,
        on: &mut Connection,
        mut request: Request<Bytes>,
    ) -> hyper::Result<Response<Incoming>> {
        let host = HeaderValue::try_from(format!("127.0.0.1:{}", self.port));
        request.headers_mut().extend(host.map(|host| (HOST, host)));
        on.sender.send_request(request.map(Full::new)).await
    }

    /// Says what is wrong, unless it is healthy.
    pub(super) async fn check_health(&self, path: &str) -> Result<(), String> {
        let mut connection = self.connect().await.map_err(|_| format!("nothing listens on port {}", self.port))?;
        let request = Request::get(path).body(Bytes::new()).map_err(|error| error.to_string())?;
        match self.send(&mut connection, request).await.map(|reply| reply.status()) {
            Ok(status) if status.is_success() => Ok(()),
            Ok(status) => Err(format!("{path} gives the status {}", status.as_u16())),
            Err(error) => Err(format!("{path} gives no valid answer ({error})")),
        }
    }
}

impl Seat {
    /// Its part of the time since it was taken. Requests that run together share the server's cores.
    pub fn share_of_time(&self) -> Duration {
        self.upstream.load.lock().now().shared - self.shared_at_start
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.upstream.load.lock().now().seated -= 1;
    }
}
