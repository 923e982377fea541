//! Builds the portal with npm, in a copy so that the checkout stays as it is, and lists its files for embedding.

use std::{
    env,
    fmt::Write as _,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::Command,
};

use flate2::{Compression, write::GzEncoder};
use walkdir::WalkDir;

const PORTAL: &str = "gateway/portal";
const SOURCES: [&str; 2] = [PORTAL, "sdk/typescript/src"];
const NOT_SOURCES: [&str; 2] = ["node_modules", "dist"];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-env-changed=SKIP_PORTAL");
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?);
    let mut files = String::new();
    if !cfg!(clippy) && env::var_os("SKIP_PORTAL").is_none() {
        match build(&out) {
            Ok(built) => files = compress(&built, &out.join("compressed"))?,
            Err(error) => {
                println!(
                    "cargo::warning=this build has the API but no portal, which needs Node 20.19 and npm: {error}"
                );
                // A file that is never there, so that the next build tries again.
                println!("cargo::rerun-if-changed={}", out.join("retry").display());
            }
        }
    }
    fs::write(out.join("portal.rs"), format!("&[{files}]"))
}

/// Returns the folder of the result.
fn build(out: &Path) -> io::Result<PathBuf> {
    let (copy, packages) = (out.join("copy"), out.join("node_modules"));
    if copy.exists() {
        fs::remove_dir_all(&copy)?;
    }
    for source in SOURCES {
        copy_sources(&Path::new("..").join(source), &copy.join(source))?;
    }
    let portal = copy.join(PORTAL);
    let (lock, installed) = (fs::read(portal.join("package-lock.json"))?, packages.join("installed.json"));
    if !fs::read(&installed).is_ok_and(|it| it == lock) {
        npm(&portal, &["ci", "--ignore-scripts", "--no-audit", "--no-fund"])?;
        let _ = fs::remove_dir_all(&packages);
        fs::rename(portal.join("node_modules"), &packages)?;
        fs::write(installed, lock)?;
    }
    std::os::unix::fs::symlink(packages, portal.join("node_modules"))?;
    npm(&portal, &["run", "build"]).map(|()| portal.join("dist"))
}

fn copy_sources(from: &Path, to: &Path) -> io::Result<()> {
    let is_source = |entry: &walkdir::DirEntry| !NOT_SOURCES.iter().any(|name| entry.file_name() == *name);
    for entry in WalkDir::new(from).into_iter().filter_entry(is_source) {
        let entry = entry?;
        // Cargo looks through a folder by itself.
        if entry.depth() == 1 {
            println!("cargo::rerun-if-changed={}", entry.path().display());
        }
        let target = to.join(entry.path().strip_prefix(from).map_err(io::Error::other)?);
        if entry.file_type().is_dir() { fs::create_dir_all(target) } else { fs::copy(entry.path(), target).map(drop) }?;
    }
    Ok(())
}

fn npm(folder: &Path, arguments: &[&str]) -> io::Result<()> {
    let output = Command::new("npm").args(arguments).env_remove("NODE_ENV").current_dir(folder).output()?;
    let complaint = || io::Error::other(String::from_utf8_lossy(&output.stderr).replace('\n', " "));
    output.status.success().then_some(()).ok_or_else(complaint)
}

/// Returns the files as pairs of a name and an `include_bytes!`.
fn compress(built: &Path, into: &Path) -> io::Result<String> {
    let mut pairs = String::new();
    fs::create_dir_all(into)?;
    for (number, entry) in WalkDir::new(built).sort_by_file_name().into_iter().enumerate() {
        let (path, target) = (entry?.into_path(), into.join(number.to_string()));
        if path.is_file() {
            let mut encoder = GzEncoder::new(File::create(&target)?, Compression::best());
            io::copy(&mut File::open(&path)?, &mut encoder).and_then(|_| encoder.finish())?;
            let name = path.strip_prefix(built).map_err(io::Error::other)?;
            writeln!(pairs, "({name:?}, include_bytes!({target:?})),").map_err(io::Error::other)?;
        }
    }
    Ok(pairs)
}
