//! The `anser` program: the server, its workers and the command-line client.

mod accounts;
mod allocator;
mod backup;
mod cli;
mod cluster;
mod demo;
mod doctor;
mod export;
mod grpc;
mod http;
mod inference;
mod port;
mod server;
mod settings;
mod telemetry;
mod tls;

use std::process::ExitCode;

fn main() -> ExitCode {
    match cli::run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", cli::printable(&format!("{error:#}")));
            error.downcast_ref::<cli::Exited>().map_or(ExitCode::FAILURE, cli::Exited::code)
        }
    }
}
