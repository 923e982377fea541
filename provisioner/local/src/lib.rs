//! Runs workloads as child processes of the gateway.
//!
//! A child confines itself, and ends when its channel closes, so none outlives a killed gateway.

use std::{
    collections::HashMap,
    io,
    os::{fd::OwnedFd, unix::net::UnixStream},
    path::{Path, PathBuf},
    process::Stdio,
};

use anser_base::{Error, Result, WorkloadId};
use anser_provisioner::{Channel, Driver, Exit, Gpu, GpuPool, Hardware, Program, Workload};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::{Child, Command},
    task::JoinHandle,
};

const KEPT_OUTPUT_BYTES: usize = 1000;

pub struct LocalDriver {
    program: PathBuf,
    hardware: Hardware,
    gpus: Mutex<GpuPool>,
    children: Mutex<HashMap<WorkloadId, (Child, JoinHandle<String>)>>,
}

impl LocalDriver {
    /// A worker is started as `program worker CONFIG [GPU_DEVICE]`, with its channel as standard input.
    pub fn new(program: PathBuf, gpus: Vec<Gpu>) -> Self {
        let gpus = GpuPool::new(gpus);
        let hardware = Hardware { processor: processor(), gpu_types: gpus.types() };
        Self { program, hardware, gpus: gpus.into(), children: Mutex::default() }
    }

    fn spawn(&self, id: WorkloadId, Program::Worker { config }: Program, gpu: Option<&Path>) -> io::Result<Channel> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let (reader, writer) = tokio::net::UnixStream::from_std(ours)?.into_split();
        let mut child = Command::new(&self.program)
            .arg0("anser")
            .args(["worker", &config])
            .args(gpu)
            // The gateway's environment may hold the database's password.
            .env_clear()
            .env("ORT_DISABLE_TELEMETRY", "1")
            // Ctrl-C must reach only the gateway, which needs its workers to finish what it has accepted.
            .process_group(0)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let output = tokio::spawn(tail(child.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?));
        self.children.lock().insert(id, (child, output));
        Ok(Channel { reader: Box::new(reader), writer: Box::new(writer) })
    }
}

#[async_trait::async_trait]
impl Driver for LocalDriver {
    fn hardware(&self) -> &Hardware {
        &self.hardware
    }

    async fn start(&self, workload: Workload) -> Result<Channel> {
        let gpu = self.gpus.lock().take(&workload)?;
        self.spawn(workload.id, workload.program, gpu.as_deref()).map_err(|error| {
            self.gpus.lock().release(workload.id);
            Error::unavailable("a new worker", error)
        })
    }

    async fn stop(&self, id: WorkloadId) -> Option<Exit> {
        let (mut child, output) = self.children.lock().remove(&id)?;
        // A child that has ended already keeps its own status.
        let _ = child.start_kill();
        let status = child.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string());
        self.gpus.lock().release(id);
        Some(Exit { status, last_output: output.await.unwrap_or_default() })
    }
}

/// Virtual machines often hide the name's details, so the model's number goes with it.
fn processor() -> String {
    let facts = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let fact = |key: &str| {
        let (_, value) = facts.lines().filter_map(|line| line.split_once(':')).find(|(name, _)| name.trim() == key)?;
        Some(value.trim())
    };
    let name = fact("model name").or(fact("CPU implementer")).unwrap_or(std::env::consts::ARCH);
    format!("{name} (model {})", fact("model").or(fact("CPU part")).unwrap_or("unknown"))
}

async fn tail(mut output: impl AsyncRead + Unpin) -> String {
    let (mut kept, mut chunk) = (Vec::new(), [0; KEPT_OUTPUT_BYTES]);
    while let Ok(length @ 1..) = output.read(&mut chunk).await {
        kept.extend_from_slice(&chunk[..length]);
        kept.drain(..kept.len().saturating_sub(KEPT_OUTPUT_BYTES));
    }
    String::from_utf8_lossy(&kept).trim().to_owned()
}
