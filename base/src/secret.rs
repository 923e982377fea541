//! Randomness, and secrets that are kept in files rather than in the database.

use std::{
    fs,
    io::{self, Read, Write},
    path::Path,
};

use aws_lc_rs::{
    aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey},
    hmac,
};

use crate::{Error, Keyring, Result};

pub fn random<const BYTES: usize>() -> [u8; BYTES] {
    let mut bytes = [0; BYTES];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}

/// Replaces a file in one durable step, readable by its owner alone (mode 0600).
pub fn write_private(path: &Path, contents: &[u8]) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(contents)?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    fs::File::open(folder)?.sync_all()
}

/// Reads `path`, after filling it from `make` if it does not exist.
pub fn read_or_create(path: &Path, make: impl FnOnce() -> Vec<u8>) -> io::Result<Vec<u8>> {
    if !path.try_exists()? {
        write_private(path, &make())?;
    }
    fs::read(path)
}

/// The installation's one secret outside the database. It opens the [`Keyring`].
#[derive(Clone)]
pub struct MasterKey([u8; Self::BYTES]);

impl MasterKey {
    const BYTES: usize = 32;
    const PURPOSE: &str = "the keyring";

    pub fn generate() -> Self {
        Self(random())
    }

    pub fn read(path: &Path) -> io::Result<Self> {
        let wrong_size = |_| io::Error::other(format!("it must hold exactly {} bytes", Self::BYTES));
        let mut bytes = Vec::new();
        fs::File::open(path)?.take(Self::BYTES as u64 + 1).read_to_end(&mut bytes)?;
        bytes.try_into().map(Self).map_err(wrong_size)
    }

    pub fn save(&self, path: &Path) -> io::Result<()> {
        write_private(path, &self.0)
    }

    pub(crate) fn seal_key(&self, key: Vec<u8>, context: &[u8]) -> Result<Vec<u8>> {
        seal(&derive(&self.0, Self::PURPOSE), key, context)
    }

    pub(crate) fn open_key(&self, sealed: Vec<u8>, context: &[u8]) -> Option<Vec<u8>> {
        open(&derive(&self.0, Self::PURPOSE), sealed, context)
    }
}

/// Encrypts what is kept in the database. What is sealed opens only with the same `context`, such as its row's id.
pub struct Sealer {
    keyring: Keyring,
    purpose: &'static str,
}

impl Sealer {
    pub fn new(keyring: &Keyring, purpose: &'static str) -> Self {
        Self { keyring: keyring.clone(), purpose }
    }

    pub fn seal(&self, secret: Vec<u8>, context: &[u8]) -> Result<Vec<u8>> {
        seal(&self.keyring.generations()[0].derive(self.purpose), secret, context)
    }

    pub fn open(&self, sealed: Vec<u8>, context: &[u8]) -> Result<Vec<u8>> {
        self.try_open(sealed, context).ok_or_else(|| Error::internal("a stored secret cannot be decrypted"))
    }

    /// For what comes back from a caller, who may have made it up.
    pub fn try_open(&self, sealed: Vec<u8>, context: &[u8]) -> Option<Vec<u8>> {
        self.keyring.generations().iter().find_map(|key| open(&key.derive(self.purpose), sealed.clone(), context))
    }

    /// The same secret under the newest key.
    pub fn reseal(&self, sealed: Vec<u8>, context: &[u8]) -> Result<Vec<u8>> {
        self.seal(self.open(sealed, context)?, context)
    }
}

pub(crate) fn derive(key: &[u8], purpose: &str) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), purpose.as_bytes()).as_ref().to_vec()
}

fn seal(key: &[u8], mut secret: Vec<u8>, context: &[u8]) -> Result<Vec<u8>> {
    let (key, nonce) = (LessSafeKey::new(UnboundKey::new(&AES_256_GCM, key).map_err(Error::internal)?), random());
    let sealed = key.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(context), &mut secret);
    sealed.map_err(Error::internal)?;
    secret.extend(nonce);
    Ok(secret)
}

fn open(key: &[u8], mut sealed: Vec<u8>, context: &[u8]) -> Option<Vec<u8>> {
    let key = LessSafeKey::new(UnboundKey::new(&AES_256_GCM, key).ok()?);
    let (sealed, nonce) = sealed.split_last_chunk_mut::<NONCE_LEN>()?;
    Some(key.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(context), sealed).ok()?.to_vec())
}
