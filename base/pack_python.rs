//! The build script of crates that carry Python. It packs that as the start of a tar archive, which has no end, so that
//! a tenant's own files can follow it.

use std::{env, fs, io, path::PathBuf};

fn main() -> io::Result<()> {
    // What a crate has, and where that goes in a workload's folder.
    let (sources, folder) = match env!("CARGO_PKG_NAME") {
        "anser-recipes" => (&["anser_recipes"][..], ""),
        _ => (&["__main__.py", "anser_handler"][..], ".anser"),
    };
    let mut archive = tar::Builder::new(Vec::new());
    archive.mode(tar::HeaderMode::Deterministic);
    for source in sources {
        println!("cargo::rerun-if-changed={source}");
        for entry in walkdir::WalkDir::new(source).sort_by_file_name() {
            let path = entry?.into_path();
            if path.extension().is_some_and(|extension| extension == "py") {
                archive.append_path_with_name(&path, PathBuf::from(folder).join(&path))?;
            }
        }
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?);
    fs::write(out.join("code.tar"), archive.get_ref())
}
