//! The server's settings. Each is a flag, an `ANSER_` variable and a key in a TOML file, in that order of rank.

mod billing;
mod engines;
mod network;
mod storage;
mod telemetry;
mod users;
mod workloads;

use std::{
    net::{SocketAddr, ToSocketAddrs},
    num::NonZero,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail};
use bytesize::ByteSize;
use clap::{Arg, Args, Command, builder::BoolishValueParser};

use self::{billing::BillingSettings, engines::Engines, network::NetworkSettings, workloads::WorkloadSettings};
pub use self::{
    storage::{Retention, StorageSettings},
    telemetry::{LogFormat, OtlpProtocol, TelemetrySettings},
    users::UserSettings,
};
use crate::cli::read_text;

const DEFAULT_DATA_DIR: &str = "anser-data";
pub const DEFAULT_LISTEN: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(std::net::Ipv4Addr::LOCALHOST), 8080);
const MAX_FILE_BYTES: u64 = 1 << 20;
/// The client's variables and the scripts', which are no mistake in a server's environment.
const OTHER_VARIABLES: [&str; 4] = ["ANSER_URL", "ANSER_TENANT", "ANSER_API_KEY", "ANSER_BIN"];
const OTHER_PREFIXES: [&str; 2] = ["ANSER_HOST_", "ANSER_TEST_"];

#[derive(Debug, Clone, Args)]
pub struct Settings {
    /// A TOML file of settings, with these flags' names as keys, such as `data_dir`
    #[arg(long, env = "ANSER_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,

    /// The folder for the database, models, usage journal and keys [default: anser-data]
    #[arg(long, env = "ANSER_DATA_DIR", value_name = "DIR")]
    pub data_dir: Option<PathBuf>,

    /// The address for HTTP [default: 127.0.0.1:8080]
    #[arg(long, env = "ANSER_LISTEN", value_name = "ADDR", value_parser = address)]
    pub listen: Option<SocketAddr>,

    /// The address for gRPC [default: the port after that of --listen]
    #[arg(long, env = "ANSER_GRPC_LISTEN", value_name = "ADDR", value_parser = address)]
    pub grpc_listen: Option<SocketAddr>,

    #[command(flatten)]
    pub network: NetworkSettings,

    #[command(flatten)]
    pub storage: StorageSettings,

    /// The address at which people reach this server [default: that of --listen]
    #[arg(long, env = "ANSER_PUBLIC_URL", value_name = "URL", value_parser = web_address)]
    pub public_url: Option<String>,

    /// A folder that `npm run build` has made, to serve in place of the portal that is built in
    #[arg(long, env = "ANSER_PORTAL_DIR", value_name = "DIR")]
    pub portal_dir: Option<PathBuf>,

    #[command(flatten)]
    pub users: UserSettings,

    #[command(flatten)]
    pub billing: BillingSettings,

    #[command(flatten)]
    pub engines: Engines,

    #[command(flatten)]
    pub workloads: WorkloadSettings,

    /// The largest inference request, after decompression
    #[arg(long, env = "ANSER_MAX_REQUEST_SIZE", value_name = "SIZE", default_value = "64MiB")]
    #[arg(value_parser = size_within(ByteSize::kib(1), ByteSize::mib(512)))]
    pub max_request_size: u64,

    /// The largest inference answer, as binary tensors
    #[arg(long, env = "ANSER_MAX_REPLY_SIZE", value_name = "SIZE", default_value = "256MiB")]
    #[arg(value_parser = size_within(ByteSize::kib(1), ByteSize::gib(2)))]
    pub max_reply_size: u64,

    /// The largest version of a model, with all its files
    #[arg(long, env = "ANSER_MAX_MODEL_SIZE", value_name = "SIZE", default_value = "32GiB")]
    #[arg(value_parser = size_within(ByteSize::kib(1), ByteSize::pib(1)))]
    pub max_model_size: u64,

    /// The memory that each tenant's worker may use
    #[arg(long, env = "ANSER_WORKER_MEMORY", value_name = "SIZE", default_value = "8GiB")]
    #[arg(value_parser = size_within(ByteSize::mib(128), ByteSize::pib(1)))]
    pub worker_memory: u64,

    /// The threads that share one run of a model [default: one for each core, up to 16]
    #[arg(long, env = "ANSER_WORKER_THREADS", value_name = "N", value_parser = clap::value_parser!(u16).range(1..=512))]
    worker_threads: Option<u16>,

    /// The threads that serve HTTP [default: one for each core, up to 16]
    #[arg(long, env = "ANSER_HTTP_THREADS", value_name = "N", value_parser = clap::value_parser!(u16).range(1..=512))]
    http_threads: Option<u16>,

    /// How long a model may take to load
    #[arg(long, env = "ANSER_LOAD_TIMEOUT", value_name = "TIME", default_value = "5m", value_parser = time_within("1s", "24h"))]
    pub load_timeout: Duration,

    /// Bill the replicas of Python models and own servers by time, even if they ask for no resources
    #[arg(long, env = "ANSER_BILL_CODE_BY_TIME", value_name = "BOOL", default_value = "false")]
    #[arg(action = clap::ArgAction::Set, value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub bill_code_by_time: bool,

    /// Refuse to run models on a kernel without Landlock
    #[arg(long, env = "ANSER_REQUIRE_LANDLOCK", value_name = "BOOL", default_value = "true")]
    #[arg(action = clap::ArgAction::Set, value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub require_landlock: bool,

    #[command(flatten)]
    pub telemetry: TelemetrySettings,
}

impl Settings {
    pub fn data_dir(&self) -> &Path {
        self.data_dir.as_deref().unwrap_or(Path::new(DEFAULT_DATA_DIR))
    }

    pub fn worker_threads(&self) -> usize {
        self.worker_threads.map_or_else(default_threads, usize::from)
    }

    pub fn http_threads(&self) -> usize {
        self.http_threads.map_or_else(default_threads, usize::from)
    }

    /// Reads the settings file, as pairs of a setting's name and its value.
    pub fn read_file(&self) -> Result<Vec<(String, String)>> {
        let Some(file) = &self.config else { return Ok(Vec::new()) };
        parse_file(&read_text(file, MAX_FILE_BYTES)?).with_context(|| file.display().to_string())
    }

    pub fn unknown_variables() -> Vec<String> {
        let command = command();
        let known =
            |name: &str| command.get_arguments().any(|setting| setting.get_env().is_some_and(|env| env == name));
        let is_for_others =
            |name: &str| OTHER_PREFIXES.iter().any(|it| name.starts_with(it)) || OTHER_VARIABLES.contains(&name);
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        names.filter(|name| name.starts_with("ANSER_") && !known(name) && !is_for_others(name)).collect()
    }
}

/// Makes a file's values the defaults of every command that takes settings.
pub fn with_defaults(command: Command, values: &[(String, String)]) -> Command {
    let command = command.mut_subcommands(|inner| with_defaults(inner, values));
    if !command.get_arguments().any(|argument| argument.get_id() == "data_dir") {
        return command;
    }
    values.iter().fold(command, |command, (name, value)| command.mut_arg(name, |arg| arg.default_value(value.clone())))
}

fn command() -> Command {
    Settings::augment_args(Command::new("settings").no_binary_name(true))
}

fn parse_file(text: &str) -> Result<Vec<(String, String)>> {
    let (command, mut values) = (command(), Vec::<(String, String)>::new());
    let settings = || command.get_arguments().filter(|setting| setting.get_id() != "config");
    // The error's own text quotes the line, which may hold a password.
    let line_of = |error: &toml::de::Error| text[..error.span().map_or(0, |span| span.start)].split('\n').count();
    let table: toml::Table = text.parse().map_err(|error| anyhow!("line {}: {}", line_of(&error), error.message()))?;
    for (key, value) in table {
        let name = key.to_ascii_lowercase().replace('-', "_");
        let Some(setting) = settings().find(|setting| setting.get_id() == &name) else {
            let known: Vec<_> = settings().map(|setting| setting.get_id().as_str()).collect();
            bail!("unknown setting '{key}'; the settings are {}", known.join(", "));
        };
        let value = match value {
            toml::Value::String(text) => text,
            toml::Value::Array(_) | toml::Value::Table(_) => bail!("'{key}' takes a single value"),
            other => other.to_string(),
        };
        check(setting, &value).with_context(|| format!("'{key}' is not valid"))?;
        if values.iter().any(|(earlier, _)| *earlier == name) {
            bail!("'{name}' is set twice");
        }
        values.push((name, value));
    }
    Ok(values)
}

/// Gives a value to the setting's own parser.
fn check(setting: &Arg, value: &str) -> Result<()> {
    let alone = Command::new("settings").no_binary_name(true).arg(setting.clone());
    let parsed = alone.try_get_matches_from([format!("--{}={value}", setting.get_long().unwrap_or_default())]);
    parsed.map(drop).map_err(|error| {
        match (std::error::Error::source(&error), error.get(clap::error::ContextKind::ValidValue)) {
            (Some(cause), _) => anyhow!("{cause}"),
            (_, Some(choices)) if !choices.to_string().is_empty() => anyhow!("write one of {choices}"),
            _ => anyhow!("{}", error.kind()),
        }
    })
}

fn default_threads() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get).min(16)
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let addresses =
        text.to_socket_addrs().map_err(|error| format!("{error}; write HOST:PORT, such as 127.0.0.1:8080"))?;
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "the name has no address".into())
}

fn web_address(text: &str) -> Result<String, &'static str> {
    let url = reqwest::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.map(|url| url.as_str().trim_end_matches('/').into()).ok_or("write an address such as https://anser.example.com")
}

fn time_within(least: &'static str, most: &'static str) -> impl Fn(&str) -> Result<Duration, String> + Clone {
    move |text| {
        let parse = |text| humantime::parse_duration(text).map_err(|error| error.to_string());
        let time = parse(text)?;
        (parse(least)?..=parse(most)?)
            .contains(&time)
            .then_some(time)
            .ok_or(format!("it must be from {least} to {most}"))
    }
}

fn size_within(least: ByteSize, most: ByteSize) -> impl Fn(&str) -> Result<u64, String> + Clone {
    move |text| match text.parse::<ByteSize>() {
        Ok(size) if (least..=most).contains(&size) => Ok(size.as_u64()),
        _ => Err(format!("write a size from {least} to {most}, such as 256MiB")),
    }
}
