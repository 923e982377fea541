//! Which files a deploy sends.
//!
//! A model may have come from anywhere, so nothing that it or a link names outside its own folder is read.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anser_client::LocalFile;
use anser_tensor::frame::is_xgboost;
use anser_worker::onnx::{OnnxError, Outline};
use anyhow::{Context, Result, bail, ensure};
use walkdir::WalkDir;

const TOKENIZER: &str = "tokenizer.json";
const LABELS: &str = "labels.txt";
const COMPANIONS: [&str; 6] =
    [TOKENIZER, "task.json", "tokenizer_config.json", "config.json", "sentence_bert_config.json", "modules.json"];

/// The files, and their size in all.
pub fn find(path: &Path) -> Result<(Vec<LocalFile>, u64)> {
    let kind = path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(kind.is_dir() || kind.is_file(), "{} is neither a file nor a folder", path.display());
    let files = if kind.is_dir() { in_folder(path)? } else { with_external_data(path)? };
    ensure!(!files.is_empty(), "{} holds no files", path.display());
    let bytes = files.iter().map(|file| file.path.metadata().map(|kind| kind.len())).sum::<Result<_, _>>()?;
    Ok((files, bytes))
}

/// Leaves out hidden files and folders, such as `.git`. Of a repository of Hugging Face, takes only what is needed.
fn in_folder(folder: &Path) -> Result<Vec<LocalFile>> {
    let visible =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut paths = Vec::new();
    for entry in WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(visible) {
        let entry = entry?;
        if entry.depth() > 0 && !entry.file_type().is_dir() {
            paths.push(entry.path().strip_prefix(folder)?.to_owned());
        }
    }
    let names: Vec<_> = paths.iter().filter_map(|path| path.to_str()).collect();
    if let Some((main, companions)) = needed(&names).filter(|(_, companions)| companions.contains(&TOKENIZER)) {
        // The model is read only once it is known to be the folder's own.
        inside(folder, main.as_ref())?;
        let weights = external_data(folder, main)?;
        let names = [main].into_iter().chain(companions).chain(weights.iter().map(String::as_str));
        return names.map(|name| inside(folder, name.as_ref())).collect();
    }
    paths.iter().map(|path| inside(folder, path)).collect()
}

/// Among a repository's files, the model and the small files that go with it. The rest is other forms of the model.
pub fn needed<'a>(names: &[&'a str]) -> Option<(&'a str, Vec<&'a str>)> {
    let only = |end: &str| {
        let mut matching = names.iter().copied().filter(|name| name.ends_with(end));
        matching.next().filter(|_| matching.next().is_none())
    };
    let usual = ["model.onnx", "onnx/model.onnx"].into_iter().find(|name| names.contains(name));
    let main = usual.or_else(|| only(".onnx")).or_else(|| only(".ubj")).or_else(|| only("model.json"))?;
    let labels = Path::new(main).with_file_name(LABELS);
    let goes_with =
        |name: &&str| COMPANIONS.contains(name) || name.ends_with("Pooling/config.json") || labels == **name;
    Some((main, names.iter().copied().filter(goes_with).collect()))
}

/// The files of weights that the model at `name` names, as paths within `folder`.
pub fn external_data(folder: &Path, name: &str) -> Result<Vec<String>> {
    let beside = |file: PathBuf| Path::new(name).with_file_name(file).to_string_lossy().into_owned();
    Ok(external_files(&folder.join(name))?.into_iter().map(beside).collect())
}

fn external_files(model: &Path) -> Result<BTreeSet<PathBuf>> {
    match Outline::read(model) {
        Ok(outline) => Ok(outline.external_files),
        // The engine has the last word on what a model is, and gives the better reason.
        Err(OnnxError::Malformed(_)) => Ok(BTreeSet::new()),
        Err(error) => Err(error).with_context(|| model.display().to_string()),
    }
}

fn with_external_data(model: &Path) -> Result<Vec<LocalFile>> {
    let extension =
        model.extension().filter(|_| is_xgboost(model)).map_or("onnx".into(), |it| it.to_string_lossy().to_lowercase());
    let mut files = vec![LocalFile { name: format!("model.{extension}"), path: model.to_owned() }];
    let folder = std::path::absolute(model)?.parent().map(PathBuf::from).unwrap_or_default();
    for name in external_files(model)? {
        files.push(
            inside(&folder, &name)
                .with_context(|| format!("the model needs the external data file '{}'", name.display()))?,
        );
    }
    if folder.join(LABELS).is_file() {
        files.push(inside(&folder, LABELS.as_ref())?);
    }
    Ok(files)
}

/// Whether `file` is in `folder`, or where Hugging Face's cache keeps what `snapshots/REVISION` links to.
fn belongs_to(folder: &Path, file: &Path) -> bool {
    let snapshots = folder.ancestors().skip(1).take(2).find(|above| above.ends_with("snapshots"));
    let blobs = snapshots.map(|snapshots| snapshots.with_file_name("blobs"));
    file.starts_with(folder) || blobs.is_some_and(|blobs| file.parent() == Some(&blobs))
}

fn inside(folder: &Path, name: &Path) -> Result<LocalFile> {
    let given = folder.join(name);
    let path = given.canonicalize().with_context(|| format!("cannot read {}", given.display()))?;
    if !belongs_to(&folder.canonicalize()?, &path) {
        bail!("{} is a link that leads outside the model's folder; copy the file there instead", given.display());
    }
    ensure!(path.is_file(), "{} is not a plain file", given.display());
    // A form cannot carry these in a file's name.
    let name = name.to_str().filter(|name| !name.contains(|c: char| c.is_control() || "\"\\".contains(c)));
    Ok(LocalFile { name: name.with_context(|| format!("{given:?} has a name that cannot be sent"))?.into(), path })
}
