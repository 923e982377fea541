//! Argon2id, off the threads that serve requests.

use std::{ops::RangeInclusive, sync::Arc, time::Duration};

use anser_base::{Code, Error, Result};
use argon2::{Argon2, PasswordHasher, PasswordVerifier};
use tokio::sync::Semaphore;
use unicode_normalization::UnicodeNormalization;

const CHARACTERS: RangeInclusive<usize> = 12..=256;
/// Each takes a core and 19 MiB.
const AT_ONCE: usize = 2;
const LONGEST_WAIT: Duration = Duration::from_secs(10);

pub(crate) struct Hasher(Arc<Semaphore>);

impl Default for Hasher {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(AT_ONCE)))
    }
}

impl Hasher {
    pub async fn hash(&self, password: &str) -> Result<String> {
        if !CHARACTERS.contains(&password.chars().count()) {
            let (least, most) = CHARACTERS.into_inner();
            return Err(Code::InvalidRequest
                .because(format!("a password has {least} to {most} characters"))
                .at("password"));
        }
        let hash = self.run(password, |typed| Argon2::default().hash_password(typed).map(|hash| hash.to_string()));
        hash.await?.map_err(Error::internal)
    }

    /// It takes as long without a hash, so the time does not tell who has an account.
    pub async fn matches(&self, password: &str, hash: Option<String>) -> Result<bool> {
        if password.chars().count() > *CHARACTERS.end() {
            return Ok(false);
        }
        self.run(password, move |typed| match hash {
            Some(hash) => Argon2::default().verify_password(typed, hash.as_str()).is_ok(),
            None => {
                std::hint::black_box(Argon2::default().hash_password(typed).ok());
                false
            }
        })
        .await
    }

    async fn run<T: Send + 'static>(
        &self,
        password: &str,
        work: impl FnOnce(&[u8]) -> T + Send + 'static,
    ) -> Result<T> {
        let busy = |_| Code::RateLimited.because("too many people are signing in just now").retry_after(LONGEST_WAIT);
        let turn = tokio::time::timeout(LONGEST_WAIT, Arc::clone(&self.0).acquire_owned()).await.map_err(busy)?;
        // Keyboards differ in how they compose an accent.
        let typed: String = password.nfkc().collect();
        let work = move || {
            let _turn = turn;
            work(typed.as_bytes())
        };
        tokio::task::spawn_blocking(work).await.map_err(Error::internal)
    }
}
