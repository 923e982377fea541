//! The process that runs one tenant's models, or holds one of its vector indexes.
//!
//! A model file is hostile input. The worker confines itself before it reads one, and from then on
//! can read its tenant's folder and the engines' libraries, talk on the socket that it was started with, and nothing else.

mod confine;
mod embedder;
mod engine;
mod heap;
mod index;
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
    if config.holds_index {
        greet(&socket, confine(config, gpu))?;
        return index::serve(&socket, config.reply_bytes);
    }
    let supplier = config.asks_for_models.then(|| supplier::Supplier::new(&config.models)).transpose()?;
    let engines = greet(&socket, start(config, gpu))?;
    server::serve(socket, engines, supplier, config)
}

fn greet<T>(mut socket: &UnixStream, started: Result<T, String>) -> io::Result<T> {
    let report = started.as_ref().map_or_else(|reason| Report::Failed(reason.clone()), |_| Report::Done);
    let mut greeting = Vec::new();
    Reply::Control(report).encode(GREETING, &mut greeting);
    socket.write_all(&greeting)?;
    started.map_err(io::Error::other)
}

fn confine(config: &WorkerConfig, gpu: &[PathBuf]) -> Result<(), String> {
    confine::process(config, gpu).map_err(|error| format!("the worker cannot confine itself: {error}"))
}

fn start(config: &WorkerConfig, gpu: &[PathBuf]) -> Result<model::Engines, String> {
    // With the library mapped first, the confined process needs no access to any system folder.
    let library = engine::Library::open(&config.library)?;
    confine(config, gpu)?;
    let xgboost = xgboost::Xgboost::new(config.xgboost.clone(), config.engine_threads);
    Ok(model::Engines { onnx: library.start(config)?, xgboost })
}
