//! Model workers, as children of the gateway. One ends when its channel closes, so none outlives a killed gateway.

use std::{
    collections::HashMap,
    io,
    os::{fd::OwnedFd, unix::net::UnixStream},
    path::{Path, PathBuf},
    process::Stdio,
    thread::JoinHandle,
};

use anser_base::RunId;
use anser_provisioner::{Channel, Exit, Worker};
use parking_lot::Mutex;
use tokio::process::{Child, Command};

#[derive(Default)]
pub struct Children(Mutex<HashMap<RunId, (Child, JoinHandle<String>)>>);

impl Children {
    pub fn spawn<'a>(
        &self,
        program: &Path,
        worker: &Worker,
        devices: impl Iterator<Item = &'a PathBuf>,
    ) -> io::Result<Channel> {
        let ((ours, theirs), (output, errors)) = (UnixStream::pair()?, io::pipe()?);
        ours.set_nonblocking(true)?;
        let (reader, writer) = tokio::net::UnixStream::from_std(ours)?.into_split();
        let child = Command::new(program)
            .arg0("anser")
            .args(["worker", &worker.config])
            .args(devices)
            // The gateway's environment may hold the database's password.
            .env_clear()
            .env("ORT_DISABLE_TELEMETRY", "1")
            // Ctrl-C must reach only the gateway, which needs its workers to finish what it has accepted.
            .process_group(0)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(errors)
            .kill_on_drop(true)
            .spawn()?;
        let output = std::thread::Builder::new().spawn(|| anser_keeper::pod::tail(output))?;
        self.0.lock().insert(worker.id, (child, output));
        Ok(Channel { reader: Box::new(reader), writer: Box::new(writer) })
    }

    pub async fn stop(&self, id: RunId) -> Option<Exit> {
        let (mut child, output) = self.0.lock().remove(&id)?;
        // A child that has ended already keeps its own status.
        let _ = child.start_kill();
        let status = child.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string());
        // A worker can start no process, so its end has closed the pipe.
        Some(Exit { status, last_output: output.join().unwrap_or_default() })
    }
}
