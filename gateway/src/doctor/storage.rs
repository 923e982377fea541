//! The data folder, the database, the bucket and Redis.

use std::{fs::File, os::unix::fs::MetadataExt, path::Path};

use anser_base::{Blobs, Database, Keyring, secret};
use anser_bus::Bus;
use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use object_store::ObjectStoreExt;
use rustix::fs::Access;

use super::{Report, in_time};
use crate::{
    server::{DATABASE, LOCK, MIGRATED_DATABASE, store},
    settings::{Settings, StorageSettings},
};

const FULL: ByteSize = ByteSize::mib(16);
const NEARLY_FULL: ByteSize = ByteSize::gib(1);

/// Returns whether a server is using it.
pub(super) fn check_data_folder(report: &mut Report, folder: &Path) -> bool {
    const CHECK: &str = "data folder";
    let absolute = std::path::absolute(folder).unwrap_or_default();
    let (nearest, shown) = (absolute.ancestors().find(|it| it.exists()).unwrap_or(folder), absolute.display());
    let is_serving = File::open(folder.join(LOCK)).is_ok_and(|lock| lock.try_lock_shared().is_err());
    let free = || {
        ensure!(nearest.is_dir(), "{} is not a folder", nearest.display());
        rustix::fs::access(nearest, Access::WRITE_OK | Access::EXEC_OK)
            .with_context(|| format!("cannot write to {}", nearest.display()))?;
        Ok(rustix::fs::statvfs(nearest).map(|disk| ByteSize(disk.f_bavail * disk.f_frsize))?)
    };
    let make_room = "make room on that disk; requests that cannot be recorded are refused";
    match free() {
        Err(error) => report.fail(CHECK, error, "run this as the server's user, or set data_dir"),
        Ok(free) if free < FULL => report.fail(CHECK, format!("{shown} has {free} free"), make_room),
        Ok(free) if free < NEARLY_FULL => report.warn(CHECK, format!("{shown} has only {free} free"), make_room),
        Ok(free) if !folder.exists() => report.ok(CHECK, format!("{shown} will be made, with {free} free")),
        Ok(free) => {
            report.ok(CHECK, format!("{shown} has {free} free{}", if is_serving { ", and a server" } else { "" }))
        }
    }
    is_serving
}

pub(super) async fn check_database(report: &mut Report, settings: &Settings) {
    const CHECK: &str = "database";
    let (storage, folder) = (&settings.storage, settings.data_dir());
    if storage.database_url.is_none() && ![DATABASE, MIGRATED_DATABASE].iter().any(|it| folder.join(it).exists()) {
        report.ok(CHECK, "SQLite's file will be made at the first start");
        return check_master_key(report, storage, folder, None).await;
    }
    let database = match in_time(store::connect(storage, folder)).await {
        Ok(database) => database,
        Err(error) => {
            return report.fail(CHECK, error, "check database_url, and that the server runs and lets this user in");
        }
    };
    let kind = if database.is_postgres() { "PostgreSQL" } else { "SQLite" };
    match tokio::try_join!(database.steps_behind(&store::SCHEMAS), database.is_in_use()) {
        Err(error) => return report.fail(CHECK, error, "use the version of anser that last opened it"),
        Ok((_, false)) => {
            report.ok(CHECK, format!("{kind} answers, and will be set up at the first start"));
            return check_master_key(report, storage, folder, None).await;
        }
        Ok((0, true)) => report.ok(CHECK, format!("{kind} answers, and is of this version")),
        Ok(_) => {
            report.warn(CHECK, format!("{kind} answers, and will be upgraded at the next start"), "back it up first")
        }
    }
    if let Err(error) = anser_billing::check_currency(database.read(), settings.billing.rules().currency).await {
        report.fail("settings", error, "set currency as it was at the first start");
    }
    check_master_key(report, storage, folder, Some(&database)).await;
    if let (Ok(key), Ok(bucket @ Some(_))) = (store::master_key(storage, folder), storage.bucket())
        && let Ok(installation) = store::installation(&database, &key).await
    {
        let is_ours = async {
            Blobs::in_folder(&std::env::temp_dir())?.with_bucket(bucket).check_owner(&installation).await?;
            Ok("it has this installation's files")
        };
        report.note("bucket", in_time(is_ours).await, "set s3_url as the other gateways have it");
    }
}

async fn check_master_key(report: &mut Report, storage: &StorageSettings, folder: &Path, used: Option<&Database>) {
    const CHECK: &str = "master key";
    let file = storage.master_key_file(folder);
    let fits = async {
        let Some(database) = used else {
            let is_there = file.exists().then(|| store::master_key(storage, folder)).transpose()?.is_some();
            return Ok(if is_there { "it can be read" } else { "it will be made at the first start" });
        };
        Keyring::read(database.read(), &store::master_key(storage, folder)?).await?;
        Ok("it opens the database's keys")
    };
    report.note(CHECK, fits.await, "copy master.key from another gateway or from a backup");
    if file.metadata().is_ok_and(|it| it.mode() & 0o004 != 0) {
        report.warn(CHECK, "every user of this machine may read it", format!("chmod 600 {}", file.display()));
    }
}

pub(super) async fn check_bucket_and_redis(report: &mut Report, storage: &StorageSettings) {
    if let Some(bucket) = storage.bucket().transpose() {
        let round_trip = async {
            let (bucket, key) = (bucket?, format!("partial/doctor-{}", hex::encode(secret::random::<8>())).into());
            bucket.put(&key, "trial".into()).await.context("cannot write")?;
            bucket.get(&key).await.context("cannot read")?;
            bucket.list_with_delimiter(None).await.context("cannot list")?;
            bucket.delete(&key).await.context("cannot delete")?;
            Ok("it can be written, read, listed and deleted from")
        };
        let advice = "check that the bucket exists, and s3_endpoint, s3_region and the keys";
        report.note("bucket", in_time(round_trip).await, advice);
    }
    if let Some(url) = &storage.redis_url {
        let advice = "check redis_url, and that its user may subscribe and publish to the channels anser:*";
        report.note("redis", in_time(converse(url)).await, advice);
    }
}

async fn converse(url: &str) -> Result<&'static str> {
    Ok(Bus::new(url, "anser:doctor".into())?.check().await.map(|()| "it passes messages on")?)
}
