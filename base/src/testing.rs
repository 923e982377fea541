//! Empty databases of both kinds, for the domain crates' store tests.
#![expect(clippy::unwrap_used)]

use std::path::Path;

use sea_orm::ConnectionTrait;

use crate::{Clock, Database, secret::MasterKey};

/// Set by `make test` to a PostgreSQL server in which tests may create databases.
const POSTGRES_URL: &str = "ANSER_TEST_POSTGRES_URL";

pub struct Store {
    pub database: Database,
    pub clock: Clock,
    pub master_key: MasterKey,
    folder: tempfile::TempDir,
}

impl Store {
    pub async fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self::new(Database::sqlite(&folder.path().join("test.db")).await.unwrap(), folder)
    }

    /// `None` if there is no server, which in CI is a failure.
    pub async fn postgres() -> Option<Self> {
        let Ok(url) = std::env::var(POSTGRES_URL) else {
            assert!(!std::env::var("CI").is_ok_and(|ci| ci == "true"), "{POSTGRES_URL} must be set in CI");
            eprintln!("skipped: {POSTGRES_URL} is not set; `make test` starts PostgreSQL and sets it");
            return None;
        };
        let name = format!("test_{}", uuid::Uuid::now_v7().simple());
        let server = Database::postgres(&url).await.unwrap();
        server.read().execute_unprepared(&format!("CREATE DATABASE {name}")).await.unwrap();
        let database = Database::postgres(&format!("{}/{name}", url.rsplit_once('/').unwrap().0)).await.unwrap();
        Some(Self::new(database, tempfile::tempdir().unwrap()))
    }

    fn new(database: Database, folder: tempfile::TempDir) -> Self {
        Self {
            database,
            folder,
            master_key: MasterKey::generate(),
            clock: Clock::stopped_at("2026-01-15T12:00:00Z".parse().unwrap()),
        }
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }
}

/// Turns each `async fn(Store)` into a test on SQLite and a test on PostgreSQL.
#[macro_export]
macro_rules! store_tests {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn sqlite() {
                super::$test($crate::testing::Store::sqlite().await).await;
            }

            #[tokio::test]
            async fn postgres() {
                if let Some(store) = $crate::testing::Store::postgres().await {
                    super::$test(store).await;
                }
            }
        }
    )*};
}
