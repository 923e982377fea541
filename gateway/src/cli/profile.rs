//! Which server the client commands call, with which key, and for which tenant.

use std::{fs, io::ErrorKind, path::PathBuf};

use anser_client::Client;
use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::read_text;

pub const DEFAULT_URL: &str = "http://127.0.0.1:8080";
const MAX_FILE_BYTES: u64 = 64 << 10;

#[derive(Serialize, Deserialize)]
pub struct Profile {
    pub url: String,
    /// Or a user's sign-in.
    pub api_key: String,
    pub tenant: Option<String>,
}

impl Profile {
    pub fn load() -> Result<Option<Self>> {
        let Some(file) = file().ok().filter(|file| file.exists()) else { return Ok(None) };
        // The parser's message would quote the key.
        let profile = toml::from_str(&read_text(&file, MAX_FILE_BYTES)?).ok();
        profile.map(Some).with_context(|| format!("{} is damaged: run `anser login` again", file.display()))
    }

    pub fn save(&self) -> Result<PathBuf> {
        let (file, text) = (file()?, toml::to_string(self)?);
        let saved = file
            .parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| anser_base::secret::write_private(&file, text.as_bytes()));
        saved.with_context(|| format!("cannot write {}", file.display())).map(|()| file)
    }
}

pub fn forget() -> Result<()> {
    match fs::remove_file(file()?) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
        _ => Ok(()),
    }
}

/// The environment ranks above the profile, but the saved key goes only to the server that it was saved for.
pub fn client() -> Result<Client> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
    let (url, key, tenant) = (variable("ANSER_URL"), variable("ANSER_API_KEY"), variable("ANSER_TENANT"));
    let saved = if url.is_some() && key.is_some() { None } else { Profile::load()? };
    let url = url.as_deref().or(saved.as_ref().map(|saved| saved.url.as_str())).unwrap_or(DEFAULT_URL);
    if let Some(key) = key {
        return Ok(Client::new(url, &key)?.for_tenant(tenant.as_deref()));
    }
    let Some(saved) = &saved else { bail!("there is no key: run `anser login`, or set ANSER_API_KEY") };
    let client = Client::new(url, &saved.api_key)?;
    if client.url() != saved.url {
        bail!("the saved key is for {}, not {url}: run `anser login`, or set ANSER_API_KEY", saved.url);
    }
    Ok(client.for_tenant(tenant.as_deref().or(saved.tenant.as_deref())))
}

fn file() -> Result<PathBuf> {
    Ok(dirs::config_dir().context("there is no home folder")?.join("anser/profile.toml"))
}
