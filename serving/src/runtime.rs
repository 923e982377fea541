//! The engines' libraries: their makers' own builds, taken from their wheels at first use. They need no Python.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anser_base::Error;
use anser_tensor::{
    Provider,
    frame::{OPENVINO_LIBRARY, XGBOOST_LIBRARY, is_xgboost},
};

use crate::{Serving, revision::Source};

pub struct Wheel {
    title: &'static str,
    package: &'static str,
    version: &'static str,
    /// For each processor.
    sha256: &'static [(&'static str, &'static str)],
    /// The library's path in the wheel, and so in the folder that it is unpacked to.
    library: &'static str,
    /// How the paths of the further libraries that it needs begin.
    companions: &'static [&'static str],
}

pub const ONNX_RUNTIME: Wheel = Wheel {
    title: "ONNX Runtime",
    package: "onnxruntime",
    version: "1.31.1",
    sha256: &[
        ("x86_64", "5752bd508126ae7c49894d3b9d2e83f0c3d487319246d04c444b393308d7ad7f"),
        ("aarch64", "da05378364c44d4407e463982d2bf8d5e4cfea873283757e48beeb41df97b7f3"),
    ],
    library: "onnxruntime/capi/libonnxruntime.so.1.31.1",
    companions: &[],
};

pub const ONNX_RUNTIME_GPU: Wheel = Wheel {
    title: "ONNX Runtime for GPUs",
    package: "onnxruntime-gpu",
    sha256: &[("x86_64", "e26c475fe361b2015f45b4b824bd13f0bb20204e59b62814e6f0acd5f3d491a6")],
    companions: &["onnxruntime/capi/libonnxruntime_providers_"],
    ..ONNX_RUNTIME
};

/// With its CPU plug-in alone.
pub const OPENVINO: Wheel = Wheel {
    title: "OpenVINO",
    package: "onnxruntime-ep-openvino",
    version: "1.8.1",
    sha256: &[("x86_64", "3832643158c8c187fcab6db661cde2a8c06a2b3559d95d0f2411ac0e51c5e924")],
    library: OPENVINO_LIBRARY,
    companions: &[
        "onnxruntime_ep_openvino/libopenvino.so",
        "onnxruntime_ep_openvino/libopenvino_intel_cpu_plugin.so",
        "onnxruntime_ep_openvino/libopenvino_ir_frontend.so",
        "onnxruntime_ep_openvino/libopenvino_onnx_frontend.so",
        "onnxruntime_ep_openvino/libtbb.so",
    ],
};

pub const XGBOOST: Wheel = Wheel {
    title: "XGBoost",
    package: "xgboost-cpu",
    version: "3.2.0",
    sha256: &[
        ("x86_64", "9c10b1653e1a689bf4094a328144cf3633c9be0e5217a76fbdc2fde6abcb2950"),
        ("aarch64", "896b9e2bc52ec0921edf92ddd1cebedf47032e94992b7aca0293524d380ce6e9"),
    ],
    library: XGBOOST_LIBRARY,
    companions: &["xgboost_cpu.libs/"],
};

/// An older Python gets the last release that it has.
const NUMPY: &str = "numpy<=2.4.6";

#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    #[error("there is no build for this processor")]
    Processor,
    #[error("there is no build for that Python")]
    Interpreter,
    #[error("cannot run python3, whose pip fetches it: {0}")]
    Python(io::Error),
    #[error("pip failed, as shown above")]
    Pip,
    #[error("its wheel is unreadable: {0}")]
    Wheel(#[from] zip::result::ZipError),
    #[error("cannot write to the cache: {0}")]
    Cache(#[from] io::Error),
}

impl Serving {
    /// ONNX Runtime is fetched before the server starts, and the others only once a model needs them.
    pub(crate) async fn fetch_engines_for(&self, source: &Source) -> anser_base::Result<()> {
        let (wheel, folder) = match source.execution.provider {
            _ if source.program.is_some() => return Ok(()),
            _ if is_xgboost(&source.main_file) => (XGBOOST, self.settings.xgboost.clone()),
            Provider::OpenVino => (OPENVINO, self.settings.openvino.clone()),
            _ => return Ok(()),
        };
        let title = wheel.title;
        let fetched = tokio::task::spawn_blocking(move || wheel.ensure_in(&folder)).await.map_err(Error::internal)?;
        fetched.map(drop).map_err(|error| Error::unavailable(title, error))
    }
}

impl Wheel {
    pub fn title(&self) -> &'static str {
        self.title
    }

    pub fn folder_in(&self, cache: &Path) -> PathBuf {
        cache.join(format!("{}-{}-{}", self.package, self.version, std::env::consts::ARCH))
    }

    /// The library's path in `folder`. If it is not there yet, pip fetches it and shows its progress.
    pub fn ensure_in(&self, folder: &Path) -> Result<PathBuf, FetchError> {
        let library = folder.join(self.library);
        if library.is_file() {
            return Ok(library);
        }
        eprintln!("Fetching {} {} into {}", self.title, self.version, folder.display());
        fs::create_dir_all(folder)?;
        let scratch = tempfile::tempdir_in(folder)?;
        let mut archive = zip::ZipArchive::new(File::open(self.download(scratch.path())?)?)?;
        let is_companion =
            |name: &&str| self.companions.iter().any(|start| name.starts_with(start)) && !name.ends_with('/');
        let companions: Vec<String> = archive.file_names().filter(is_companion).map(Into::into).collect();

        // Each is renamed into place, and the library last, so that if it exists everything is whole.
        for name in companions.iter().map(String::as_str).chain([self.library]) {
            let (mut unpacked, path) = (tempfile::NamedTempFile::new_in(scratch.path())?, folder.join(name));
            io::copy(&mut archive.by_name(name)?, &mut unpacked)?;
            unpacked.as_file().sync_all()?;
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            unpacked.persist(path).map_err(io::Error::from)?;
        }
        Ok(library)
    }

    fn download(&self, scratch: &Path) -> Result<PathBuf, FetchError> {
        let (Self { package, version, .. }, architecture) = (self, std::env::consts::ARCH);
        let (_, sha256) = self.sha256.iter().find(|(known, _)| *known == architecture).ok_or(FetchError::Processor)?;
        let (requirement, platform) =
            (format!("{package}=={version} --hash=sha256:{sha256}"), format!("manylinux_2_28_{architecture}"));
        download(&requirement, "3.11", &[platform], scratch)
    }
}

/// A sandbox's interpreter, as it describes itself.
#[derive(Debug, serde::Deserialize)]
pub struct Python {
    pub minor: u8,
    pub machine: String,
    pub musl: bool,
}

impl Python {
    /// The wheel of NumPy for it, within `wheels`. It runs only in sandboxes, so it needs no hash.
    pub fn numpy_in(&self, wheels: &Path) -> Result<PathBuf, FetchError> {
        let Self { minor, machine, musl } = self;
        if !(9..=30).contains(minor) || !["x86_64", "aarch64"].contains(&machine.as_str()) {
            return Err(FetchError::Interpreter);
        }
        let (family, tags) = if *musl { ("musllinux", ["_1_2", "_1_1"]) } else { ("manylinux", ["_2_28", "2014"]) };
        let folder = wheels.join(format!("cp3{minor}-{family}-{machine}"));
        if !folder.exists() {
            fs::create_dir_all(wheels)?;
            let (scratch, platforms) =
                (tempfile::tempdir_in(wheels)?, tags.map(|tag| format!("{family}{tag}_{machine}")));
            let wheel = download(NUMPY, &format!("3.{minor}"), &platforms, scratch.path())?;
            // Another may have been quicker.
            fs::rename(wheel.parent().unwrap_or(&wheel), &folder)
                .or_else(|error| folder.exists().then_some(()).ok_or(error))?;
        }
        only_file_in(&folder)
    }
}

fn only_file_in(folder: &Path) -> Result<PathBuf, FetchError> {
    Ok(fs::read_dir(folder)?.next().ok_or(FetchError::Pip)??.path())
}

/// Through pip, so that a site's own index, proxy and certificates apply.
fn download(requirement: &str, python: &str, platforms: &[String], scratch: &Path) -> Result<PathBuf, FetchError> {
    fs::write(scratch.join("requirements.txt"), requirement)?;
    let status = Command::new("python3")
        .args(["-m", "pip", "download", "--disable-pip-version-check", "--no-deps", "--only-binary", ":all:"])
        .args(platforms.iter().flat_map(|platform| ["--platform", platform]))
        .args(["--python-version", python, "--requirement", "requirements.txt", "--dest", "wheel"])
        .current_dir(scratch)
        .stdin(Stdio::null())
        .stdout(io::stderr())
        .status()
        .map_err(FetchError::Python)?;
    if !status.success() {
        return Err(FetchError::Pip);
    }
    only_file_in(&scratch.join("wheel"))
}
