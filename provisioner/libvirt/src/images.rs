//! The operator's disk images. A host is sent one when it first needs it.

use std::{collections::HashSet, io, path::PathBuf};

use anser_base::{Code, Error, Name, Result, Sha256, Time, Unscoped};
use anser_host_protocol::{Digest, qcow2};
use anser_provisioner::{BootImage, keeper_error};
use anser_tenants::Operator;
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use sea_orm::{ActiveModelTrait, ColumnTrait, IntoActiveModel, QueryFilter};
use tempfile::NamedTempFile;
use tokio::io::AsyncWriteExt;

use crate::{
    Libvirt,
    entity::image::{self, Column},
};

/// The image that jobs, workspaces and model workers run in. Tenants do not see it.
pub const RUNNER: &str = "anser-runner";
const ROOT: &str = "vm-images";
const DEFAULT_USER: &str = "anser";
const MAX_IMAGES: usize = 1000;
const MAX_FILE_BYTES: u64 = 256 << 30;
const MAX_DISK_BYTES: u64 = 16 << 40;
const MAX_USER_BYTES: usize = 32;

pub struct NewImage {
    pub name: Name,
    pub sha256: String,
    pub needs_bios: bool,
    pub user: Option<String>,
}

#[derive(Debug)]
pub struct Image {
    pub name: Name,
    pub boot: BootImage,
    pub file_bytes: u64,
    pub created_at: Time,
}

impl From<&image::Model> for BootImage {
    fn from(row: &image::Model) -> Self {
        let (sha256, user) = (row.sha256.clone(), row.login.clone());
        Self { sha256, disk_bytes: row.disk_bytes.cast_unsigned(), needs_bios: row.needs_bios, user }
    }
}

impl From<&image::Model> for Image {
    fn from(row: &image::Model) -> Self {
        Self {
            name: row.name.clone(),
            boot: row.into(),
            file_bytes: row.file_bytes.cast_unsigned(),
            created_at: row.created_at,
        }
    }
}

fn path(digest: impl std::fmt::Display) -> String {
    format!("{ROOT}/{digest}.qcow2")
}

fn refused(why: impl std::fmt::Display) -> Error {
    Code::InvalidRequest.because(format!("the image is refused, as {why}"))
}

impl Libvirt {
    /// Follows the table, and removes the files that it no longer has.
    pub(crate) async fn load_images(&self) -> Result<()> {
        let rows = image::Entity::everywhere().all(self.database.read()).await?;
        for entry in std::fs::read_dir(self.blobs.local_folder(&ROOT.into())).into_iter().flatten() {
            let path = entry?.path();
            let digest = path.file_stem().filter(|_| path.extension().is_some_and(|it| it == "qcow2"));
            if digest.is_some_and(|digest| rows.iter().all(|row| *digest != *row.sha256)) {
                tokio::fs::remove_file(path).await?;
            }
        }
        let kept: HashSet<_> = rows.iter().map(|row| row.sha256.clone()).collect();
        let images = rows.into_iter().map(|row| (row.name.clone(), row)).collect();
        let before = std::mem::replace(&mut *self.images.lock(), images);
        for gone in before.into_values().filter(|row| !kept.contains(&row.sha256)) {
            self.blobs.remove_all(&path(&gone.sha256).into()).await?;
        }
        Ok(())
    }

    pub(crate) fn drafts(&self) -> PathBuf {
        self.blobs.local_folder(&ROOT.into()).join("unfinished")
    }

    pub(crate) async fn image_file(&self, digest: &Digest) -> Result<PathBuf> {
        self.blobs.fetch(&path(digest).into()).await
    }

    pub(crate) fn runner_image(&self) -> Result<BootImage> {
        let lacking = format!("this server cannot run workloads in VMs until its operator adds the image {RUNNER}");
        self.images.lock().get(&Name::fixed(RUNNER)).map(Into::into).ok_or(Code::InvalidRequest.because(lacking))
    }

    pub fn images(&self, for_operator: bool) -> Vec<Image> {
        self.images.lock().values().filter(|row| for_operator || row.name.as_str() != RUNNER).map(Into::into).collect()
    }

    /// It replaces one of the same name. Disks that were made from that stay as they are.
    pub async fn put_image(
        &self,
        by: &Operator,
        new: NewImage,
        file: impl Stream<Item = io::Result<Bytes>>,
    ) -> Result<Image> {
        let (NewImage { name, sha256, needs_bios, user }, invalid) =
            (new, |why: &str| Code::InvalidRequest.because(why));
        let (digest, login) = (Digest::try_from(sha256).map_err(invalid)?, user.unwrap_or_else(|| DEFAULT_USER.into()));
        let is_plain = login.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        if !is_plain || !login.starts_with(char::is_alphabetic) || login.len() > MAX_USER_BYTES {
            return Err(invalid("a user's name is up to 32 letters, digits, '_' and '-', and starts with a letter"));
        }
        if self.images.lock().keys().filter(|other| **other != name).count() >= MAX_IMAGES {
            return Err(Code::QuotaExceeded.because(format!("a server can have {MAX_IMAGES} images")));
        }
        let (draft, file_bytes, disk_bytes) = self.receive(file, &digest).await?;

        let _alone = self.changing.lock().await;
        draft.persist(self.blobs.local_folder(&path(&digest).into())).map_err(io::Error::from)?;
        self.blobs.publish(&path(&digest).into()).await?;
        let (sha256, file_bytes, disk_bytes) = (digest.to_string(), file_bytes.cast_signed(), disk_bytes.cast_signed());
        let row =
            image::Model { name, sha256, file_bytes, disk_bytes, needs_bios, login, created_at: self.clock.now() };
        let transaction = self.database.write().await?;
        image::Entity::delete_everywhere().filter(Column::Name.eq(row.name.clone())).exec(&transaction).await?;
        let row = row.into_active_model().insert(&transaction).await?;
        self.tenants.audit(&transaction, by.actor(None), "image.put", row.name.as_str(), row.sha256.clone()).await?;
        transaction.commit().await?;
        self.load_images().await.map(|()| (&row).into())
    }

    /// With the file's size, and its disk's.
    async fn receive(
        &self,
        chunks: impl Stream<Item = io::Result<Bytes>>,
        digest: &Digest,
    ) -> Result<(NamedTempFile, u64, u64)> {
        tokio::fs::create_dir_all(self.drafts()).await?;
        let (draft, mut chunks) = (NamedTempFile::new_in(self.drafts())?, std::pin::pin!(chunks));
        let mut writer = tokio::io::BufWriter::with_capacity(1 << 20, tokio::fs::File::from(draft.reopen()?));
        let (mut length, mut hash, mut header) = (0, Sha256::default(), Vec::new());
        while let Some(chunk) = chunks.next().await.transpose().map_err(keeper_error)? {
            length += chunk.len() as u64;
            if length > MAX_FILE_BYTES {
                return Err(Code::TooLarge.because(format!("an image's file can have {} GiB", MAX_FILE_BYTES >> 30)));
            }
            header.extend(chunk.iter().take(qcow2::HEADER_BYTES - header.len()));
            hash.update(&chunk);
            writer.write_all(&chunk).await?;
        }
        writer.flush().await?;
        writer.get_ref().sync_all().await?;
        let (found, disk_bytes) = (Digest::from(hash.finish()), qcow2::disk_size(&header).map_err(refused)?);
        match disk_bytes {
            _ if found != *digest => Err(refused(format_args!("its SHA-256 is {found}, and not {digest}"))),
            1..=MAX_DISK_BYTES => Ok((draft, length, disk_bytes)),
            _ => Err(refused(format_args!("its disk is empty, or over {} TiB", MAX_DISK_BYTES >> 40))),
        }
    }

    pub async fn delete_image(&self, by: &Operator, name: &Name) -> Result<()> {
        let (_alone, transaction) = (self.changing.lock().await, self.database.write().await?);
        let delete = image::Entity::delete_everywhere().filter(Column::Name.eq(name.clone()));
        if delete.exec(&transaction).await?.rows_affected == 0 {
            return Err(Error::not_found("image", name));
        }
        self.tenants.audit(&transaction, by.actor(None), "image.delete", name.as_str(), String::new()).await?;
        transaction.commit().await?;
        self.load_images().await
    }
}
