//! The keeper as a pod's first container.
//!
//! The kubelet starts a pod's containers in order, and waits for each one's start hook. The keeper's
//! hook, [`wait`], thus holds the tenant's container back until its files are there. If the hook ends
//! otherwise, the kubelet goes on regardless, but cannot mount the [`GATE`], which is a link to itself until then.

use std::{
    collections::HashMap,
    fs,
    io::{self, BufRead, BufReader, Read, Write},
    net::{Ipv6Addr, SocketAddr, TcpListener},
    os::{fd::OwnedFd, unix::process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal};

use crate::{
    Exit, OUTPUT, PORT, Request, WORK, files,
    server::{Keeper, Socket, Ward},
    wire::{self, answer},
};

pub const TOKEN_VARIABLE: &str = "KEEPER_TOKEN";
pub const ADDRESS_VARIABLE: &str = "KEEPER_ADDRESS";
/// Folders of the keeper's container.
pub const STATE: &str = "/anser/keeper";
pub const VOLUME: &str = "/anser/volume";
pub const MODELS: &str = "/anser/keeper/models";
/// These two are within [`STATE`].
pub const GATE: &str = "gate";
pub const HOSTS: &str = "hosts";
/// The kubelet cannot delete a pod while a hook runs, and the gateway may be gone for good.
const LONGEST_WAIT: Duration = Duration::from_mins(70);
const KEPT_OUTPUT_BYTES: usize = 1000;

#[derive(Default)]
struct Pod {
    channels: Mutex<HashMap<String, Socket>>,
    workers: Mutex<HashMap<String, (Child, JoinHandle<String>)>>,
}

pub fn keep() -> io::Result<()> {
    keep_with(std::env::var(TOKEN_VARIABLE).map_err(io::Error::other)?)
}

/// A VM for model workers has this keeper too.
pub fn keep_with(token: String) -> io::Result<()> {
    fs::create_dir_all(MODELS)?;
    std::os::unix::fs::symlink(GATE, gate())?;
    let listener = TcpListener::bind(&[SocketAddr::from((Ipv6Addr::UNSPECIFIED, PORT)), ([0; 4], PORT).into()][..])?;
    let (work, output, volume) = (WORK.into(), OUTPUT.into(), VOLUME.into());
    let keeper = Keeper { ward: Arc::new(Pod::default()), token, work, output, volume, has_begun: false.into() };
    keeper.serve(listener.incoming().map(|socket| socket.and_then(|socket| socket.set_nodelay(true).map(|()| socket))));
    Ok(())
}

fn gate() -> PathBuf {
    Path::new(STATE).join(GATE)
}

pub fn wait() -> io::Result<()> {
    let began = Instant::now();
    while !gate().is_dir() {
        if began.elapsed() > LONGEST_WAIT {
            return Err(io::ErrorKind::TimedOut.into());
        }
        thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

impl Ward for Pod {
    fn begin(self: Arc<Self>) -> io::Result<()> {
        fs::remove_file(gate()).and_then(|()| fs::create_dir(gate()))
    }

    /// The pod's containers share their processes, and the "group" 1 is all of them but the first and this one.
    fn signal(&self, signal: Signal) {
        let _ = rustix::process::kill_process_group(Pid::INIT, signal);
    }

    fn serve(&self, request: Request, mut socket: Socket) -> io::Result<()> {
        match request {
            Request::WorkerChannel(name) => {
                self.channels.lock().insert(name, socket.try_clone()?);
                answer(&mut socket, Ok(()))
            }
            Request::StartWorker { name, config } => match self.start_worker(name, &config) {
                Ok(worker) => answer(&mut socket, Ok(())).and_then(|()| supply(&worker, socket)),
                Err(error) => answer::<()>(&mut socket, Err(error)),
            },
            Request::StopWorker(name) => answer(&mut socket, self.stop_worker(&name)),
            Request::Address => answer(&mut socket, std::env::var(ADDRESS_VARIABLE).map_err(io::Error::other)),
            // A gateway that died halfway says it again, perhaps while the command reads it.
            Request::Hosts(_) if gate().is_dir() => answer(&mut socket, Ok(())),
            Request::Hosts(text) => answer(&mut socket, fs::write(Path::new(STATE).join(HOSTS), text)),
            Request::Quit => {
                self.signal(Signal::KILL);
                std::process::exit(0)
            }
            _ => answer::<()>(&mut socket, Err(io::ErrorKind::Unsupported.into())),
        }
    }
}

impl Pod {
    /// Returns the socket on which it asks for models.
    fn start_worker(&self, name: String, config: &str) -> io::Result<Socket> {
        let (channel, (ours, theirs)) =
            (self.channels.lock().remove(&name).ok_or(io::ErrorKind::NotFound)?, Socket::pair()?);
        let mut command = Command::new("/proc/self/exe");
        command.arg0("anser").args(["worker", config]).args(gpu_devices()).env_remove(TOKEN_VARIABLE);
        command.env("ORT_DISABLE_TELEMETRY", "1");
        let mut child =
            command.stdin(OwnedFd::from(channel)).stdout(OwnedFd::from(theirs)).stderr(Stdio::piped()).spawn()?;
        let output = child.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?;
        self.workers.lock().insert(name, (child, thread::spawn(|| tail(output))));
        Ok(ours)
    }

    fn stop_worker(&self, name: &str) -> io::Result<Exit> {
        let (mut child, output) = self.workers.lock().remove(name).ok_or(io::ErrorKind::NotFound)?;
        let _ = child.kill();
        Ok(Exit { status: child.wait()?.to_string(), last_output: output.join().unwrap_or_default() })
    }
}

/// The device plugin has put only this pod's there.
fn gpu_devices() -> impl Iterator<Item = PathBuf> {
    let files = fs::read_dir("/dev").into_iter().flatten().flatten();
    files.filter(|file| file.file_name().as_encoded_bytes().starts_with(b"nvidia")).map(|file| file.path())
}

fn supply(mut worker: &Socket, mut gateway: Socket) -> io::Result<()> {
    for line in BufReader::new(worker).split(b'\n') {
        let Ok(name) = uuid::Uuid::try_parse_ascii(&line?) else { continue };
        let (folder, unfinished) =
            (Path::new(MODELS).join(name.to_string()), Path::new(STATE).join(uuid::Uuid::now_v7().to_string()));
        if !folder.exists() {
            answer(&mut gateway, Ok(name))?;
            // If it fails, the worker finds no file and says so.
            wire::take_stream(&mut gateway, |archive| {
                files::unpack(archive, &unfinished).and_then(|()| fs::rename(&unfinished, &folder))
            })?;
        }
        worker.write_all(&[0])?;
    }
    Ok(())
}

pub fn tail(mut output: impl Read) -> String {
    let (mut kept, mut chunk) = (Vec::new(), [0; KEPT_OUTPUT_BYTES]);
    while let Ok(length @ 1..) = output.read(&mut chunk) {
        kept.extend_from_slice(&chunk[..length]);
        kept.drain(..kept.len().saturating_sub(KEPT_OUTPUT_BYTES));
    }
    String::from_utf8_lossy(&kept).trim().to_owned()
}
