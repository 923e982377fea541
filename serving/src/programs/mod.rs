//! Versions that run code: Python handlers, frameworks' files, and tenants' own servers.
//!
//! Each replica is a process in a sandbox or a pod of its own. A handler is then one more worker to the batcher. A
//! server gets its requests as they are, through [`crate::servers`].

mod command;
mod handler;
mod install;
mod launch;
mod log;

use anser_base::{Code, Name, Result, TenantId};
use anser_provisioner::{KEEPER_PORT, Setup};
use anser_tenants::{Member, Permission};
pub(crate) use launch::{Launch, Running, for_callers};
pub(crate) use log::Logs;
use sea_orm::FromJsonQueryResult;
use serde::{Deserialize, Serialize};

use crate::{Engine, Serving};

const DEFAULT_PORT: u16 = 8000;
const DEFAULT_MAX_TOKENS: u32 = 4096;
const MAX_CONCURRENCY: u32 = 4096;
const MAX_PATH_BYTES: usize = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Preset {
    Vllm,
    LlamaCpp,
}

/// What a tenant says with an upload. The rest follows from the files.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct NewProgram {
    pub preset: Option<Preset>,
    pub command: Vec<String>,
    pub port: Option<u16>,
    pub health_path: Option<String>,
    pub speaks_openai: Option<bool>,
    pub concurrency: Option<u32>,
    pub max_tokens: Option<u32>,
    pub installs: Option<bool>,
    /// Its resources are the endpoint's to choose.
    pub setup: Setup,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromJsonQueryResult)]
pub struct Program {
    pub engine: Engine,
    pub setup: Setup,
    pub installs: bool,
    /// What is installed for it, unless that is nothing.
    requirements: Option<String>,
    pub server: Option<Server>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Server {
    pub preset: Option<Preset>,
    /// With a preset, further arguments.
    pub command: Vec<String>,
    pub port: u16,
    pub health_path: String,
    /// How many requests a replica gets at once.
    pub concurrency: u32,
    /// For a request that names no maximum.
    pub max_tokens: u32,
}

fn require(holds: bool, otherwise: impl Into<String>) -> Result<()> {
    holds.then_some(()).ok_or_else(|| Code::InvalidRequest.because(otherwise))
}

impl NewProgram {
    pub fn is_server(&self) -> bool {
        self.preset.is_some() || !self.command.is_empty() || self.port.is_some()
    }

    /// Code can pass on all that it is given, so giving it these takes the right to read them.
    pub(crate) fn check_allowed(&self, by: &Member) -> Result<()> {
        let Setup { secrets, image_secret, environment, mounts, .. } = &self.setup;
        let is_plain = secrets.is_empty() && image_secret.is_none() && environment.is_none() && mounts.is_empty();
        if is_plain { Ok(()) } else { by.require(Permission::Run, None) }
    }

    /// Fills in the defaults. `requirements` is the text of the upload's own file.
    pub(crate) fn settle(mut self, engine: Engine, requirements: Option<String>) -> Result<Option<Program>> {
        if !engine.runs_code() {
            let why =
                "an ONNX or XGBoost model runs no code, and so takes no image, variables or other part of a program";
            return require(Self { installs: None, ..self } == Self::default(), why).map(|()| None);
        }
        self.setup.check_for_process(&self.command)?;
        let installs = self.installs.unwrap_or(self.setup.environment.is_none());
        require(!installs || self.setup.environment.is_none(), "name an environment or have one installed, not both")?;
        let (setup, server) = (self.setup.clone(), self.into_server(engine)?);
        // An image's own entry point would not look in an environment.
        let can_use_them = server.as_ref().is_none_or(|it| it.preset.is_some() || !it.command.is_empty());
        let requirements = requirements.or(engine.requirements().map(|(list, _)| list.into()));
        let lists_any = |text: &String| text.lines().map(str::trim).any(|it| !it.is_empty() && !it.starts_with('#'));
        let requirements = requirements.filter(|text| installs && can_use_them && lists_any(text));
        Ok(Some(Program { engine, setup, installs, requirements, server }))
    }

    fn into_server(self, engine: Engine) -> Result<Option<Server>> {
        let Self { mut preset, command, port, health_path, speaks_openai, concurrency, max_tokens, setup, .. } = self;
        if !engine.is_server() {
            let is_plain = health_path.is_none() && speaks_openai != Some(true) && concurrency.or(max_tokens).is_none();
            let why =
                "health_path, openai, concurrency and max_tokens are for a server; give a command, a port or a preset";
            return require(is_plain, why).map(|()| None);
        }
        if preset.is_none() && command.is_empty() && port.is_none() {
            // Only its file has made it a server.
            preset = Some(Preset::LlamaCpp);
        }
        require(
            preset.is_some() || !command.is_empty() || setup.image.is_some(),
            "a server needs a command or an image",
        )?;
        require(preset.is_none() || speaks_openai != Some(false), "a preset's server speaks OpenAI's API")?;
        let server = Server {
            preset,
            command,
            port: port.unwrap_or(DEFAULT_PORT),
            health_path: health_path.unwrap_or_else(|| "/health".into()),
            concurrency: concurrency.unwrap_or(match preset {
                Some(Preset::LlamaCpp) => 4,
                Some(Preset::Vllm) => 256,
                None => 64,
            }),
            max_tokens: max_tokens.unwrap_or(DEFAULT_MAX_TOKENS),
        };
        server.check().map(|()| Some(server))
    }
}

impl Server {
    fn check(&self) -> Result<()> {
        let Self { port, health_path: path, concurrency, max_tokens, .. } = self;
        require(*port >= 1024 && *port != KEEPER_PORT, format!("port must be 1024 or more, and not {KEEPER_PORT}"))?;
        let is_path = path.starts_with('/') && path.parse::<hyper::http::uri::PathAndQuery>().is_ok();
        require(is_path && path.len() <= MAX_PATH_BYTES, "health_path must be a path such as /health")?;
        require(
            (1..=MAX_CONCURRENCY).contains(concurrency),
            format!("concurrency must be from 1 to {MAX_CONCURRENCY}"),
        )?;
        require(*max_tokens > 0, "max_tokens must be at least 1")
    }
}

impl Serving {
    pub fn bills_code_by_time(&self) -> bool {
        self.settings.bills_code_by_time
    }

    pub fn check_environment_unused(&self, tenant: TenantId, name: &Name) -> Result<()> {
        self.check_unused(tenant, name, |program| program.environment().is_ok_and(|own| own.as_ref() == Some(name)))
    }

    pub fn check_volume_unused(&self, tenant: TenantId, name: &Name) -> Result<()> {
        self.check_unused(tenant, name, |program| program.setup.mounts.iter().any(|mount| mount.volume == *name))
    }

    fn check_unused(&self, tenant: TenantId, what: &Name, needs: impl Fn(&Program) -> bool) -> Result<()> {
        let pool = self.pool(tenant);
        let routes = pool.routes.read();
        let mut revisions = routes.values().flat_map(|routing| routing.routes()).map(|route| &route.revision);
        let user = revisions.find(|revision| revision.program().is_some_and(&needs));
        user.map_or(Ok(()), |it| Err(Code::InUse.because(format!("{what} is needed by the endpoint {}", it.name))))
    }
}
