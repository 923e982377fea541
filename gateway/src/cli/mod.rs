//! The command line.

mod access;
mod billing;
mod deploy;
mod endpoints;
mod export;
mod hub;
mod indexes;
mod infer;
mod installation;
mod keyring;
mod login;
mod machines;
mod model_files;
mod models;
mod operator;
mod output;
mod profile;
mod program;
mod serve;
mod tenants;
mod tune;
mod users;
mod workloads;

use std::{
    fs::File,
    io::Read,
    net::{IpAddr, TcpStream},
    path::{Path, PathBuf},
    time::Duration,
};

use anser_client::Client;
use anyhow::{Context, Result, ensure};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
pub use output::printable;
pub use workloads::Exited;

use self::output::Output;
use crate::{
    demo,
    settings::{self, Settings},
};

/// A self-hosted, multi-tenant ML cloud.
///
/// To try it, run `anser demo`. Client commands use ANSER_URL and ANSER_API_KEY, or what `anser login` saved.
#[derive(Parser)]
#[command(name = "anser", version)]
struct Cli {
    /// Print the API's JSON instead of text
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start a server, deploy a digit classifier, call it and show the bill
    Demo(demo::Args),
    /// Run the server
    Serve(Settings),
    #[command(flatten)]
    Installation(installation::Command),
    /// Fetch ONNX Runtime if it is missing, and print its path
    Runtime {
        /// Fetch XGBoost instead, and print its folder
        #[arg(long)]
        xgboost: bool,
        /// Fetch OpenVINO instead, and print its folder
        #[arg(long, conflicts_with = "xgboost")]
        openvino: bool,
        /// Fetch its build for GPUs instead
        #[arg(long, conflicts_with_all = ["xgboost", "openvino"])]
        gpu: bool,
        /// Fetch NumPy's wheel for this Python instead, such as 3.11
        #[arg(long, value_name = "PYTHON", conflicts_with_all = ["xgboost", "openvino", "gpu"])]
        numpy: Option<String>,
        #[command(flatten)]
        settings: Settings,
    },
    /// Sign in through the browser, or save a key, for the other commands
    Login(login::Login),
    /// Sign out, or forget the saved key
    Logout,
    #[command(flatten)]
    Client(ClientCommand),
    /// Search a script's options for the best value of a metric
    Sweep(Box<workloads::sweeps::Start>),
    /// List, rotate or recover operator keys
    #[command(subcommand)]
    OperatorKey(operator::KeyCommand),
    /// Rotate the keys that sign tokens and encrypt secrets
    #[command(subcommand)]
    Keyring(keyring::Command),
    /// Print a shell's completions for this program
    Completions { shell: clap_complete::Shell },
    /// Print the OpenAPI document
    Openapi,
    /// The server starts its workers with this
    #[command(hide = true)]
    Worker { config: String, gpu: Vec<PathBuf> },
    /// And the keeper of each workload with this
    #[command(hide = true, subcommand)]
    Keep(Keep),
}

#[derive(Subcommand)]
enum Keep {
    Sandbox { folder: PathBuf },
    Pod,
    Runner { charter: PathBuf },
    Wait,
    Reach { address: IpAddr, port: u16 },
}

#[derive(Subcommand)]
enum ClientCommand {
    /// Show whom the key stands for
    Whoami,
    /// Upload a model and serve it
    Deploy(Box<deploy::Args>),
    /// Find the fastest way to run an endpoint, and use it
    Tune(tune::Args),
    /// Call an endpoint
    Infer(infer::Args),
    /// List, show, change or delete endpoints
    Endpoints {
        #[command(subcommand)]
        command: Option<endpoints::Command>,
    },
    /// List, show or delete uploaded models
    Models {
        #[command(subcommand)]
        command: Option<models::Command>,
    },
    /// Create, fill and search vector indexes
    Indexes {
        #[command(subcommand)]
        command: Option<indexes::Command>,
    },
    #[command(flatten)]
    Workloads(workloads::Command),
    /// List, create or revoke API keys
    Keys {
        #[command(subcommand)]
        command: Option<access::KeyCommand>,
    },
    /// List, invite or remove the tenant's users
    Members {
        #[command(subcommand)]
        command: Option<users::MemberCommand>,
    },
    /// List or withdraw invitations
    Invitations {
        #[command(subcommand)]
        command: Option<users::Revocable>,
    },
    /// List or end your sign-ins
    SignIns {
        #[command(subcommand)]
        command: Option<users::Revocable>,
    },
    /// Manage users and operators, as the operator
    Users {
        #[command(subcommand)]
        command: Option<users::UserCommand>,
    },
    /// Show each machine and who holds its GPUs, as the operator
    Machines,
    /// List the gateways, as the operator
    Gateways,
    /// Save all that the tenant has
    Export(export::Args),
    /// Exchange the key for a short-lived token
    Token(access::TokenArgs),
    /// Show what was used, and its cost
    Usage(billing::usage::Args),
    /// Show the balance
    Balance,
    /// Show the ledger, newest first
    Ledger(billing::usage::LedgerArgs),
    /// Show or change the account: its caps, card and what invoices say
    Account {
        #[command(subcommand)]
        command: Option<billing::account::Command>,
    },
    /// Show or change when alerts about spending are sent, and where
    Alerts {
        #[command(subcommand)]
        command: Option<billing::alerts::Command>,
    },
    /// List, show, download or correct invoices
    Invoices {
        #[command(subcommand)]
        command: Option<billing::invoices::Command>,
    },
    /// Pay by card, or list, record and refund payments
    Payments {
        #[command(subcommand)]
        command: Option<billing::payments::Command>,
    },
    /// Price a load, or last month's usage, under each plan
    Estimate(billing::estimate::Args),
    /// Verify the books or show revenue, as the operator
    #[command(subcommand)]
    Billing(billing::books::Command),
    /// Show who changed what, newest first
    Audit(output::Newest),
    /// Manage tenants, as the operator
    Tenants {
        #[command(subcommand)]
        command: Option<tenants::Command>,
    },
    /// List the plans, or manage them as the operator
    Plans {
        #[command(subcommand)]
        command: Option<billing::plans::Command>,
    },
}

pub fn run() -> Result<()> {
    let Cli { json, command } = parse()?;
    // These come before any runtime, whose threads would escape their confinement.
    match command {
        Command::Worker { config, gpu } => Ok(anser_worker::serve(&serde_json::from_str(&config)?, &gpu)?),
        Command::Keep(Keep::Sandbox { folder }) => Ok(anser_sandbox::keeper::keep(&folder)?),
        Command::Keep(Keep::Pod) => Ok(anser_keeper::pod::keep()?),
        Command::Keep(Keep::Runner { charter }) => Ok(anser_sandbox::runner::keep(&charter)?),
        Command::Keep(Keep::Wait) => Ok(anser_keeper::pod::wait()?),
        Command::Keep(Keep::Reach { address, port }) => {
            Ok(TcpStream::connect_timeout(&(address, port).into(), Duration::from_secs(3)).map(drop)?)
        }
        command => {
            let system = actix_web::rt::System::new();
            let runtime = system.runtime().tokio_runtime().handle().clone();
            // Unfinished tasks are dropped with the system, and a database connection in one needs the runtime then.
            let _entered = runtime.enter();
            let outcome = system.block_on(command.run(Output { json }));
            drop(system);
            outcome
        }
    }
}

/// The arguments name the settings file, and the file's values are their defaults. So they are read twice.
fn parse() -> Result<Cli> {
    let first = Cli::from_arg_matches(&with_negative_numbers(Cli::command()).get_matches())?;
    let values = first.command.settings().map(Settings::read_file).transpose()?.unwrap_or_default();
    if values.is_empty() {
        return Ok(first);
    }
    Ok(Cli::from_arg_matches(&settings::with_defaults(Cli::command(), &values).get_matches())?)
}

/// So that an amount below zero is refused as such, and not as an unknown flag.
fn with_negative_numbers(command: clap::Command) -> clap::Command {
    command.mut_subcommands(with_negative_numbers).mut_args(|argument| {
        let takes_value = argument.get_action().takes_values();
        argument.allow_negative_numbers(takes_value)
    })
}

impl Command {
    fn settings(&self) -> Option<&Settings> {
        match self {
            Self::Demo(demo::Args { settings, .. }) | Self::Serve(settings) | Self::Runtime { settings, .. } => {
                Some(settings)
            }
            Self::Installation(command) => Some(command.settings()),
            Self::OperatorKey(operator::KeyCommand::Issue(settings))
            | Self::Keyring(keyring::Command::ReplaceMasterKey { settings, .. }) => Some(settings),
            _ => None,
        }
    }

    async fn run(self, out: Output) -> Result<()> {
        match self {
            Self::Demo(args) => demo::run(args).await,
            Self::Serve(settings) => serve::run(&settings).await,
            Self::Runtime { xgboost, openvino, gpu, numpy, settings } => {
                let path = match (xgboost, openvino, gpu, numpy) {
                    (.., Some(python)) => settings.engines.fetch_numpy(settings.data_dir(), &python),
                    (true, ..) => settings.engines.fetch_xgboost(settings.data_dir()),
                    (_, true, ..) => settings.engines.fetch_openvino(settings.data_dir()),
                    (.., true, _) => settings.engines.onnxruntime_gpu(),
                    _ => settings.engines.onnxruntime(),
                }?;
                out.show(&serde_json::json!({"path": path.to_string_lossy()}), |_| path.display().to_string())
            }
            Self::Login(login) => login.run(out).await,
            Self::Logout => login::log_out(out).await,
            Self::Client(command) => command.run(&profile::client()?, out).await,
            Self::Sweep(args) => args.run(profile::client, out).await,
            Self::OperatorKey(command) => command.run(out).await,
            Self::Installation(command) => command.run(out).await,
            Self::Keyring(command) => command.run(out).await,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "anser", &mut script);
                output::write(&script)
            }
            Self::Openapi => output::write(&crate::http::openapi::Contract::new().json),
            Self::Worker { .. } | Self::Keep(_) => unreachable!("these start before the runtime does"),
        }
    }
}

impl ClientCommand {
    async fn run(self, client: &Client, out: Output) -> Result<()> {
        match self {
            Self::Whoami => out.show(&client.whoami().await?, access::describe_identity),
            Self::Deploy(args) => args.run(client, out).await,
            Self::Tune(args) => args.run(client, out).await,
            Self::Infer(args) => args.run(client).await,
            Self::Endpoints { command } => command.unwrap_or(endpoints::Command::List).run(client, out).await,
            Self::Models { command } => command.unwrap_or(models::Command::List).run(client, out).await,
            Self::Indexes { command } => command.unwrap_or(indexes::Command::List).run(client, out).await,
            Self::Keys { command } => command.unwrap_or(access::KeyCommand::List).run(client, out).await,
            Self::Members { command } => command.unwrap_or(users::MemberCommand::List).run(client, out).await,
            Self::Invitations { command } => {
                users::invitations(command.unwrap_or(users::Revocable::List), client, out).await
            }
            Self::SignIns { command } => users::sign_ins(command.unwrap_or(users::Revocable::List), client, out).await,
            Self::Users { command } => command.unwrap_or(users::UserCommand::List).run(client, out).await,
            Self::Machines => machines::list(client, out).await,
            Self::Gateways => machines::gateways(client, out).await,
            Self::Export(args) => args.run(client, None, out).await,
            Self::Workloads(command) => command.run(client, out).await,
            Self::Token(args) => args.run(client, out).await,
            Self::Usage(args) => args.run(client, out).await,
            Self::Balance => out.show(&client.balance().await?, |it| format!("{} {}", it.amount, it.currency)),
            Self::Ledger(args) => args.run(client, out).await,
            Self::Account { command } => command.unwrap_or(billing::account::Command::Show).run(client, out).await,
            Self::Alerts { command } => command.unwrap_or(billing::alerts::Command::Show).run(client, out).await,
            Self::Invoices { command } => {
                command.unwrap_or(billing::invoices::Command::List(Default::default())).run(client, out).await
            }
            Self::Payments { command } => {
                command.unwrap_or(billing::payments::Command::List(Default::default())).run(client, out).await
            }
            Self::Estimate(args) => args.run(client, out).await,
            Self::Billing(command) => command.run(client, out).await,
            Self::Audit(newest) => access::audit(client, newest, out).await,
            Self::Tenants { command } => command.unwrap_or(tenants::Command::List).run(client, out).await,
            Self::Plans { command } => command.unwrap_or(billing::plans::Command::List).run(client, out).await,
        }
    }
}

/// Reads a user's file, or standard input for `-`, as UTF-8 or as its byte order mark says.
pub fn read_text(path: &Path, limit: u64) -> Result<String> {
    let read = || {
        let source: Box<dyn Read> = if path == "-" { Box::new(std::io::stdin()) } else { Box::new(File::open(path)?) };
        let mut bytes = Vec::new();
        source.take(limit + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= limit, "it is over the limit of {limit} bytes");
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        ensure!(!malformed, "it is not UTF-8 text");
        Ok(text.into_owned())
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Parses one of the API's words, such as a role, in any letter case.
fn word<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, serde_json::Error> {
    serde_json::from_value(text.to_ascii_lowercase().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_line_is_well_formed() {
        Cli::command().debug_assert();
    }
}
