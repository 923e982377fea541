//! Packs the Python package as the start of a tar archive. It has no end, so that a job's own archive can follow it.

use std::{env, fs, io, path::PathBuf};

const PACKAGE: &str = "anser_recipes";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={PACKAGE}");
    let mut archive = tar::Builder::new(Vec::new());
    archive.mode(tar::HeaderMode::Deterministic);
    for entry in walkdir::WalkDir::new(PACKAGE).sort_by_file_name() {
        let path = entry?.into_path();
        if path.extension().is_some_and(|extension| extension == "py") {
            archive.append_path(path)?;
        }
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?);
    fs::write(out.join("code.tar"), archive.get_ref())
}
