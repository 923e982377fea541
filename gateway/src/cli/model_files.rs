//! Which files a deploy sends.
//!
//! A model may have come from anywhere, so nothing that it or a link names outside its own folder is read.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anser_client::LocalFile;
use anser_serving::{FRAMEWORK_ENDINGS, HANDLER_FILE};
use anser_tensor::frame::is_xgboost;
use anser_worker::onnx::{OnnxError, Outline};
use anyhow::{Context, Result, bail, ensure};
use walkdir::WalkDir;

const TOKENIZER: &str = "tokenizer.json";
const LABELS: &str = "labels.txt";
const COMPANIONS: [&str; 6] =
    [TOKENIZER, "task.json", "tokenizer_config.json", "config.json", "sentence_bert_config.json", "modules.json"];

/// The files, and their size in all. A server gets them as they are.
pub fn find(path: &Path, is_for_server: bool) -> Result<(Vec<LocalFile>, u64)> {
    let kind = path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(kind.is_dir() || kind.is_file(), "{} is neither a file nor a folder", path.display());
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let files = match () {
        () if kind.is_dir() => in_folder(path, is_for_server)?,
        () if is_for_server => vec![LocalFile { name: sendable(path, Path::new(&*name))?, path: path.into() }],
        () if name == "saved_model.pb" => in_folder(&folder_of(path)?, false)?,
        () => with_companions(path)?,
    };
    ensure!(!files.is_empty(), "{} holds no files", path.display());
    let bytes = files.iter().map(|file| file.path.metadata().map(|kind| kind.len())).sum::<Result<_, _>>()?;
    Ok((files, bytes))
}

/// Leaves out hidden files and folders, such as `.git`, and what Python has made. Of a repository of Hugging Face, takes only what is needed.
fn in_folder(folder: &Path, is_for_server: bool) -> Result<Vec<LocalFile>> {
    let is_clutter = |entry: &walkdir::DirEntry| {
        let (name, is_environment) = (entry.file_name(), entry.path().join("pyvenv.cfg").exists());
        name.as_encoded_bytes().starts_with(b".") || name == "__pycache__" || is_environment
    };
    let visible = |entry: &walkdir::DirEntry| entry.depth() == 0 || !is_clutter(entry);
    let mut paths = Vec::new();
    for entry in WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(visible) {
        let entry = entry?;
        if entry.depth() > 0 && !entry.file_type().is_dir() {
            paths.push(entry.path().strip_prefix(folder)?.to_owned());
        }
    }
    let names: Vec<_> = paths.iter().filter_map(|path| path.to_str()).collect();
    let has_code = is_for_server || names.contains(&HANDLER_FILE);
    if let Some((main, companions)) = needed(&names).filter(|(_, others)| others.contains(&TOKENIZER) && !has_code) {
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

fn folder_of(file: &Path) -> Result<PathBuf> {
    Ok(std::path::absolute(file)?.parent().map(PathBuf::from).unwrap_or_default())
}

/// One file, under a name that tells its engine, and those beside it that it cannot do without.
fn with_companions(model: &Path) -> Result<Vec<LocalFile>> {
    let (folder, extension) =
        (folder_of(model)?, model.extension().unwrap_or_default().to_string_lossy().to_lowercase());
    let is_frameworks = FRAMEWORK_ENDINGS.iter().any(|(_, ends)| ends.contains(&&*format!(".{extension}")));
    let same_stem = |extension| PathBuf::from(model.with_extension(extension).file_name().unwrap_or_default());
    let first_of = |names: &[PathBuf], sent_as: &dyn Fn(&Path) -> String| {
        let found = names.iter().find(|name| folder.join(name).is_file());
        found.map(|name| inside(&folder, name).map(|file| LocalFile { name: sent_as(name), ..file })).transpose()
    };
    let as_model = |name: &Path| format!("model.{}", name.extension().unwrap_or_default().to_string_lossy());
    let as_it_is = |name: &Path| name.to_string_lossy().into_owned();
    let companion = match &*extension {
        "py" => first_of(&["requirements.txt".into()], &as_it_is)?,
        "caffemodel" => first_of(&[same_stem("prototxt"), "deploy.prototxt".into()], &as_model)?,
        "pdiparams" => first_of(&[same_stem("json"), same_stem("pdmodel")], &as_model)?,
        "pdmodel" | "json" => first_of(&[same_stem("pdiparams")], &as_model)?,
        _ => None,
    };
    let name = match &*extension {
        "py" => HANDLER_FILE.into(),
        _ if is_frameworks || is_xgboost(model) || extension == "pdmodel" => format!("model.{extension}"),
        _ => "model.onnx".into(),
    };
    let is_onnx = name == "model.onnx";
    let mut files = Vec::from_iter([LocalFile { name, path: model.to_owned() }].into_iter().chain(companion));
    for name in is_onnx.then(|| external_files(model)).transpose()?.unwrap_or_default() {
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
    Ok(LocalFile { name: sendable(&given, name)?, path })
}

/// A form cannot carry every character in a file's name.
fn sendable(given: &Path, name: &Path) -> Result<String> {
    let name = name.to_str().filter(|name| !name.contains(|c: char| c.is_control() || "\"\\".contains(c)));
    Ok(name.with_context(|| format!("{given:?} has a name that cannot be sent"))?.into())
}
