//! One running worker, and the frames to and from it.

use std::{future::poll_fn, io, pin::Pin, sync::Arc, task::Poll, time::Duration};

use anser_base::{ClaimId, Code, Error, Result, RunId, SourceId, TenantId};
use anser_provisioner::{Channel, Exit, Resources, Worker, Workers};
use anser_tensor::frame::{self, FrameId, GREETING, HEADER_BYTES, Header, Reply, Report, WorkerConfig};
use bytes::{Buf, BytesMut};
use tokio::{io::AsyncWrite, runtime::Handle, task::JoinHandle};

use crate::{
    programs::{Launch, Running},
    scratch::reason_in,
    timesheet::{OnDuty, Timesheet},
};

const START_TIMEOUT: Duration = Duration::from_secs(30);
const READ_BYTES: usize = 16 << 10;
/// Buffers that a large frame has grown past this are given back.
const KEPT_BUFFER_BYTES: usize = 1 << 20;

/// What it takes to start a worker for one tenant.
#[derive(Clone)]
pub(crate) struct Launcher {
    pub driver: Arc<dyn Workers>,
    pub tenant: TenantId,
    pub config: WorkerConfig,
    /// The tenant's folder on this machine.
    pub models: std::path::PathBuf,
    /// Empty for the workers that the tenant's endpoints share.
    pub resources: Resources,
    pub claim: ClaimId,
    /// For a worker that is paid for by time: where it is billed, and as what.
    pub payer: Option<(Arc<Timesheet>, SourceId)>,
    /// Set for a version that runs code, which is started in a worker's place.
    pub program: Option<Arc<Launch>>,
}

pub(crate) struct Link {
    peer: Peer,
    channel: Channel,
    /// Frames to send. [`Self::receive`] sends them while it waits.
    pub outbox: Vec<u8>,
    sent: usize,
    inbox: BytesMut,
    max_payload: usize,
}

enum Peer {
    Worker(Child),
    Handler(Running),
}

/// Dropping it stops the worker.
struct Child {
    id: RunId,
    driver: Arc<dyn Workers>,
    is_stopped: bool,
    on_duty: Option<OnDuty>,
}

impl Launcher {
    /// Code can work between calls, so even where only those are paid for, it runs only while a job could.
    pub fn check_funds(&self) -> Result<()> {
        let timesheet = self.payer.as_ref().map(|(it, _)| it).or(self.program.as_ref().map(|launch| &launch.timesheet));
        timesheet.map_or(Ok(()), |timesheet| timesheet.check_funds(self.tenant))
    }

    pub fn clock_in(&self, id: RunId) -> Option<OnDuty> {
        self.payer.as_ref().map(|(timesheet, source)| timesheet.clock_in(id, self, *source))
    }

    /// Returns once the worker has confined itself and started its engine.
    pub async fn start(&self) -> Result<Link> {
        self.check_funds()?;
        if let Some(launch) = &self.program {
            return Box::pin(self.start_handler(launch)).await;
        }
        let (id, config) = (RunId::generate(), serde_json::to_string(&self.config).map_err(Error::internal)?);
        let (&Self { tenant, claim, .. }, resources, models) = (self, self.resources.clone(), self.models.clone());
        let channel = self.driver.start(Worker { id, tenant, config, models, resources, claim }).await?;
        let child = Child { id, driver: Arc::clone(&self.driver), is_stopped: false, on_duty: None };
        let mut link = self.greet(Peer::Worker(child), channel).await.map_err(|reason| {
            tracing::error!("a worker cannot start: {reason}");
            Code::Unavailable.because("the server cannot start a worker; its log has the cause")
        })?;
        if let Peer::Worker(child) = &mut link.peer {
            child.on_duty = self.clock_in(id);
        }
        Ok(link)
    }

    async fn start_handler(&self, launch: &Launch) -> Result<Link> {
        let tried = launch.tried.lock().take();
        if let Some(link) = tried {
            return Ok(link);
        }
        let (running, channel) = launch.start_handler(self).await?;
        let greeted = self.greet(Peer::Handler(running), channel).await;
        greeted.map_err(|reason| Code::DeployFailed.because(format!("Python cannot start: {reason}")))
    }

    async fn greet(&self, peer: Peer, channel: Channel) -> Result<Link, String> {
        let max_payload = frame::max_reply_payload(self.config.reply_bytes);
        let mut link = Link { peer, channel, outbox: Vec::new(), sent: 0, inbox: BytesMut::new(), max_payload };
        let reason = match tokio::time::timeout(START_TIMEOUT, link.receive()).await {
            Ok(Ok((GREETING, Reply::Control(Report::Done)))) => return Ok(link),
            Ok(Ok((_, Reply::Control(report @ Report::Failed(_))))) => Some(reason_in(report)),
            _ => None,
        };
        let exit = link.stop().await;
        Err(reason.unwrap_or(exit))
    }
}

impl Link {
    /// The next reply. It is safe to drop this future and call again.
    pub async fn receive(&mut self) -> io::Result<(FrameId, Reply)> {
        poll_fn(|context| {
            // Reading goes on while the worker takes no more, or two large frames would block each other.
            while self.sent < self.outbox.len() {
                match Pin::new(&mut self.channel.writer).poll_write(context, &self.outbox[self.sent..])? {
                    Poll::Ready(0) => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                    Poll::Ready(length) => self.mark_sent(length),
                    Poll::Pending => break,
                }
            }
            loop {
                if let Some(reply) = self.take_frame()? {
                    return Poll::Ready(Ok(reply));
                }
                let read = tokio_util::io::poll_read_buf(Pin::new(&mut self.channel.reader), context, &mut self.inbox);
                if std::task::ready!(read)? == 0 {
                    return Poll::Ready(Err(io::ErrorKind::UnexpectedEof.into()));
                }
            }
        })
        .await
    }

    fn mark_sent(&mut self, length: usize) {
        self.sent += length;
        if self.sent == self.outbox.len() {
            self.sent = 0;
            self.outbox.clear();
            self.outbox.shrink_to(KEPT_BUFFER_BYTES);
        } else if self.sent > KEPT_BUFFER_BYTES.max(self.outbox.len() / 2) {
            // Under steady load it may never run empty.
            self.outbox.drain(..std::mem::take(&mut self.sent));
        }
    }

    /// Whether so much waits to be sent that more would only be a copy.
    pub fn is_backed_up(&self) -> bool {
        self.outbox.len() - self.sent > KEPT_BUFFER_BYTES
    }

    /// Takes a whole frame from the inbox, or makes room for the rest of one.
    fn take_frame(&mut self) -> io::Result<Option<(FrameId, Reply)>> {
        let Some(header) = self.inbox.first_chunk() else {
            if self.inbox.capacity() < READ_BYTES / 4 {
                self.inbox.reserve(READ_BYTES);
            }
            return Ok(None);
        };
        let header = Header::decode(header).map_err(io::Error::other)?;
        if header.length > self.max_payload {
            return Err(io::Error::other(format!("a reply of {} bytes is over the limit", header.length)));
        }
        if let missing @ 1.. = (HEADER_BYTES + header.length).saturating_sub(self.inbox.len()) {
            self.inbox.reserve(missing);
            return Ok(None);
        }
        self.inbox.advance(HEADER_BYTES);
        let payload = self.inbox.split_to(header.length).freeze();
        if header.length > KEPT_BUFFER_BYTES {
            self.inbox = BytesMut::from(&self.inbox[..]);
        }
        Ok(Some((header.id, Reply::decode(header, payload).map_err(io::Error::other)?)))
    }

    /// Ends the worker, and says how it ended.
    pub async fn stop(self) -> String {
        match self.peer {
            Peer::Worker(child) => child.stop().await,
            Peer::Handler(running) => {
                drop(self.channel);
                running.let_end().await
            }
        }
    }
}

impl Child {
    /// In a task of its own, so that the worker's GPU is freed even if nobody waits for that.
    fn begin_stop(&mut self) -> JoinHandle<Option<Exit>> {
        (self.is_stopped, self.on_duty) = (true, None);
        let (driver, id) = (Arc::clone(&self.driver), self.id);
        tokio::spawn(async move { driver.stop(id).await })
    }

    async fn stop(mut self) -> String {
        let Some(exit) = self.begin_stop().await.ok().flatten() else { return "it is gone".into() };
        match exit.last_output.is_empty() {
            true => exit.status,
            false => format!("{}, after writing {:?}", exit.status, exit.last_output),
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if !self.is_stopped && Handle::try_current().is_ok() {
            self.begin_stop();
        }
    }
}
