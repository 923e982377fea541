//! The requests that every keeper answers.

use std::{
    io::{self, IoSlice, Read, Write},
    mem::MaybeUninit,
    net::{Ipv4Addr, Shutdown, TcpStream},
    os::{
        fd::{AsFd, OwnedFd},
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixStream},
    },
    path::PathBuf,
    sync::Arc,
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use rustix::{
    net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg},
    process::Signal,
};

use crate::{
    Greeting, HANDLER_SOCKET, Request, activity, files,
    wire::{self, answer},
};

const GREETING_TIMEOUT: Duration = Duration::from_secs(10);

/// Of any kind. The calls that are made on it are the same for all.
pub type Socket = UnixStream;

/// What differs between a sandbox and a pod.
pub trait Ward: Send + Sync + 'static {
    fn begin(self: Arc<Self>) -> io::Result<()>;
    fn signal(&self, signal: Signal);
    /// Answers a request that only this kind of keeper has.
    fn serve(&self, request: Request, socket: Socket) -> io::Result<()>;
}

pub struct Keeper<W> {
    pub ward: Arc<W>,
    pub token: String,
    /// These three are as the keeper sees them.
    pub work: PathBuf,
    pub output: PathBuf,
    pub volume: PathBuf,
    pub has_begun: Mutex<bool>,
}

impl<W: Ward> Keeper<W> {
    /// Each connection gets a thread.
    pub fn serve(self, connections: impl Iterator<Item = io::Result<impl Into<OwnedFd>>>) {
        let keeper = Arc::new(self);
        for socket in connections.flatten() {
            let (keeper, socket) = (Arc::clone(&keeper), Socket::from(socket.into()));
            let _ = thread::Builder::new().spawn(move || keeper.answer(socket));
        }
    }

    fn answer(&self, mut socket: Socket) -> io::Result<()> {
        socket.set_read_timeout(Some(GREETING_TIMEOUT))?;
        let greeting: Greeting = wire::receive(&mut socket)?;
        if !greeting.has_token(&self.token) {
            return answer::<()>(&mut socket, Err(io::Error::other("the token is not this workload's")));
        }
        socket.set_read_timeout(None)?;
        match greeting.request {
            Request::Ping => answer(&mut socket, Ok(())),
            Request::Begin => self.begin(socket),
            Request::Terminate { grace_seconds } => {
                self.ward.signal(Signal::TERM);
                // The signal matters more than the answer.
                let _ = answer(&mut socket, Ok(()));
                thread::sleep(Duration::from_secs(grace_seconds));
                self.ward.signal(Signal::KILL);
                Ok(())
            }
            Request::Put(path) => wire::take_stream(&mut socket, |archive| {
                files::confined(&self.volume, || files::unpack(archive, &files::within(&self.volume, path)?))
            }),
            Request::Get(path) => give(socket, &self.volume, &path),
            Request::GetOutput => give(socket, &self.output, ""),
            Request::Connect(port) => match TcpStream::connect((Ipv4Addr::LOCALHOST, port)) {
                Ok(service) => answer(&mut socket, service.set_nodelay(true))
                    .and_then(|()| splice(&socket, &OwnedFd::from(service).into())),
                Err(error) => answer::<()>(&mut socket, Err(error)),
            },
            Request::HandOver => match Socket::connect_addr(&SocketAddr::from_abstract_name(HANDLER_SOCKET)?) {
                Ok(handler) => answer(&mut socket, Ok(())).and_then(|()| hand_over(&socket, &handler)),
                Err(error) => answer::<()>(&mut socket, Err(error)),
            },
            Request::Tether => {
                let _closed = answer(&mut socket, Ok(())).and_then(|()| io::copy(&mut socket, &mut io::sink()));
                self.ward.serve(Request::Quit, socket)
            }
            Request::Activity => answer(&mut socket, activity::measure()),
            other => self.ward.serve(other, socket),
        }
    }

    /// A gateway that died halfway can do it again.
    fn begin(&self, mut socket: Socket) -> io::Result<()> {
        let mut has_begun = self.has_begun.lock();
        answer(&mut socket, Ok(!*has_begun))?;
        if *has_begun {
            return Ok(());
        }
        wire::take_stream(&mut socket, |archive| {
            files::confined(&self.work, || files::unpack(&mut *archive, &self.work))?;
            // Nothing starts on an archive that was cut short.
            io::copy(archive, &mut io::sink())?;
            *has_begun = true;
            Arc::clone(&self.ward).begin()
        })
    }
}

fn give(mut socket: Socket, folder: &std::path::Path, path: &str) -> io::Result<()> {
    let path = match files::within(folder, path).and_then(|path| path.symlink_metadata().map(|_| path)) {
        Ok(path) => answer(&mut socket, Ok(())).map(|()| path)?,
        Err(error) => return answer::<()>(&mut socket, Err(error)),
    };
    wire::give_stream(&mut socket, |archive| files::confined(folder, || files::pack(&path, archive)))
}

fn hand_over(socket: &Socket, to: &Socket) -> io::Result<()> {
    let (descriptors, mut space) = ([socket.as_fd()], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    Ok(sendmsg(to, &[IoSlice::new(&[0])], &mut control, SendFlags::empty()).map(drop)?)
}

fn splice(one: &Socket, other: &Socket) -> io::Result<()> {
    let pass = |mut from: &Socket, mut to: &Socket| {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer)
            && to.write_all(&buffer[..length]).is_ok()
        {}
        to.shutdown(Shutdown::Both)
    };
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || pass(other, one))?;
        pass(one, other)
    })
}
