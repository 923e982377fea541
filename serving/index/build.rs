//! Compiles `links.cc` against the headers that the usearch crate carries.

use std::{env, error::Error, path::PathBuf, process::Command};

fn main() -> Result<(), Box<dyn Error>> {
    cxx_build::bridge("src/links.rs")
        .file("src/links.cc")
        .flag("-isystem")
        .flag(usearch_folder()?.join("include"))
        .define("NDEBUG", None)
        .std("c++17")
        .opt_level(3)
        .try_compile("anser-links")?;
    // The lock says which usearch that is.
    for source in ["src/links.rs", "src/links.h", "src/links.cc", "../../Cargo.lock"] {
        println!("cargo::rerun-if-changed={source}");
    }
    Ok(())
}

/// The crate has no `links` key, and so cannot tell those that depend on it.
/// Cargo wants every locked package for this, so a build without a network needs `cargo fetch` first.
fn usearch_folder() -> Result<PathBuf, Box<dyn Error>> {
    let asked = Command::new(env::var("CARGO")?)
        .args(["metadata", "--format-version=1", "--locked", "--filter-platform", &env::var("TARGET")?])
        .output()?;
    if !asked.status.success() {
        return Err(String::from_utf8_lossy(&asked.stderr).into());
    }
    let metadata: serde_json::Value = serde_json::from_slice(&asked.stdout)?;
    let usearch = metadata["packages"].as_array().into_iter().flatten().find(|it| it["name"] == "usearch");
    let manifest = usearch.and_then(|it| it["manifest_path"].as_str()).ok_or("usearch is not a dependency")?;
    Ok(PathBuf::from(manifest).with_file_name(""))
}
