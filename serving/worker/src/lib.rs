//! The process that runs one tenant's models.
//!
//! A model file is hostile input. The worker confines itself before it reads one, and from then on
//! can read its tenant's folder and the engines' libraries, talk on the socket that it was started with, and nothing else.

mod confine;
mod embedder;
mod engine;
mod heap;
mod model;
pub mod onnx;
mod providers;
mod quantise;
mod run;
mod server;
mod supplier;
mod task;
mod tokens;
mod xgboost;
mod zip_map;

use std::{
    io::{self, Write},
    os::{fd::AsFd, unix::net::UnixStream},
    path::PathBuf,
};

use anser_tensor::frame::{GREETING, Reply, Report, WorkerConfig};

/// Serves the gateway on standard input, which must be a socket, until it hangs up.
/// `gpu` has the device files of the GPU that the worker has been given.
///
/// Call this before the process starts any thread: confinement covers only threads made later.
pub fn serve(config: &WorkerConfig, gpu: &[PathBuf]) -> io::Result<()> {
    rustix::thread::set_name(c"anser-worker")?;
    heap::keep_between_runs();
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let supplier = config.asks_for_models.then(|| supplier::Supplier::new(&config.models)).transpose()?;
    let started = start(config, gpu);

    let report = started.as_ref().map_or_else(|reason| Report::Failed(reason.clone()), |_| Report::Done);
    let mut greeting = Vec::new();
    Reply::Control(report).encode(GREETING, &mut greeting);
    (&socket).write_all(&greeting)?;

    server::serve(socket, started.map_err(io::Error::other)?, supplier, config)
}

fn start(config: &WorkerConfig, gpu: &[PathBuf]) -> Result<model::Engines, String> {
    // With the library mapped first, the confined process needs no access to any system folder.
    let library = engine::Library::open(&config.library)?;
    confine::process(config, gpu).map_err(|error| format!("the worker cannot confine itself: {error}"))?;
    let xgboost = xgboost::Xgboost::new(config.xgboost.clone(), config.engine_threads);
    Ok(model::Engines { onnx: library.start(config)?, xgboost })
}
