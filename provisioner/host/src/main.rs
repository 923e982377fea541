//! The agent on a hypervisor. It makes and removes guests for the gateway that it has joined.
//!
//! ```text
//! DIR/identity.json   its key, and the one certificate that it obeys
//! DIR/ledger.json     what each guest holds
//! DIR/images/         a cache
//! DIR/disks/ID/       what outlives a guest
//! DIR/guests/ID/      what does not
//! ```
//!
//! Guests are libvirt's, and go on without the agent.

mod agent;
mod check;
mod domain;
mod doors;
mod error;
mod identity;
mod inventory;
mod ledger;
mod network;
mod reset;
mod service;
mod settings;
mod storage;
#[cfg(test)]
mod testing;
mod tools;
mod vfio;
mod xml;

use std::process::ExitCode;

use clap::Parser;

use self::settings::Settings;

/// Anser's agent on a hypervisor.
///
/// `anser hosts add NAME` prints the token to join with. No device is offered unless --gpu names it.
#[derive(Parser)]
#[command(name = "anser-host", version)]
enum Command {
    /// Say what this machine lacks, and which of its GPUs can be passed through
    Check(Settings),
    /// Exchange certificates with a server
    Join {
        #[arg(env = "ANSER_HOST_TOKEN", hide_env_values = true)]
        token: String,
        /// The name or address at which the server reaches this machine [default: the one that the server sees]
        #[arg(long, env = "ANSER_HOST_ADDRESS")]
        address: Option<String>,
        #[command(flatten)]
        settings: Settings,
    },
    /// Run guests for that server
    Serve(Settings),
}

fn main() -> ExitCode {
    // libvirt would also print each error, even one that is expected.
    virt::error::clear_error_callback();
    let colour = std::io::IsTerminal::is_terminal(&std::io::stderr());
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_ansi(colour).with_target(false).init();
    let outcome = match Command::parse() {
        Command::Check(settings) => check::run(&settings),
        Command::Join { token, address, settings } => identity::join(&token, address, &settings),
        Command::Serve(settings) => service::run(settings),
    };
    outcome.inspect_err(|error| eprintln!("error: {error:#}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
