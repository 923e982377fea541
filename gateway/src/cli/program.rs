//! The options of `deploy` that say how a version's code is run.

use anser_client::types::{Mount, Preset, Program};

use super::workloads::setup;

#[derive(clap::Args)]
#[group(id = "program")]
#[command(next_help_heading = "For Python models and own servers")]
pub struct Options {
    /// An OCI image [default: the server's]
    #[arg(long)]
    image: Option<String>,
    /// The secret that holds USER:PASSWORD for its registry
    #[arg(long, value_name = "SECRET", requires = "image")]
    image_secret: Option<String>,
    /// One that `anser environments` lists, instead of installing anything
    #[arg(long, value_name = "NAME", conflicts_with = "image")]
    environment: Option<String>,
    /// The image has what requirements.txt, or the framework, needs
    #[arg(long)]
    no_install: bool,
    /// A variable
    #[arg(long, short, value_name = "NAME=VALUE", value_parser = setup::variable)]
    env: Vec<(String, String)>,
    /// A variable that holds a secret. Without a name of its own it has the secret's
    #[arg(long, value_name = "[VARIABLE=]SECRET")]
    secret: Vec<String>,
    /// A volume, by default at /volumes/NAME
    #[arg(long, short, value_name = "NAME[:PATH][:ro]", value_parser = setup::mount)]
    volume: Vec<Mount>,
    /// Run vllm or llama.cpp, with COMMAND as further arguments
    #[arg(long, value_name = "NAME", value_parser = super::word::<Preset>)]
    preset: Option<Preset>,
    /// Where the server listens. With --image and no command, the image's entry point runs [default: 8000]
    #[arg(long)]
    port: Option<u16>,
    /// The server is ready once this gives a success [default: /health]
    #[arg(long, value_name = "PATH")]
    health_path: Option<String>,
    /// The server speaks OpenAI's API, and is billed by the token
    #[arg(long)]
    openai: bool,
    /// How many requests a replica of the server gets at once [default: 64, or the preset's]
    #[arg(long, value_name = "N")]
    concurrency: Option<u32>,
    /// The most tokens to generate for a request that names no maximum [default: 4096]
    #[arg(long, value_name = "N")]
    max_tokens: Option<u32>,
    /// What starts a server of your own
    #[arg(last = true)]
    command: Vec<String>,
}

impl Options {
    /// With no files, an image can only be a server.
    pub fn into_program(self, has_files: bool) -> Option<Program> {
        let is_bare_image = !has_files && self.image.is_some() && self.preset.is_none();
        let program = Program {
            preset: self.preset,
            command: self.command,
            port: self.port.or(is_bare_image.then_some(8000)),
            health_path: self.health_path,
            openai: self.openai.then_some(true),
            concurrency: self.concurrency,
            max_tokens: self.max_tokens,
            install: self.no_install.then_some(false),
            image: self.image,
            image_secret: self.image_secret,
            environment: self.environment,
            variables: self.env.into_iter().collect(),
            secrets: setup::secrets(&self.secret),
            volumes: self.volume,
        };
        Some(program).filter(|program| *program != Program::default())
    }
}

pub fn is_server(program: &Program) -> bool {
    program.preset.is_some() || !program.command.is_empty() || program.port.is_some()
}
