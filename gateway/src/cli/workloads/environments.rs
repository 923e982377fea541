use anser_client::{
    Client,
    types::{Environment, EnvironmentState, NewEnvironment, WorkloadKind},
};
use anyhow::{Result, ensure};
use bytesize::ByteSize;

use super::{follow, setup::Base};
use crate::cli::output::{self, Output};

const HEAD: [&str; 5] = ["NAME", "STATE", "IMAGE", "SHARED", "REASON"];

#[derive(clap::Subcommand)]
pub enum Command {
    /// List your environments, and the shared ones
    List,
    /// Create an environment, and wait until it is built
    Create {
        name: String,
        #[command(flatten)]
        base: Base,
        /// The room for what is installed [default: 20Gi]
        #[arg(long)]
        size: Option<ByteSize>,
    },
    /// Show an environment
    Show { name: String },
    /// Print the log of its build
    Logs(follow::Logs),
    /// Delete an environment
    Delete { name: String },
    /// Offer a tenant's environment to all tenants, as the operator
    Share { tenant: String, name: String },
    /// Take that back
    Unshare { tenant: String, name: String },
}

impl Command {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let environment = match self {
            Self::List => return out.list(client.environments().await?, HEAD, row),
            Self::Logs(logs) => return logs.print(client, WorkloadKind::Build).await,
            Self::Create { name, base, size } => {
                let new = NewEnvironment { size_bytes: size.map(|size| size.as_u64()), ..base.environment(name)? };
                let built = follow::build(client, &client.create_environment(&new).await?.name).await?;
                ensure!(built.state != EnvironmentState::Failed, "{}", built.reason.unwrap_or_default());
                built
            }
            Self::Show { name } => client.environment(&name).await?,
            Self::Share { tenant, name } => client.share_environment(&tenant, &name).await?,
            Self::Delete { name } => {
                client.delete_environment(&name).await?;
                return out.done(format!("Deleted {name}."));
            }
            Self::Unshare { tenant, name } => {
                client.unshare_environment(&tenant, &name).await?;
                return out.done(format!("{name} is no longer shared."));
            }
        };
        out.show(&environment, |it| output::table(HEAD, [row(it)]))
    }
}

fn row(it: &Environment) -> [String; 5] {
    let (image, shared) =
        (it.image.clone().unwrap_or_else(|| "the default".into()), if it.shared { "yes" } else { "no" });
    [it.name.clone(), output::word(it.state), image, shared.into(), it.reason.clone().unwrap_or_default()]
}
