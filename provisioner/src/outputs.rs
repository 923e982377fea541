//! The model that a job has written, and where it came from.

use std::{
    collections::BTreeMap,
    io::{self, BufReader, Read, Seek},
    path::{Path, PathBuf},
};

use anser_base::{Code, Name, Result, TenantId, WorkloadId};
use anser_keeper::files;
use bytes::Bytes;
use sea_orm::FromJsonQueryResult;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use crate::{Kind, Provisioner, workloads};

const CHUNK_BYTES: u64 = 256 << 10;
/// Their holes take no room, but take time to read past.
const MAX_SPARSE_BYTES: u64 = 16 << 30;
/// Extensions of what a job saves along the way, and of files that hold a model's weights or graph apart from it.
const CHECKPOINTS: [&str; 4] = ["ckpt", "pt", "pth", "safetensors"];
const WEIGHTS: [&str; 5] = ["bin", "data", "weights", "prototxt", "pdmodel"];
/// With this in a folder, any of its files may be needed.
const HANDLER: &str = "handler.py";

/// A copy of the facts, so that it outlasts the job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromJsonQueryResult)]
pub struct Lineage {
    pub job: Name,
    pub job_id: WorkloadId,
    pub sweep: Option<Name>,
    pub command: Vec<String>,
    pub code: Option<String>,
    pub image: Option<String>,
    pub environment: Option<Name>,
    pub data: Vec<String>,
    pub parameters: BTreeMap<String, String>,
    pub metrics: BTreeMap<String, f64>,
}

pub enum Piece {
    /// A file begins, with this path in the model.
    File(String),
    Bytes(Bytes),
}

impl Provisioner {
    /// `within` is a folder or a file of the job's output. Links and hidden files are left out, and so are checkpoints
    /// unless there is code to read them.
    pub async fn trained_model(
        &self,
        tenant: TenantId,
        job: &Name,
        within: &str,
        has_code: bool,
    ) -> Result<(Lineage, mpsc::Receiver<Result<Piece>>)> {
        let invalid = |error: io::Error| Code::InvalidRequest.because(format!("{:.500}", error.to_string()));
        let (wanted, output) = (files::within("".as_ref(), within).map_err(invalid)?, self.output(tenant, job).await?);
        let (mut output, lineage) = (BufReader::new(output.into_std().await), self.lineage(tenant, job).await?);
        let missing = Code::InvalidRequest.because(format!("the output of {job} has no files at '{within:.200}'"));
        let ((sender, pieces), permit) = (mpsc::channel(4), self.transfer_permit(tenant)?);
        tokio::task::spawn_blocking(move || {
            let _permit = permit;
            let send = |piece| sender.blocking_send(Ok(piece)).map_err(|_| io::Error::from(io::ErrorKind::BrokenPipe));
            let has_code = if has_code { Ok(true) } else { has_handler(&mut output, &wanted) };
            match has_code.and_then(|has_code| copy_model(output, &wanted, has_code, send)) {
                Ok(1..) => {}
                outcome => drop(sender.blocking_send(Err(outcome.err().map_or(missing, invalid)))),
            }
        });
        Ok((lineage, pieces))
    }

    async fn lineage(&self, tenant: TenantId, name: &Name) -> Result<Lineage> {
        let job = workloads::find(self.database.read(), tenant, Kind::Job, name).await?;
        let (readings, spec) = (self.readings_of(&job).await?, job.spec);
        let upload = spec.archive_sha256.map(|sha256| format!("sha256:{sha256}"));
        let (code, mut data) = match spec.recipe {
            Some(it) => {
                (Some(format!("recipe:{}@{}", it.name, it.version)), [it.data].into_iter().chain(upload).collect())
            }
            None => (upload, Vec::new()),
        };
        data.extend(spec.setup.mounts.iter().map(|mount| format!("volume:{}", mount.volume)));
        Ok(Lineage {
            job: job.name,
            job_id: job.id,
            sweep: spec.sweep,
            command: spec.command,
            code,
            image: spec.setup.image,
            environment: spec.setup.environment,
            data,
            parameters: readings.parameters,
            metrics: readings.metrics.into_iter().filter_map(|(name, series)| Some((name, series.last?))).collect(),
        })
    }
}

fn has_handler(output: &mut (impl Read + Seek), folder: &Path) -> io::Result<bool> {
    let (mut found, mut holes) = (false, Holes::default());
    files::each_entry(&mut *output, |entry| {
        found |= files::within("".as_ref(), entry.path()?)? == folder.join(HANDLER);
        holes.add(entry.header().entry_type().is_gnu_sparse(), entry.size())
    })?;
    output.rewind().map(|()| found)
}

/// The bytes of the files with holes so far.
#[derive(Default)]
struct Holes(u64);

impl Holes {
    fn add(&mut self, is_sparse: bool, bytes: u64) -> io::Result<()> {
        self.0 = self.0.saturating_add(if is_sparse { bytes } else { 0 });
        let too_many = || io::Error::other("the output has over 16 GiB in files with holes");
        (self.0 <= MAX_SPARSE_BYTES).then_some(()).ok_or_else(too_many)
    }
}

/// Returns the number of files.
fn copy_model(
    output: impl Read,
    wanted: &Path,
    has_code: bool,
    send: impl Fn(Piece) -> io::Result<()>,
) -> io::Result<usize> {
    let (mut count, mut holes) = (0, Holes::default());
    files::each_entry(output, |entry| {
        let (path, kind) = (files::within("".as_ref(), entry.path()?)?, entry.header().entry_type());
        holes.add(kind.is_gnu_sparse(), entry.size())?;
        let Some(name) = name_in_model(&path, wanted, has_code).filter(|_| kind.is_file() || kind.is_gnu_sparse())
        else {
            return Ok(());
        };
        count += 1;
        send(Piece::File(name.to_string_lossy().into()))?;
        loop {
            let mut chunk = Vec::new();
            match entry.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk)? {
                0 => return Ok(()),
                _ => send(Piece::Bytes(chunk.into()))?,
            }
        }
    })?;
    Ok(count)
}

/// Only a worker reads a model, so one file's external data is known by its name alone.
fn name_in_model(path: &Path, wanted: &Path, has_code: bool) -> Option<PathBuf> {
    let (name, extension) = (path.file_name()?.to_str()?, path.extension().unwrap_or_default().to_ascii_lowercase());
    let is_among = |extensions: &[&str]| extensions.iter().any(|&it| extension == it);
    match (path.strip_prefix(wanted), wanted.file_name()) {
        (Ok(rest), _) if rest == "" && is_among(&["json", "ubj"]) => Some(Path::new("model").with_extension(extension)),
        (Ok(rest), _) if rest == "" && is_among(&["onnx", ""]) => Some("model.onnx".into()),
        (Ok(rest), _) if rest == "" => Some(name.into()),
        _ if is_among(&CHECKPOINTS) && !has_code => None,
        (Ok(rest), _) => rest.iter().all(|part| !part.as_encoded_bytes().starts_with(b".")).then(|| rest.into()),
        (_, Some(main)) if path.parent() == wanted.parent() && wanted.extension().is_some() => {
            let is_paddle_graph = wanted.extension()? == "pdiparams" && path == wanted.with_extension("json");
            (name == "labels.txt" || is_paddle_graph || name.starts_with(main.to_str()?) || is_among(&WEIGHTS))
                .then(|| name.into())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_gives_its_visible_files_and_a_file_its_companions() {
        let all = [
            "a/best.onnx",
            "a/best.onnx_data",
            "a/w.bin",
            "a/best.pt",
            "a/last.onnx",
            "a/labels.txt",
            "a/.cache/x",
            "ab/y",
            "z",
        ];
        let names = |wanted: &str| {
            let found = all.iter().filter_map(|path| name_in_model(path.as_ref(), wanted.as_ref(), false));
            found.map(|name| name.display().to_string()).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(names(""), "a/best.onnx a/best.onnx_data a/w.bin a/last.onnx a/labels.txt ab/y z");
        assert_eq!(names("a"), "best.onnx best.onnx_data w.bin last.onnx labels.txt");
        assert_eq!(names("a/best.onnx"), "model.onnx best.onnx_data w.bin labels.txt");
        assert_eq!(names("a/best.pt"), "w.bin best.pt labels.txt");
        assert_eq!(names("b"), "");
        assert_eq!(name_in_model("a/best.pt".as_ref(), "a".as_ref(), true), Some("best.pt".into()));
    }
}
