//! Randomness, and secrets that are kept in files rather than in the database.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use aws_lc_rs::{
    aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey},
    hmac,
};

use crate::{Error, Result};

pub fn random<const BYTES: usize>() -> [u8; BYTES] {
    let mut bytes = [0; BYTES];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}

/// Replaces a file in one durable step, readable by its owner alone (mode 0600).
pub fn write_private(path: &Path, contents: &[u8]) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(contents)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    fs::File::open(folder)?.sync_all()
}

/// Reads `path`, after filling it from `make` if it does not exist.
pub fn read_or_create(path: &Path, make: impl FnOnce() -> Vec<u8>) -> io::Result<Vec<u8>> {
    if !path.try_exists()? {
        write_private(path, &make())?;
    }
    fs::read(path)
}

/// The installation's one secret, from which a key for each purpose is derived.
pub struct MasterKey(hmac::Key);

impl MasterKey {
    const BYTES: usize = 32;

    pub fn generate() -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, &random::<{ Self::BYTES }>()))
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        let bytes = read_or_create(path, || random::<{ Self::BYTES }>().into())?;
        if bytes.len() != Self::BYTES {
            return Err(io::Error::other(format!("{} must hold exactly {} bytes", path.display(), Self::BYTES)));
        }
        Ok(Self(hmac::Key::new(hmac::HMAC_SHA256, &bytes)))
    }

    pub fn derive(&self, purpose: &str) -> Vec<u8> {
        hmac::sign(&self.0, purpose.as_bytes()).as_ref().to_vec()
    }
}

/// Encrypts what is kept in the database. What is sealed opens only with the same `context`, such as its row's id.
pub struct Sealer(LessSafeKey);

impl Sealer {
    pub fn new(master_key: &MasterKey, purpose: &str) -> Result<Self> {
        Ok(Self(LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &master_key.derive(purpose)).map_err(Error::internal)?)))
    }

    pub fn seal(&self, mut secret: Vec<u8>, context: &[u8]) -> Result<Vec<u8>> {
        let nonce = random::<NONCE_LEN>();
        let sealed =
            self.0.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(context), &mut secret);
        sealed.map_err(Error::internal)?;
        secret.extend(nonce);
        Ok(secret)
    }

    pub fn open(&self, sealed: Vec<u8>, context: &[u8]) -> Result<Vec<u8>> {
        let unreadable = || Error::internal("a stored secret cannot be decrypted; has the master key changed?");
        self.try_open(sealed, context).ok_or_else(unreadable)
    }

    /// For what comes back from a caller, who may have made it up.
    pub fn try_open(&self, mut sealed: Vec<u8>, context: &[u8]) -> Option<Vec<u8>> {
        let (sealed, nonce) = sealed.split_last_chunk_mut::<NONCE_LEN>()?;
        let secret = self.0.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(context), sealed);
        Some(secret.ok()?.to_vec())
    }
}
