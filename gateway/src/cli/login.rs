//! `anser login`, with a key or through the browser, and `anser logout`.

use std::{io::IsTerminal, path::Path, time::Duration};

use anser_base::Sha256;
use anser_client::{Client, Error, types::User};
use anser_tenants::{SIGN_IN_PREFIX, Secret};
use anyhow::{Context, Result, bail};

use super::{
    Output,
    access::describe_identity,
    profile::{self, DEFAULT_URL, Profile},
    read_text,
};

const MAX_KEY_BYTES: u64 = 64 << 10;
const APPROVAL_TIMEOUT: Duration = Duration::from_mins(10);
const POLL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Login {
    /// The server's address
    #[arg(long, env = "ANSER_URL", default_value = DEFAULT_URL)]
    url: String,
    /// Ask for a key. One that is piped in is read without this
    #[arg(long)]
    with_key: bool,
    /// Sign in through the browser, which is the default on a terminal
    #[arg(long, conflicts_with = "with_key")]
    browser: bool,
    /// Which of your tenants to act for [default: the one that you joined last, or none for an operator]
    #[arg(long, env = "ANSER_TENANT", value_name = "NAME")]
    tenant: Option<String>,
}

impl Login {
    pub async fn run(self, out: Output) -> Result<()> {
        let on_terminal = std::io::stdin().is_terminal();
        let (api_key, tenant) = if self.browser || on_terminal && !self.with_key {
            let (secret, user) = through_browser(&self.url, on_terminal).await?;
            let first = user.tenants.into_iter().next().filter(|_| !user.operator).map(|tenant| tenant.name);
            (secret.expose().into(), self.tenant.or(first))
        } else if on_terminal {
            (rpassword::prompt_password(format!("API key for {}: ", self.url))?, self.tenant)
        } else {
            (read_text(Path::new("-"), MAX_KEY_BYTES)?, self.tenant)
        };
        let client = Client::new(&self.url, &api_key)?.for_tenant(tenant.as_deref());
        let identity = client.whoami().await?;
        let file = Profile { url: client.url().into(), api_key: api_key.trim().into(), tenant }.save()?;
        out.show(&identity, |identity| format!("{}\nSaved in {}", describe_identity(identity), file.display()))
    }
}

/// The link has only the secret's hash. Once someone approves that, the secret is a sign-in of theirs.
async fn through_browser(url: &str, opens: bool) -> Result<(Secret, User)> {
    let secret = Secret::generate(SIGN_IN_PREFIX);
    let (client, hash) = (Client::new(url, secret.expose())?, hex::encode(Sha256::of(&[secret.expose().as_bytes()])));
    let machine =
        rustix::system::uname().nodename().to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let link = format!("{}/command-line#sha256={hash}&device={machine}", client.url());
    let approved = async || match client.user().await {
        Err(Error::Refused { status: 401, .. }) => Ok(None),
        other => other.map(Some),
    };
    // Nobody should be sent to a server that is not there.
    approved().await?;
    let code = format!("{}-{}", &hash[..4], &hash[4..8]).to_uppercase();
    eprintln!("Open this link in any browser, and approve the code {code}:\n\n  {link}\n");
    if opens {
        let _ = open::that_detached(&link);
    }
    let deadline = tokio::time::Instant::now() + APPROVAL_TIMEOUT;
    while tokio::time::Instant::now() < deadline {
        tokio::time::sleep(POLL_INTERVAL).await;
        if let Some(user) = approved().await? {
            return Ok((secret, user));
        }
    }
    bail!("nobody approved it within {}", humantime::format_duration(APPROVAL_TIMEOUT))
}

/// A sign-in is ended at the server too. A key may be in use elsewhere, so it is only forgotten.
pub async fn log_out(out: Output) -> Result<()> {
    let sign_in = Profile::load().ok().flatten().filter(|saved| saved.api_key.starts_with(SIGN_IN_PREFIX));
    profile::forget()?;
    if let Some(Profile { url, api_key, .. }) = sign_in {
        match Client::new(&url, &api_key)?.revoke_sign_in("current").await {
            Ok(()) | Err(Error::Refused { status: 401, .. }) => {}
            failed => failed.context("the sign-in is forgotten here, but not ended; revoke it in the portal")?,
        }
    }
    out.done("Logged out.".into())
}
