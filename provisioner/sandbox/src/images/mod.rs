//! OCI images, unpacked for each tenant apart.

mod layers;
mod registry;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs::{self, File},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use anser_base::{Code, Error, Result, TenantId};
use anser_outbound::Outbound;
use anser_provisioner::Image;
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::sync::OwnedMutexGuard;
use tokio_util::sync::CancellationToken;

use self::registry::{Config, Manifest, Repository};
use crate::disks;

const KEPT_FOR: Duration = Duration::from_hours(7 * 24);
const KEPT_PER_TENANT: usize = 20;
/// In a run's folder, a link to its image.
const LINK: &str = "image";
const CONFIG: &str = "config";

pub struct Images {
    folder: PathBuf,
    runs: PathBuf,
    outbound: Outbound,
    /// A tenant pulls one at a time.
    turns: Mutex<HashMap<TenantId, Arc<tokio::sync::Mutex<()>>>>,
}

pub struct Pulled {
    pub root: PathBuf,
    pub variables: BTreeMap<String, String>,
    /// Its entry point, and the folder that that starts in.
    pub command: Vec<String>,
    pub directory: String,
}

impl Images {
    pub fn new(folder: &Path, outbound: Outbound) -> Self {
        Self { folder: folder.join("images"), runs: folder.join("runs"), outbound, turns: Mutex::default() }
    }

    /// The registry is always asked, as a tag may have moved or a password been withdrawn. The image is kept while `run` exists.
    pub async fn pull(&self, tenant: TenantId, image: &Image, run: &Path) -> Result<Pulled> {
        let turn = Arc::clone(self.turns.lock().entry(tenant).or_default());
        let pull = async {
            let mut repository = Repository::new(&self.outbound, image);
            let (digest, manifest) = repository.manifest().await?;
            let folder = self.folder.join(tenant.to_string()).join(digest);
            let _ = fs::remove_file(run.join(LINK));
            std::os::unix::fs::symlink(&folder, run.join(LINK))?;
            if !folder.exists() {
                let turn = turn.lock_owned().await;
                self.forget_unused().await?;
                if !folder.exists() {
                    unpack(&mut repository, &manifest, &folder, turn).await?;
                }
            }
            File::open(&folder)?.set_modified(SystemTime::now())?;
            let config: Config = serde_json::from_slice(&fs::read(folder.join(CONFIG))?).map_err(Error::internal)?;
            let pairs = config
                .env
                .iter()
                .flatten()
                .filter(|it| !it.contains('\0'))
                .filter_map(|it| it.split_once('='))
                .filter(|(name, _)| !name.is_empty());
            Ok(Pulled {
                root: folder.join("root"),
                variables: pairs.map(|(name, value)| (name.into(), value.into())).collect(),
                command: [config.entrypoint, config.cmd].into_iter().flatten().flatten().collect(),
                directory: config.working_dir.filter(|it| !it.is_empty() && !it.contains('\0')).unwrap_or("/".into()),
            })
        };
        pull.await.map_err(|error: Error| {
            Code::InvalidRequest.because(format!("the image {} cannot be pulled: {error}", image.reference))
        })
    }

    pub async fn remove_all_of(&self, tenant: TenantId) -> Result<()> {
        Ok(disks::remove(&self.folder.join(tenant.to_string())).await?)
    }

    async fn forget_unused(&self) -> Result<()> {
        let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let in_use: HashSet<_> = entries(&self.runs).filter_map(|run| fs::read_link(run.join(LINK)).ok()).collect();
        for tenant in entries(&self.folder) {
            let age = |image: &Path| {
                image.metadata().and_then(|it| it.modified()).ok().and_then(|it| it.elapsed().ok()).unwrap_or_default()
            };
            let mut images: Vec<_> = entries(&tenant).map(|image| (age(&image), image)).collect();
            images.sort();
            for (rank, (age, image)) in images.into_iter().enumerate() {
                if (rank >= KEPT_PER_TENANT || age > KEPT_FOR) && !in_use.contains(&image) {
                    // Out of the way first, so that half of one is never taken for the whole.
                    let doomed = image.with_extension("old");
                    fs::rename(&image, &doomed)?;
                    disks::remove(&doomed).await?;
                }
            }
        }
        Ok(())
    }
}

/// An image that is being unpacked. Its tenant's turn lasts until nothing is left of it.
struct Unfinished(Option<(TempDir, OwnedMutexGuard<()>)>);

impl Drop for Unfinished {
    /// Removing it can take long.
    fn drop(&mut self) {
        let rest = self.0.take();
        let _ = std::thread::Builder::new().spawn(|| drop(rest));
    }
}

async fn unpack(
    repository: &mut Repository<'_>,
    manifest: &Manifest,
    folder: &Path,
    turn: OwnedMutexGuard<()>,
) -> Result<()> {
    let parent = folder.parent().ok_or_else(|| Error::internal("an image has no folder"))?;
    fs::create_dir_all(parent)?;
    let (draft, given_up) = (tempfile::tempdir_in(parent)?, CancellationToken::new());
    let (path, _until_dropped) = (draft.path().to_owned(), given_up.clone().drop_guard());
    let (unfinished, mut room) =
        (Arc::new(Unfinished(Some((draft, turn)))), layers::Room { bytes: layers::MAX_BYTES, given_up });
    let config = serde_json::to_vec(&repository.config(manifest).await?).map_err(Error::internal)?;
    fs::write(path.join(CONFIG), config).and_then(|()| fs::create_dir(path.join("root")))?;
    for (layer, number) in manifest.layers.iter().zip(1..) {
        let file = repository.download(layer, tempfile::tempfile_in(parent)?).await?;
        let (unfinished, media_type, is_last) =
            (Arc::clone(&unfinished), layer.media_type.clone(), number == manifest.layers.len());
        let root = path.join("root");
        let apply = move || {
            let _until_done = unfinished;
            layers::apply(file, &media_type, &root, &mut room)
                .and_then(|()| if is_last { layers::open_to_all(&root) } else { Ok(()) })
                .map(|()| room)
        };
        let applied = tokio::task::spawn_blocking(apply).await.map_err(Error::internal)?;
        room = applied.map_err(|error| {
            Code::InvalidRequest.because(format!(
                "its layer {number} cannot be unpacked ({})",
                error.to_string().replace(&*parent.to_string_lossy(), "")
            ))
        })?;
    }
    Ok(fs::rename(path, folder)?)
}
