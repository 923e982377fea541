//! Reads commands from the gateway and answers them, several at a time.
//!
//! Every lane waits on one `epoll` with the socket armed for a single event. The lane that wakes
//! reads a frame, arms the socket again and does the work itself. A batch thus never passes between
//! threads, and yet a slow model or a long load leaves the other lanes free.

use std::{
    collections::HashMap,
    io::{self, Read, Write},
    mem::MaybeUninit,
    os::{fd::OwnedFd, unix::net::UnixStream},
    sync::Arc,
    thread,
};

use anser_tensor::{
    Tensor,
    frame::{Command, Control, FrameId, HEADER_BYTES, Header, Reply, Report, Slot, WorkerConfig},
    probe,
};
use bytes::BytesMut;
use futures_util::FutureExt;
use parking_lot::{Mutex, RwLock};
use rustix::{
    event::{PollFd, PollFlags, epoll, poll},
    io::retry_on_intr,
};

use crate::{
    model::{Engines, Model},
    run,
    supplier::Supplier,
};

const ONE_FRAME: epoll::EventFlags = epoll::EventFlags::IN.union(epoll::EventFlags::ONESHOT);
/// The engine recurses over nested graphs.
const LANE_STACK_BYTES: usize = 8 << 20;
/// A lane keeps its read buffer between frames unless it has grown past this.
const KEPT_BUFFER_BYTES: usize = 8 << 20;

type Shared = Arc<Mutex<Box<dyn Model>>>;

struct Server {
    socket: UnixStream,
    epoll: OwnedFd,
    writing: Mutex<()>,
    engines: Engines,
    models: RwLock<HashMap<Slot, Shared>>,
    reply_bytes: usize,
    supplier: Option<Supplier>,
}

pub fn serve(
    socket: UnixStream,
    engines: Engines,
    supplier: Option<Supplier>,
    config: &WorkerConfig,
) -> io::Result<()> {
    let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
    epoll::add(&epoll, &socket, epoll::EventData::new_u64(0), ONE_FRAME)?;
    let (writing, models) = Default::default();
    let server =
        Arc::new(Server { socket, epoll, writing, engines, models, supplier, reply_bytes: config.reply_bytes });

    // A lane that died in silence would look like a hang. Dying whole gets the worker replaced at once.
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        std::process::abort();
    }));
    for _ in 0..config.lanes {
        let server = Arc::clone(&server);
        thread::Builder::new().stack_size(LANE_STACK_BYTES).spawn(move || {
            let Err(error) = server.lane();
            eprintln!("{error}");
            exit_now();
        })?;
    }
    // This thread only watches, so the worker ends with its gateway even if every lane is stuck.
    retry_on_intr(|| poll(&mut [PollFd::new(&server.socket, PollFlags::HUP)], None))?;
    exit_now()
}

/// Skips the engine's exit handlers, which are not safe while other lanes are inside it.
#[expect(unsafe_code)]
fn exit_now() -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(0) }
}

impl Server {
    fn lane(&self) -> io::Result<std::convert::Infallible> {
        let mut buffer = BytesMut::new();
        loop {
            let (id, command) = self.next_command(&mut buffer)?;
            let is_control = matches!(command, Command::Control(_));
            let reply = match command {
                Command::Run { slot, requests } => self.run(slot, &requests),
                Command::Control(control) => self.control(control).map(Reply::Control),
            };
            let mut frame = Vec::with_capacity(1024);
            reply.unwrap_or_else(|reason| Reply::Control(Report::Failed(reason))).encode(id, &mut frame);
            let one_writer = self.writing.lock();
            (&self.socket).write_all(&frame)?;
            drop(one_writer);
            if is_control {
                crate::heap::give_back();
            }
        }
    }

    fn next_command(&self, buffer: &mut BytesMut) -> io::Result<(FrameId, Command)> {
        retry_on_intr(|| epoll::wait(&self.epoll, &mut [MaybeUninit::uninit()], None).map(drop))?;
        let mut header = [0; HEADER_BYTES];
        (&self.socket).read_exact(&mut header)?;
        let header = Header::decode(&header).map_err(io::Error::other)?;
        buffer.resize(header.length, 0);
        (&self.socket).read_exact(buffer)?;
        epoll::modify(&self.epoll, &self.socket, epoll::EventData::new_u64(0), ONE_FRAME)?;

        let payload = if header.length > KEPT_BUFFER_BYTES { std::mem::take(buffer) } else { buffer.split() };
        Ok((header.id, Command::decode(header, payload.freeze()).map_err(io::Error::other)?))
    }

    fn run(&self, slot: Slot, requests: &[Vec<Tensor>]) -> Result<Reply, String> {
        let model = self.model(slot)?;
        let mut model = model.lock();
        let counts_tokens = model.signature().max_tokens.is_some();
        Ok(Reply::Ran(run::batch(|inputs: &[Tensor]| model.run(inputs), counts_tokens, requests, self.reply_bytes)))
    }

    fn control(&self, control: Control) -> Result<Report, String> {
        match control {
            Control::Load { slot, folder, file, execution } => {
                let folder = match &self.supplier {
                    Some(supplier) => {
                        supplier.fetch(&folder).map_err(|error| format!("its files did not arrive: {error}"))?
                    }
                    None => folder,
                };
                let (signature, model) = self.engines.load(&folder, &file, execution)?;
                self.models.write().insert(slot, Arc::new(Mutex::new(model)));
                Ok(Report::Loaded(signature))
            }
            Control::Probe { slot, tolerance } => {
                let model = self.model(slot)?;
                let mut model = model.lock();
                let checked = probe::check(&model.signature().clone(), tolerance, &mut *model).now_or_never();
                checked.ok_or("a model in this process cannot be waited for")?.map(Report::Independent)
            }
            Control::Unload { slot } => {
                // Bound to a name so that the model is freed after the lock is.
                let _model = self.models.write().remove(&slot);
                Ok(Report::Done)
            }
        }
    }

    fn model(&self, slot: Slot) -> Result<Shared, String> {
        self.models.read().get(&slot).cloned().ok_or_else(|| "the model is not loaded".into())
    }
}
